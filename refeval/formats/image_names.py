"""When two names mean the same image."""

import re

_EXTENSION = re.compile(r"\.(?:jpe?g|png|webp|bmp|tiff?)\Z", re.IGNORECASE)
_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?0*(\d{1,20}?)(?:(?<=\d{12})_\d+)?")


def image_key(image: str) -> str:
    """The same for `train2014/COCO_train2014_000000000042.jpg`, `000000000042.jpg` and `42`."""
    stem = _EXTENSION.sub("", image.replace("\\", "/").rpartition("/")[2])
    return number[1] if len(stem) < 60 and (number := _COCO_NAME.fullmatch(stem)) else stem
