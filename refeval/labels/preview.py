"""Draw a sheet of repaired labels, one a row: the image, the label before, and the label after."""

import struct
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from refeval.formats.images import image_if_any, load_image
from refeval.formats.labels.label import VOC_PALETTE
from refeval.labels.decision import Decision
from refeval.runtime.files import replacing

# In pixels.
_PICTURE_WIDTH = 400
_PICTURE_HEIGHT = 300
_CAPTION_HEIGHT = 24
_GAP = 10
_TEXT_MARGIN = 3
_FONT_SIZE = 15
_COLUMN_WIDTH = _PICTURE_WIDTH + _GAP
_ROW_HEIGHT = _CAPTION_HEIGHT + _PICTURE_HEIGHT + _GAP

_COLUMNS = 3
_SHEET_WIDTH = _GAP + _COLUMNS * _COLUMN_WIDTH
_BACKGROUND = "white"
_TEXT_COLOUR = (40, 40, 40)


def draw_preview(path: Path, decisions: list[Decision], image_folders: list[Path]) -> None:
    """Write a PNG with a row for each decision."""
    height = _GAP + max(len(decisions), 1) * _ROW_HEIGHT
    sheet = Image.new("RGB", (_SHEET_WIDTH, height), _BACKGROUND)
    for row, decision in enumerate(decisions):
        panels = _panels(decision, image_folders)
        for column, (caption, picture) in enumerate(panels.items()):
            left = _GAP + column * _COLUMN_WIDTH
            top = _GAP + row * _ROW_HEIGHT
            _draw_panel(sheet, left, top, caption, picture)
    with replacing(path) as file:
        sheet.save(file, "PNG")


def is_preview(start: bytes) -> bool:
    """Tell a sheet of ours by its start: a PNG of the sheet's width and of whole rows."""
    if not start.startswith(b"\x89PNG") or len(start) < 24:
        return False
    width, height = struct.unpack(">II", start[16:24])
    return bool(width == _SHEET_WIDTH and height % _ROW_HEIGHT == _GAP)


def _panels(decision: Decision, image_folders: list[Path]) -> dict[str, Image.Image | None]:
    """Return the three pictures of a decision's row, under their captions."""
    before = f"before: {decision.void_before:,} void pixels"
    if decision.faults:
        damage = ", ".join(fault.damage for fault in decision.faults)
        before += f" ({damage})"
    after = f"after: {decision.void_after:,} void pixels"
    return {
        decision.files.id: _find_image(decision.files.id, image_folders),
        before: _coloured(decision.before),
        after: _coloured(decision.content or decision.before),
    }


def _draw_panel(
    sheet: Image.Image, left: int, top: int, caption: str, picture: Image.Image | None
) -> None:
    """Draw a caption on the sheet, and its picture below it."""
    draw = ImageDraw.Draw(sheet)
    draw.text((left, top + _TEXT_MARGIN), caption, fill=_TEXT_COLOUR, font_size=_FONT_SIZE)
    picture_top = top + _CAPTION_HEIGHT
    if picture is None:
        position = (left, picture_top + _TEXT_MARGIN)
        draw.text(position, "(no readable picture)", fill="grey", font_size=_FONT_SIZE)
        return
    # In reducing, BOX keeps a line of one pixel visible. In enlarging, it keeps edges sharp.
    fitted = ImageOps.contain(picture, (_PICTURE_WIDTH, _PICTURE_HEIGHT), Image.Resampling.BOX)
    sheet.paste(fitted, (left, picture_top))


def _find_image(image_id: str, folders: list[Path]) -> Image.Image | None:
    """Load an id's image from the first folder that has a readable one."""
    for folder in folders:
        image = image_if_any(folder / f"{image_id}.jpg")
        if image is not None:
            return image
    return None


def _coloured(content: bytes | None) -> Image.Image | None:
    """Decode a label's PNG into VOC's colours."""
    if content is None:
        return None
    label = load_image(content)
    label.putpalette(VOC_PALETTE)
    return label.convert("RGB")
