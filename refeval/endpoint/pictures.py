"""Images as parts of a request."""

import base64
import io
from typing import Any

from PIL import Image

from refeval.core.limits import LimitError
from refeval.endpoint.client import NoReplyError
from refeval.formats.images import load_image

_TYPES = {b"\xff\xd8\xff": "jpeg", b"\x89PN": "png"}


def open_picture(content: bytes) -> Image.Image:
    try:
        return load_image(content)
    except (ValueError, LimitError) as error:
        raise NoReplyError(f"the image cannot be read: {error}") from error


def as_jpeg(picture: Image.Image, quality: int = 75) -> bytes:
    picture.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def can_be_sent(content: bytes) -> bool:
    """Not every server reads more than PNG and JPEG."""
    return content[:3] in _TYPES


def image_part(content: bytes) -> dict[str, Any]:
    uri = f"data:image/{_TYPES[content[:3]]};base64,{base64.b64encode(content).decode()}"
    return {"type": "image_url", "image_url": {"url": uri}}


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
