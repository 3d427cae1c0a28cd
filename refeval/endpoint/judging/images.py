"""An image from a file, an address or a data URI, made fit to send."""

import base64
import time
from pathlib import Path

import httpx2
from PIL import Image, ImageOps

from refeval.core import http
from refeval.core.phrases import size_in_bytes
from refeval.endpoint.client import NoReplyError
from refeval.endpoint.pictures import as_jpeg, can_be_sent, open_picture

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
            http.describe(error) if isinstance(error, httpx2.HTTPError) else getattr(error, "strerror", None) or error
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
                raise ValueError(f"it is over the limit of {size_in_bytes(most_bytes)} (max_image_bytes)")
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
    return as_jpeg(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture), quality=92)
