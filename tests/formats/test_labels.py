import io

import numpy as np
import pytest
from PIL import Image

from examples.generate.voc import PALETTE, save_mat, shapes, with_void
from refeval.formats.labels import png
from refeval.formats.labels.label import VOC_LEGEND, VOC_PALETTE, LabelError
from refeval.formats.labels.reader import decode_label, read_label

LABEL = with_void(shapes(3, classes=(7, 15)))


def saved(array, palette=None, mode=None, **options):
    image, file = Image.fromarray(np.asarray(array)), io.BytesIO()
    if palette is not None:
        image.putpalette(np.asarray(palette, dtype=np.uint8).tobytes())
    (image.convert(mode) if mode else image).save(file, **{"format": "PNG"} | options)
    return file.getvalue()


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def reordered(label, order, colours=PALETTE, **options):
    table = np.zeros(256, dtype=np.uint8)
    table[order] = range(len(order))
    return saved(table[label], colours[order], **options)


GREYS = np.repeat(np.arange(256), 3).reshape(256, 3)
FORMS = {
    "palette": saved(LABEL, PALETTE),
    "palette of the classes alone": saved(LABEL, np.vstack([PALETTE[:21], np.zeros((235, 3))])),
    "palette with white void": saved(LABEL, np.vstack([PALETTE[:255], [[255, 255, 255]]])),
    "a model's own palette": saved(LABEL, np.random.default_rng(0).integers(0, 256, (256, 3))),
    "grey as a palette": saved(LABEL, mode="P"),
    "reordered": reordered(LABEL, [255, 15, 0, 7], bits=8),
    "void as class 21": reordered(LABEL, [*range(21), 255]),
    "2 bits": reordered(LABEL, [0, 255, 7, 15], bits=2),
    "4 bits": reordered(LABEL, [15, 7, 255, 0], bits=4),
    "optimised grey": reordered(LABEL, [0, 7, 15, 255], GREYS),
    "grey": saved(LABEL),
    "grey and alpha": saved(LABEL, mode="LA"),
    "16 bits": saved(LABEL.astype(np.uint16)),
    "16 bits, scaled": saved(LABEL.astype(np.uint16) * 257),
    "RGB": saved(PALETTE[LABEL]),
    "RGBA": saved(PALETTE[LABEL], mode="RGBA"),
    "equal channels": saved(LABEL, mode="RGB"),
    "BMP": saved(LABEL, PALETTE, format="BMP"),
    "TIFF": saved(LABEL, format="TIFF"),
    "npy": as_npy(LABEL.astype(np.int64)[None]),
    "npy of whole floats": as_npy(LABEL.astype(np.float32)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_indices(form):
    assert np.array_equal(decode_label(FORMS[form], VOC_LEGEND).indices, LABEL)


def test_the_palette_is_vocs():
    assert (PALETTE.tobytes(), tuple(PALETTE[15]), tuple(PALETTE[255])) == (
        VOC_PALETTE,
        (192, 128, 128),
        (224, 224, 192),
    )


@pytest.mark.parametrize(
    ("content", "indices"),
    [
        (reordered(np.uint8([[0, 15]]), [15, 0], bits=1), [0, 15]),
        (saved(PALETTE[np.uint8([[0, 7]])]), [0, 7]),  # A car is grey, but no index image.
        (saved(np.uint8([[0, 1]]), [[0, 0, 0], [255, 255, 255]]), [0, 1]),
        (saved(np.array([[False, True]])), [0, 1]),
    ],
)
def test_labels_of_two_values(content, indices):
    assert decode_label(content, VOC_LEGEND).indices.tolist() == [indices]


def test_sbd(tmp_path):
    classes = np.zeros((6, 6), dtype=np.uint8)
    classes[1:5, 1:5] = 9
    label = read_label(save_mat(tmp_path / "a.mat", classes), VOC_LEGEND)
    assert (label.indices.tolist(), label.boundaries.sum()) == (classes.tolist(), 12)


@pytest.mark.parametrize("palette", [b"", VOC_PALETTE])
def test_pillow_reads_what_we_write(palette):
    image = Image.open(io.BytesIO(png.encode(LABEL, palette)))
    assert (image.mode, np.array(image).tolist()) == ("P" if palette else "L", LABEL.tolist())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (FORMS["palette"][:-40], "cut off"),
        (FORMS["grey"][:60] + b"\xff" + FORMS["grey"][61:], "checksum"),
        (b"MATLAB 5.0" + bytes(200), "MATLAB"),
        (saved(PALETTE[LABEL][..., ::-1]), "BGR"),
        (saved(PALETTE[LABEL], format="JPEG"), "JPEG"),
        (as_npy(np.full((2, 2), 0.7)), "0.7"),
        (as_npy(np.zeros((21, 2, 2), dtype=int)), "argmax"),
        (as_npy(np.array([{}])), "NumPy"),
    ],
)
def test_what_cannot_be_read(content, words):
    with pytest.raises(LabelError, match=words):
        decode_label(content, VOC_LEGEND)
