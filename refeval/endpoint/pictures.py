"""Read images from files, addresses and data URIs, and prepare them for a chat request."""

import base64
import io
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx2
from PIL import Image, ImageOps

from refeval.core.errors import explaining_os_errors
from refeval.core.messages import size_in_bytes
from refeval.endpoint.chat import NoReplyError
from refeval.formats.images import EXIF_ORIENTATION, in_8_bits, load_image, on_white
from refeval.runtime import http
from refeval.runtime.limits import LimitError

# The formats that every server reads, by a file's first three bytes.
_FORMATS = {b"\xff\xd8\xff": "jpeg", b"\x89PN": "png"}
_MODES_SENT_AS_THEY_ARE = ("RGB", "RGBA", "L", "LA", "P", "1")
_UPRIGHT = 1
# JPEG qualities trade the size of a request against artefacts that a model could see. The first is
# Pillow's default. The second is for the images that a model would otherwise get as they are.
_DEFAULT_QUALITY = 75
_HIGH_QUALITY = 92
# Enough of a data URI to show its type.
_DATA_URI_CHARS_SHOWN = 30


def image_bytes(place: str, most_bytes: int, seconds: float) -> bytes:
    """Return the content of a data URI, a web address or a file, or raise NoReplyError.

    A download may take at most `most_bytes` and `seconds`.
    """
    try:
        if _is_data_uri(place):
            return base64.b64decode(place.partition(",")[2])
        if place.lower().startswith(("http://", "https://")):
            return _download(place, most_bytes, seconds)
        return Path(place).read_bytes()
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NoReplyError(f"the image {shown(place)} cannot be had: {_reason(error)}") from error


def shown(place: str) -> str:
    """Return an image's path or address for a message, with a data URI cut short."""
    if _is_data_uri(place):
        return f"{place[:_DATA_URI_CHARS_SHOWN]}..."
    return place


def open_picture(content: bytes) -> Image.Image:
    """Decode an image file's content, or raise NoReplyError."""
    try:
        return load_image(content)
    except (ValueError, LimitError) as error:
        raise NoReplyError(f"the image cannot be read: {error}") from error


def can_be_sent(content: bytes) -> bool:
    """Return whether an image is a PNG or a JPEG, since not every server reads other formats."""
    return content[:3] in _FORMATS


def as_jpeg(picture: Image.Image, quality: int = _DEFAULT_QUALITY) -> bytes:
    """Encode a picture as an RGB JPEG."""
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    # Pillow lets other threads run while it encodes into a real file, and not into memory.
    with explaining_os_errors("write", tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        picture.save(file, "JPEG", quality=quality)
        file.seek(0)
        return file.read()


def fit_to_send(content: bytes, longest_side: int) -> bytes:
    """Return the image as an upright, opaque PNG or JPEG of at most `longest_side` pixels a side.

    An image that is all of that already is returned unchanged.
    """
    picture = open_picture(content)
    is_upright = _orientation(picture) == _UPRIGHT
    is_plain = picture.mode in ("RGB", "L") and not picture.has_transparency_data
    is_small = max(picture.size) <= longest_side
    if can_be_sent(content) and is_upright and is_plain and is_small:
        return content
    picture = in_8_bits(ImageOps.exif_transpose(picture))
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    return as_jpeg(on_white(picture), quality=_HIGH_QUALITY)


def same_for_all_servers(content: bytes, *, upright: bool) -> bytes:
    """Return the image at its full size, in a form that every server reads, and reads alike.

    Only some servers follow an EXIF orientation. So it is applied if `upright`, and else removed.
    """
    picture = open_picture(content)
    is_turned = _orientation(picture) != _UPRIGHT
    if can_be_sent(content) and not is_turned and picture.mode in _MODES_SENT_AS_THEY_ARE:
        return content
    is_photograph = picture.format in ("JPEG", "MPO")
    if upright:
        picture = ImageOps.exif_transpose(picture)
    picture = on_white(in_8_bits(picture)).convert("RGB")
    picture.info = {}
    if is_photograph:
        return as_jpeg(picture, quality=_HIGH_QUALITY)
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def image_part(content: bytes) -> dict[str, Any]:
    """Wrap a PNG or a JPEG as a part of a chat message."""
    image_format = _FORMATS[content[:3]]
    encoded = base64.b64encode(content).decode()
    uri = f"data:image/{image_format};base64,{encoded}"
    return {"type": "image_url", "image_url": {"url": uri}}


def text_part(text: str) -> dict[str, Any]:
    """Wrap text as a part of a chat message."""
    return {"type": "text", "text": text}


def _orientation(picture: Image.Image) -> int:
    orientation: int = picture.getexif().get(EXIF_ORIENTATION, _UPRIGHT)
    return orientation


def _is_data_uri(place: str) -> bool:
    return place[:5].lower() == "data:"


def _reason(error: Exception) -> str:
    """Say in a few words why an image could not be fetched or read."""
    if isinstance(error, httpx2.HTTPError):
        return http.describe(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error)


def _download(address: str, most_bytes: int, seconds: float) -> bytes:
    """Return the content at `address`, or raise ValueError if it is refused, too large or slow.

    It uses a client of its own, which knows nothing of the endpoint's key.
    """
    deadline = time.monotonic() + seconds
    content = bytearray()
    with (
        http.new_client(seconds) as client,
        client.stream("GET", address, headers={"Accept-Encoding": "identity"}) as response,
    ):
        if response.status_code != 200:
            raise ValueError(f"HTTP {response.status_code}")
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > most_bytes:
                limit = size_in_bytes(most_bytes)
                raise ValueError(f"it is over the limit of {limit} (max_image_bytes)")
            if time.monotonic() > deadline:
                raise ValueError(f"it takes over {seconds:g} s (image_timeout)")
    return bytes(content)
