"""TIFF, 16-bit colour, alpha and volumes: each is read exactly, or refused by name."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from examples.generate.voc import PALETTE
from refeval import score
from refeval.formats.labels.label import VOC_LEGEND, LabelError
from refeval.formats.labels.reader import decode_label
from refeval.runtime import limits
from tests.formats.test_labels import as_npy, saved
from tests.helpers import assert_says, maps_of, refusal, save, value

VOLUME = np.random.default_rng(0).integers(5, size=(5, 6, 7), dtype=np.uint8)
LABEL = VOLUME[0]
MASK = LABEL > 2


def tiff(*arrays, **options):
    with tifffile.TiffWriter(file := io.BytesIO(), **options.pop("file", {})) as writer:
        for array in arrays:
            writer.write(array, **options)
    return file.getvalue()


def pages(volume, **options):
    others = list(map(Image.fromarray, volume[1:]))
    return saved(volume[0], **{"format": "TIFF"} | options, save_all=True, append_images=others)


def png16(*channels):
    """Write a 16-bit PNG by its specification, with each row as its difference from the last."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    height, width = channels[0].shape
    rows = np.stack(channels, -1).astype(">u2").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[len(channels)], 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(filtered.tobytes())), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)


def mat(**variables):
    savemat(file := io.BytesIO(), variables)
    return file.getvalue()


def with_thumbnail():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(LABEL)
        writer.write(LABEL[::2, ::2], subfiletype=1)
    return file.getvalue()


def followed_by_itself():
    content = bytearray(tiff(LABEL))
    link = 10 + 12 * content[8]  # After the first page's tags.
    content[link] = 8
    return bytes(content)


def without_its_other_pages(content):
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        return content[: file.pages[1].offset]


WIDE = LABEL.astype(np.uint16) * 100
OPAQUE = np.full(LABEL.shape, 65535)
COLOURS = PALETTE[LABEL]
EXACT = {
    "64 bits": (tiff(LABEL.astype(np.int64)), LABEL),
    "whole floats": (tiff(LABEL.astype(np.float64)), LABEL),
    "big-endian BigTIFF": (tiff(WIDE, file={"bigtiff": True, "byteorder": ">"}), WIDE),
    "tiles": (tiff(LABEL, tile=(16, 16), compression="zlib", predictor=True), LABEL),
    "tifffile's booleans": (tiff(MASK), MASK),
    "tifffile's booleans, without its header": (tiff(MASK, metadata=None), MASK),
    "Pillow's booleans": (saved(MASK, format="TIFF"), MASK),
    "a fax": (saved(MASK, format="TIFF", compression="group4"), MASK),
    "a scanner's white 0": (tiff(~MASK, metadata=None, software="scan"), MASK),
    "LZW": (saved(WIDE, format="TIFF", compression="tiff_lzw"), WIDE),
    "LZW in colour": (saved(COLOURS, format="TIFF", compression="tiff_lzw"), LABEL),
    "a palette": (saved(LABEL, PALETTE, format="TIFF"), LABEL),
    "a reordered palette": (saved(4 - LABEL, PALETTE[4::-1], format="TIFF"), LABEL),
    "colours": (tiff(COLOURS), LABEL),
    "planes of colour": (tiff(np.moveaxis(COLOURS, 2, 0), photometric="rgb"), LABEL),
    "a thumbnail": (with_thumbnail(), LABEL),
    "upside down by its tag": (tiff(LABEL[::-1], extratags=[(274, "H", 1, 4)]), LABEL),
    "pages": (tiff(VOLUME), VOLUME),
    "three pages": (tiff(VOLUME[:3], photometric="minisblack"), VOLUME[:3]),
    "three slices as planes": (tiff(VOLUME[:3] + 59, photometric="rgb"), VOLUME[:3] + 59),
    "dark planes of colour": (
        tiff(np.uint8([MASK * 64, MASK * 0, MASK * 0]), photometric="rgb"),
        MASK * 8,
    ),
    "colours in 64 bits": (tiff(COLOURS.astype(np.int64), photometric="rgb"), LABEL),
    "appended pages": (tiff(*VOLUME), VOLUME),
    "ImageJ's pages": (tiff(VOLUME, file={"imagej": True}), VOLUME),
    "pages in LZW": (pages(VOLUME, compression="tiff_lzw"), VOLUME),
    "pages in colour": (tiff(PALETTE[VOLUME]), VOLUME),
    "a volume in .npy": (as_npy(VOLUME[None]), VOLUME),
    "a volume in .mat": (mat(labels=VOLUME), VOLUME),
    "BSDS's struct": (mat(groundTruth={"Segmentation": LABEL}), LABEL),
    "three 16-bit channels": (png16(WIDE, WIDE, WIDE), WIDE),
    "and alpha": (png16(WIDE, WIDE, WIDE, OPAQUE), WIDE),
    "16-bit grey and alpha": (png16(WIDE, OPAQUE), WIDE),
    "colours widened to 16 bits": (png16(*np.moveaxis(COLOURS * np.uint16(257), 2, 0)), LABEL),
    "a transparent background": (saved(np.dstack([COLOURS, np.uint8(255 * (LABEL > 0))])), LABEL),
}


