"""Pillow, under our limit on pixels in place of its own. It is imported late: most labels are read without it."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.core.limits import LimitError, check_pixels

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
