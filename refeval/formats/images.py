"""Pillow, under our limit on pixels in place of its own. It is imported late: most labels are read without it."""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.runtime.limits import LimitError, check_pixels

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
# In order of preference, where one name has several. JPEG is not among them: it cannot hold a label.
LABEL_SUFFIXES = (".png", ".npy", ".mat", ".tif", ".tiff", ".bmp", ".gif")
_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?0*(\d{1,20}?)(?:(?<=\d{12})_\d+)?")


def image_key(image: str) -> str:
    """The same for `train2014/COCO_train2014_000000000042.jpg`, `000000000042.jpg` and `42`."""
    stem = image.replace("\\", "/").rpartition("/")[2]
    if is_image_name(stem):
        stem = stem.rpartition(".")[0]
    return number[1] if len(stem) < 60 and (number := _COCO_NAME.fullmatch(stem)) else stem


if TYPE_CHECKING:
    from PIL import Image

Source = str | Path | bytes

# Pillow's limit and Python's filters of warnings are both global.
_globals_lock = threading.Lock()


@contextmanager
def _unrestricted() -> Iterator[None]:
    from PIL import Image

    with _globals_lock, warnings.catch_warnings(action="ignore"):
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _header(source: Source) -> "Image.Image":
    from PIL import Image

    with _unrestricted():
        return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def load_image(source: Source) -> "Image.Image":
    """Raises a ValueError that says what is wrong with it, or a LimitError."""
    from PIL import UnidentifiedImageError

    try:
        with _header(source) as image:
            check_pixels(*image.size)
            # These two neither warn nor check their size again, so threads can decode them side by side.
            with nullcontext() if image.format in ("JPEG", "PNG") else _unrestricted():
                image.load()
            return image
    except LimitError:
        raise
    except UnidentifiedImageError as error:
        raise ValueError("it is not an image" if source else "the file is empty") from error
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        raise ValueError(f"the image is damaged ({error})") from error


def image_if_any(source: Source) -> "Image.Image | None":
    """For a picture that only illustrates."""
    with suppress(ValueError, LimitError):
        return load_image(source).convert("RGB")
    return None


def image_size(source: Source) -> tuple[int, int] | None:
    """Width and height from an image's header. None if it is absent or unreadable."""
    with suppress(Exception), _header(source) as image:
        return image.size
    return None


def is_image_name(name: str) -> bool:
    """Tell whether a name or a path ends as an image's does."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_label_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and value[-6:].lower().endswith(LABEL_SUFFIXES)
    )
