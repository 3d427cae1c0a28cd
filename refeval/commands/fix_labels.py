"""`refeval fix-labels`: find the labels, then repair them, check them, or undo a repair."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from refeval.commands.options import Config, gather, resolve_all, within_limits
from refeval.core.config import Options, unused_settings
from refeval.core.errors import RefevalError
from refeval.labels.layout import Layout, find_layout
from refeval.labels.repair import LabelResult, RepairSettings, repair, undo
from refeval.runtime.files import require_free


def fix_labels(
    voc_dir: str | os.PathLike[str] | None = None, *, config: Config = None, **options: Any
) -> LabelResult:
    """Audit and repair VOC and SBD labels, as `refeval fix-labels` does.

    The other arguments are its flags: `fix_labels("VOC2012", sbd="benchmark_RELEASE", check=True)`.
    """
    with within_limits(gather(config, voc_dir=voc_dir, **options)) as gathered:
        return fix_labels_with(gathered)


def fix_labels_with(options: Options) -> LabelResult:
    """Do what the options ask to the labels that they name."""
    settings = resolve_all(RepairSettings, options)
    if settings.voc_dir is None:
        remedy = "Name it: refeval fix-labels VOC_DIR, or voc_dir in a config."
        raise RefevalError("no folder is given", remedy=remedy)
    if settings.undo and (settings.check or settings.preview):
        remedy = "Run them one after the other."
        raise RefevalError("--undo goes with neither --check nor --preview", remedy=remedy)

    layout = find_layout(settings.voc_dir, settings.sbd, settings.out)
    if settings.undo:
        result = undo(layout)
        reason = "--undo only restores files"
        notes = unused_settings(options, ["boundary", "palette", "workers"], reason)
        return replace(result, findings=[*result.findings, *notes])

    if settings.preview:
        _require_room_for_preview(settings.preview, layout)
    files = list(layout.files())
    if not files:
        remedy = "Check that the archive was unpacked."
        raise RefevalError("it holds no labels", where=settings.voc_dir, remedy=remedy)
    return repair(layout, files, settings)


def _require_room_for_preview(preview: Path, layout: Layout) -> None:
    from refeval.labels.preview import is_preview

    label_folders = [folder.resolve() for folder in (layout.sources, layout.out) if folder]
    if preview.resolve().parent in label_folders:
        cause = "the preview would lie among the labels"
        raise RefevalError(cause, where=preview, remedy="Put it elsewhere.")
    require_free(preview, is_preview, "--preview")
