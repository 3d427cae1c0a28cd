"""A picture of the most changed labels: image, before, after."""

import io
from pathlib import Path

from PIL import Image, ImageDraw

from refeval.core.atomic import replacing
from refeval.formats.labels.palettes import VOC_PALETTE
from refeval.labels.decision import Decision

_WIDTH, _HEIGHT, _GAP, _CAPTION = 400, 300, 10, 24
_PAPER, _INK = "white", (40, 40, 40)


def draw_preview(path: Path, decisions: list[Decision], image_folders: list[Path]) -> None:
    step = _HEIGHT + _CAPTION + _GAP
    sheet = Image.new("RGB", (3 * (_WIDTH + _GAP) + _GAP, max(len(decisions), 1) * step + _GAP), _PAPER)
    pen = ImageDraw.Draw(sheet)
    for row, decision in enumerate(decisions):
        damage = ", ".join(fault.damage for fault in decision.faults)
        panels = {
            decision.files.id: _photo(decision.files.id, image_folders),
            f"before: {decision.void_before:,} void pixels" + (f" ({damage})" if damage else ""): _coloured(
                decision.before
            ),
            f"after: {decision.void_after:,} void pixels": _coloured(decision.content or decision.before),
        }
        for column, (caption, picture) in enumerate(panels.items()):
            left, top = _GAP + column * (_WIDTH + _GAP), _GAP + row * step
            pen.text((left, top + 3), caption, fill=_INK, font_size=15)
            if picture is None:
                pen.text((left, top + _CAPTION + 3), "(no readable picture)", fill="grey", font_size=15)
                continue
            # Smoothing keeps a line of one pixel visible.
            picture.thumbnail((_WIDTH, _HEIGHT), Image.Resampling.BOX)
            sheet.paste(picture, (left, top + _CAPTION))
    with replacing(path) as file:
        sheet.save(file, "PNG")


def _photo(name: str, folders: list[Path]) -> Image.Image | None:
    for folder in folders:
        try:
            with Image.open(folder / f"{name}.jpg") as image:
                return image.convert("RGB")
        except OSError:
            continue
    return None


def _coloured(content: bytes | None) -> Image.Image | None:
    if content is None:
        return None
    label = Image.open(io.BytesIO(content))
    label.putpalette(VOC_PALETTE)
    return label.convert("RGB")
