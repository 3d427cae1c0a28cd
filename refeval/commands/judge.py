"""`refeval judge`: write each query's checks, get each image's verdicts, and score them."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from refeval.commands.options import Config, gather, within_limits
from refeval.commands.replies import ReplyScorer
from refeval.core.config import Options, resolve
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note
from refeval.core.run import Run
from refeval.endpoint.grids import look_like_grids, one_item_per_tile
from refeval.endpoint.items import Item, one_item_per_image, read_items, read_prompts
from refeval.endpoint.judge import Judge
from refeval.endpoint.judge_settings import JudgeSettings
from refeval.endpoint.places import choose_place
from refeval.endpoint.prompt_sets import read_prompt_set, with_checks_from, with_images_in
from refeval.endpoint.session import open_session
from refeval.formats.table import find_key
from refeval.runtime.progress import announce
from refeval.scoring.slices import no_such_column
from refeval.tasks.protocol import Task

_VERDICTS_FILE = "verdicts.jsonl"


class _ToJudge(NamedTuple):
    """The items, what there is to say of their files, and the `grid` that applies."""

    items: list[Item]
    findings: list[Finding]
    grid: str


def judge(items: Any = None, *, config: Config = None, **options: Any) -> Run:
    """Judge generated images against their prompts, as `refeval judge` does.

    `items` is a path, or rows with `query` and `reply_imgs`. The other arguments are the keys of
    a config: `judge("items.jsonl", model="m", api_url="http://localhost:8000/v1")`.
    """
    if isinstance(items, str | os.PathLike):
        options["items"] = items
        items = None
    with within_limits(gather(config, **options)) as gathered:
        return judge_with(gathered, items)


def judge_with(options: Options, rows: Any = None) -> Run:
    """Judge the items that the options name, or rows in memory, and score and save the verdicts."""
    settings = resolve(JudgeSettings, options)
    scorer = ReplyScorer("judge", options, JudgeSettings.known_keys())
    settings.require_model()
    items, findings, grid = _read_items(settings, rows)
    for finding in findings:
        if finding.code == "images-unmatched":  # Worth knowing before the run is paid for.
            announce(finding.message)
    if grid == "2x2":
        items = one_item_per_tile(items)
    items = items[: settings.count_within_limit(len(items))]
    _check_slices(scorer.settings.by, items, scorer.task)

    source = "image" if settings.image else "items"
    name = "image"
    if settings.items:
        source = name = settings.items.stem
    elif settings.checks and settings.images:
        name = settings.images.absolute().name
        source = f"{settings.checks.stem}-{name}"
    place = choose_place(settings, options, "judge", source)
    file = place.folder / _VERDICTS_FILE
    inputs = [settings.items, settings.checks, settings.images]
    scorer.require_room(file, [path for path in inputs if path and not path.is_dir()])

    with open_session(settings, place, scorer.settings.seed) as session:
        asker = Judge(session, settings)
        asker.write_checks(items)
        verdicts = session.each(asker.row_for, items, len(items), "Judging")
        run = scorer.score(verdicts, file)
        findings = [*run.findings, *findings, *asker.findings()]
        run = replace(run, name=scorer.settings.name or name, findings=findings)
        asked: dict[str, Any] = {"mode": settings.mode, "prompts": asdict(settings.prompts)}
        if settings.checks:
            asked["grid"] = grid
        run = session.with_usage(run, scorer.task)
        return scorer.finish(run, asked | session.of_requests(), image_folders=[])


def _read_items(settings: JudgeSettings, rows: Any) -> _ToJudge:
    """Read the items and, if a prompt set is given, their checks."""
    if not settings.checks:
        return _ToJudge(*_own_items(settings, rows), settings.grid)

    prompt_set = read_prompt_set(settings.checks)
    has_items = rows is not None or settings.items or settings.query or settings.image
    if has_items or not settings.images:
        own_items, of_folder = _own_items(settings, rows)
        items, findings = with_checks_from(prompt_set, own_items, settings.checks)
        findings += of_folder
    elif settings.images.is_file():  # GenEval 2's object from prompts to paths.
        listed = read_items(settings.images)
        items, findings = with_checks_from(prompt_set, listed, settings.checks)
    else:
        items, findings = with_images_in(prompt_set, settings.images)
    findings += prompt_set.findings

    if settings.grid != "auto" or not prompt_set.may_have_grids:
        return _ToJudge(items, findings, settings.grid)
    grid, reason = _guess_grid(items, settings.checks)
    if reason:
        announce(reason)
        findings.append(note("image-grids", reason))
    return _ToJudge(items, findings, grid)


def _own_items(settings: JudgeSettings, rows: Any) -> tuple[list[Item], list[Finding]]:
    source = settings.items if rows is None else rows
    if source is None and settings.query and settings.image:
        return [Item("0", settings.query, settings.image, settings.source_image)], []
    if source is None or settings.query or settings.image:
        remedy = (
            "Give either a file of items, or --checks FILE --images DIR, "
            "or --query TEXT --image FILE."
        )
        raise RefevalError("what should be judged?", remedy=remedy)
    if settings.images:
        return one_item_per_image(read_prompts(source), settings.images)
    return read_items(source), []


def _guess_grid(items: list[Item], prompt_set: Path) -> tuple[str, str | None]:
    """Choose `grid` by the images or else by the set's name, with a reason if one is worth telling.

    DSG-1k and DPG-Bench have the same columns, and only the second asks for grids.
    """
    is_dpg = "dpg" in prompt_set.name.lower()
    have_seams = look_like_grids(items)
    if have_seams or (is_dpg and have_seams is None):
        evidence = "its seams show" if have_seams else "DPG-Bench asks for"
        return "2x2", (
            f"Each image is judged as a 2 x 2 grid of four, as {evidence}. "
            "If it is a single image, add --grid none."
        )
    if is_dpg:
        return "none", (
            "Each image is judged whole, since they lack the seams of DPG-Bench's 2 x 2 grids. "
            "If they are grids, add --grid 2x2."
        )
    return "none", None


def _check_slices(fields: tuple[str, ...], items: list[Item], task: Task) -> None:
    """Refuse a `--by` that names no column before the first request, and not after the last."""
    columns = dict.fromkeys(["id", "query", "tile", *task.slices_of_parts])
    for item in items:
        columns |= dict.fromkeys(item.tags)
    for field in fields:
        is_column = find_key(columns, field) is not None
        for part in [field] if is_column else field.split("+"):
            if find_key(columns, part.partition(".")[0]) is None:
                raise no_such_column(part, sorted(columns))
