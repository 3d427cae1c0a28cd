"""An image from a file, an address or a data URI, made fit to send."""

import base64
import io
import time
from pathlib import Path
from typing import Any

import httpx2
from PIL import Image, ImageOps

from refeval.core.messages import size_in_bytes
from refeval.endpoint.client import NoReplyError
from refeval.formats.images import load_image
from refeval.runtime import http
from refeval.runtime.limits import LimitError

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


_EXIF_ORIENTATION = 0x0112


def image_bytes(place: str, most_bytes: int, seconds: float) -> bytes:
    try:
        if place[:5].lower() == "data:":
            return base64.b64decode(place.partition(",")[2])
        if place.lower().startswith(("http://", "https://")):
            return _download(place, most_bytes, seconds)
        return Path(place).read_bytes()
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        reason = (
            http.describe(error)
            if isinstance(error, httpx2.HTTPError)
            else getattr(error, "strerror", None) or error
        )
        raise NoReplyError(f"the image {shown(place)} cannot be had: {reason}") from error


def shown(place: str) -> str:
    return f"{place[:30]}..." if place[:5].lower() == "data:" else place


def _download(address: str, most_bytes: int, seconds: float) -> bytes:
    """With a client of its own, which knows nothing of the endpoint's key."""
    deadline, content = time.monotonic() + seconds, bytearray()
    with (
        http.new_client(seconds) as client,
        client.stream("GET", address, headers={"Accept-Encoding": "identity"}) as response,
    ):
        if response.status_code != 200:
            raise ValueError(f"HTTP {response.status_code}")
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > most_bytes:
                raise ValueError(
                    f"it is over the limit of {size_in_bytes(most_bytes)} (max_image_bytes)"
                )
            if time.monotonic() > deadline:
                raise ValueError(f"it takes over {seconds:g} s (image_timeout)")
    return bytes(content)


def fit_to_send(content: bytes, longest_side: int) -> bytes:
    """Upright, opaque and no larger than a judge needs."""
    picture = open_picture(content)
    is_upright = picture.getexif().get(_EXIF_ORIENTATION, 1) == 1
    is_plain = picture.mode in ("RGB", "L") and not picture.has_transparency_data
    if can_be_sent(content) and is_upright and is_plain and max(picture.size) <= longest_side:
        return content
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda value: value / 256)
    picture = picture.convert("RGBA")
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    return as_jpeg(
        Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture), quality=92
    )
