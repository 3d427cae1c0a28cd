"""The names of image files, and opening them with Pillow under our limit on pixels.

Pillow is imported late, because most labels are read without it.
"""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from refeval.formats.values import composed
from refeval.runtime.limits import LimitError, check_pixels

if TYPE_CHECKING:
    from PIL import Image

Source = str | Path | bytes

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
# In order of preference, where one name has several. JPEG changes values, and is listed apart.
LABEL_SUFFIXES = (".png", ".npy", ".mat", ".tif", ".tiff", ".bmp", ".gif")
LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp")
_LONGEST_LABEL_SUFFIX = max(map(len, LABEL_SUFFIXES))

# An image's number, which fits 64 bits and so 20 digits. COCO pads it to 12, and after those
# RefCOCO appends an annotation's number.
_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?0*(\d{1,20}?)(?:(?<=\d{12})_\d+)?")
# About twice the length of COCO's names. It keeps the pattern from backtracking over long texts.
_LONGEST_COCO_NAME = 59

# Pillow's limit and Python's filters of warnings are both global.
_globals_lock = threading.Lock()

EXIF_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
# Dividing by this brings a 16-bit value into the range of 8 bits.
_16_TO_8_BITS = 256


class Frame(NamedTuple):
    """The size of an image's pixels as they are stored."""

    width: int
    height: int
    is_on_its_side: bool
    """Whether its EXIF orientation has viewers swap the width and the height."""


def is_image_name(name: str) -> bool:
    """Tell whether a name or a path ends as an image's does."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_label_path(value: object) -> bool:
    """Tell whether a value is a path object, or a text that ends as a label file's name does."""
    if isinstance(value, str):
        # Only its end is copied, since it may be a long reply.
        return value[-_LONGEST_LABEL_SUFFIX:].lower().endswith(LABEL_SUFFIXES)
    return isinstance(value, os.PathLike)


def names_pixel_file(value: object) -> bool:
    """Tell whether a value is the path of a label or of an image."""
    return is_label_path(value) or (isinstance(value, str) and is_image_name(value))


def image_key(image: str) -> str:
    """Return the key that an image's path, name and number share.

    It is `42` for `train2014/COCO_train2014_000000000042.jpg`, `000000000042.jpg` and `42`.
    """
    stem = composed(image).replace("\\", "/").rpartition("/")[2]
    if is_image_name(stem):
        stem = stem.rpartition(".")[0]
    if len(stem) > _LONGEST_COCO_NAME:
        return stem
    coco_name = _COCO_NAME.fullmatch(stem)
    return coco_name[1] if coco_name else stem


def load_image(source: Source, least_side: int | None = None) -> "Image.Image":
    """Decode an image from its path or its bytes. A JPEG may be reduced down to `least_side`.

    Raises a ValueError that says what is wrong with it, or a LimitError.
    """
    from PIL import UnidentifiedImageError

    try:
        with _open_image(source) as image:
            check_pixels(*image.size)
            if least_side:
                image.draft(None, (least_side, least_side))
            if image.format in ("JPEG", "PNG"):
                # These neither warn nor check their size again, so threads need not take turns.
                image.load()
            else:
                with _without_pillows_checks():
                    # Once the file is closed, this can no longer be asked.
                    image.info["is_animated"] = getattr(image, "is_animated", False)
                    image.load()
            return image
    except LimitError:
        raise
    except UnidentifiedImageError as error:
        if not source:
            raise ValueError("the file is empty") from error
        raise ValueError("it is not an image") from error
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        raise ValueError(f"the image is damaged ({error})") from error


def load_pages(content: bytes, numbers: Sequence[int]) -> list["Image.Image"]:
    """Decode these pages of an image, whose size the caller has checked."""
    pages = []
    with _open_image(content) as image, _without_pillows_checks():
        for number in numbers:
            image.seek(number)
            pages.append(image.copy())
    return pages


def image_if_any(source: Source) -> "Image.Image | None":
    """Return an image in RGB, or None if it cannot be read, for a picture that only illustrates."""
    with suppress(ValueError, LimitError):
        return load_image(source).convert("RGB")
    return None


def in_8_bits(picture: "Image.Image") -> "Image.Image":
    """Convert a picture to RGBA. Pillow would clip 16-bit values instead of scaling them."""
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda value: value / _16_TO_8_BITS)
    return picture.convert("RGBA")


def on_white(picture: "Image.Image") -> "Image.Image":
    """Put an RGBA picture on white. Without its alpha, what is transparent is most often black."""
    from PIL import Image

    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)


def image_size(source: Source) -> tuple[int, int] | None:
    """Return the width and height in an image's header, or None if it cannot be read."""
    with suppress(Exception), _open_image(source) as image:
        return image.size
    return None


def image_frame(source: Source) -> Frame | None:
    """Return the size in an image's header and whether it is turned. None if unreadable."""
    with suppress(Exception), _open_image(source) as image:
        # Pillow would decode a whole PNG in search of an EXIF after its pixels.
        has_exif = "exif" in image.info
        orientation = image.getexif().get(EXIF_ORIENTATION) if has_exif else None
        return Frame(*image.size, is_on_its_side=orientation in _QUARTER_TURNS)
    return None


def _open_image(source: Source) -> "Image.Image":
    """Read an image's header, and none of its pixels yet."""
    from PIL import Image

    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with _without_pillows_checks():
        return Image.open(file)


@contextmanager
def _without_pillows_checks() -> Iterator[None]:
    """Turn off Pillow's warnings and its own limit on pixels, for one thread at a time."""
    from PIL import Image

    with _globals_lock, warnings.catch_warnings(action="ignore"):
        pillows_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = pillows_limit