@pytest.mark.parametrize("form", EXACT)
def test_what_is_read_exactly(form):
    content, expected = EXACT[form]
    assert np.array_equal(decode_label(content, VOC_LEGEND, volumes=True).indices, expected)


REFUSED = {
    "16-bit channels that differ": png16(WIDE, WIDE + 1, WIDE),
    "three 16-bit": tiff(np.dstack([WIDE, WIDE + 1, WIDE]), photometric="rgb"),
    "alpha channel": saved(np.dstack([LABEL * 0, np.uint8(MASK) * 255])),
    "5 channels": tiff(VOLUME, photometric="minisblack", planarconfig="separate"),
    "pages differ": tiff(LABEL, LABEL[1:]),
    "fewer pages": tiff(VOLUME, truncate=True),
    "several frames": pages(VOLUME, format="GIF"),
    "frames": pages(VOLUME, format="PNG"),
    "CMYK": saved(COLOURS, mode="CMYK", format="TIFF"),
    "a layer for each class": as_npy(np.eye(5, dtype=bool)[LABEL]),
    "layer": as_npy(np.moveaxis(np.eye(5)[LABEL], 2, 0)),
    "slices first": as_npy(VOLUME[..., :4]),
    "cut off": without_its_other_pages(tiff(VOLUME, file={"imagej": True})),
    "loop": followed_by_itself(),
    "damaged": tiff(VOLUME)[:40],
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_refused(words):
    with pytest.raises(LabelError, match=words):
        decode_label(REFUSED[words], VOC_LEGEND, volumes=True)


@pytest.mark.parametrize("content", [tiff(VOLUME), as_npy(VOLUME), mat(a=VOLUME), pages(VOLUME)])
def test_the_pixel_limit_counts_every_slice(content):
    with limits.applied(limits.Limits(max_image_pixels=210)):
        decode_label(content, VOC_LEGEND, volumes=True)
    with limits.applied(limits.Limits(max_image_pixels=209)), pytest.raises(limits.LimitError):
        decode_label(content, VOC_LEGEND, volumes=True)


def test_a_huge_header_is_refused_before_any_pixel_is_read():
    content = as_npy(VOLUME).replace(b"(5, 6, 7), }      ", b"(9999,9999,9999),}")
    with pytest.raises(limits.LimitError, match="9999 x 9999 x 9999"):
        decode_label(content, VOC_LEGEND, volumes=True)


@pytest.mark.parametrize(
    ("task", "metric", "expected"), [("semantic", "mIoU", (0.8 + 0) / 2), ("mask", "gIoU", 0.8)]
)
def test_a_volume_is_one_sample_and_is_drawn(task, metric, expected):
    answer = np.ones((5, 6, 7), dtype=np.uint8)
    answer[0] = 0
    save("labels/a.tif", tiff(np.ones_like(answer)))
    save("predictions/a.npy", as_npy(answer))
    run = score("predictions", "labels", task=task, metrics="all")
    assert (run.counts["total"], value(run, metric)) == (1, pytest.approx(expected))
    assert {each.indices.shape for each in maps_of(run).paintings.values()} == {(6, 7)}


def test_both_sides_need_the_volume_s_shape():
    save("labels/a.npy", as_npy(LABEL))
    save("predictions/a.npy", as_npy(VOLUME))
    assert_says(refusal("predictions", "labels", resize="nearest"), "a.npy", "(5, 6, 7)", "argmax")
    save("labels/a.npy", as_npy(VOLUME.T))
    assert "prediction_layout=transposed gives mIoU 100" in refusal("predictions", "labels")
