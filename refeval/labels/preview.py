"""A picture of the most changed labels: image, before, after."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from refeval.formats.images import image_if_any, load_image
from refeval.formats.labels.label import VOC_PALETTE
from refeval.labels.decision import Decision
from refeval.runtime.files import replacing

_WIDTH, _HEIGHT, _GAP, _CAPTION = 400, 300, 10, 24
_PAPER, _INK = "white", (40, 40, 40)


def draw_preview(path: Path, decisions: list[Decision], image_folders: list[Path]) -> None:
    step = _HEIGHT + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (3 * (_WIDTH + _GAP) + _GAP, max(len(decisions), 1) * step + _GAP), _PAPER
    )
    pen = ImageDraw.Draw(sheet)
    for row, decision in enumerate(decisions):
        damage = ", ".join(fault.damage for fault in decision.faults)
        before = f"before: {decision.void_before:,} void pixels" + (
            f" ({damage})" if damage else ""
        )
        panels = {
            decision.files.id: _photo(decision.files.id, image_folders),
            before: _coloured(decision.before),
            f"after: {decision.void_after:,} void pixels": _coloured(
                decision.content or decision.before
            ),
        }
        for column, (caption, picture) in enumerate(panels.items()):
            left, top = _GAP + column * (_WIDTH + _GAP), _GAP + row * step
            pen.text((left, top + 3), caption, fill=_INK, font_size=15)
            if picture is None:
                pen.text(
                    (left, top + _CAPTION + 3), "(no readable picture)", fill="grey", font_size=15
                )
                continue
            # In reducing, this keeps a line of one pixel visible. In enlarging, it keeps edges sharp.
            sheet.paste(
                ImageOps.contain(picture, (_WIDTH, _HEIGHT), Image.Resampling.BOX),
                (left, top + _CAPTION),
            )
    with replacing(path) as file:
        sheet.save(file, "PNG")


def _photo(name: str, folders: list[Path]) -> Image.Image | None:
    return next(filter(None, (image_if_any(folder / f"{name}.jpg") for folder in folders)), None)


def _coloured(content: bytes | None) -> Image.Image | None:
    if content is None:
        return None
    label = load_image(content)
    label.putpalette(VOC_PALETTE)
    return label.convert("RGB")
