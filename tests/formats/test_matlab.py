"""Our reader against scipy's writer, and against damage."""

import io
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from examples.generate.voc import save_mat
from refeval import RefevalError
from refeval.formats.labels.label import VOC_LEGEND
from refeval.formats.labels.reader import decode_label

LABEL = np.array([[0, 1, 20], [2, 1, 0]])
LINE = LABEL == 1


def saved(variables, **options):
    savemat(file := io.BytesIO(), variables, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
@pytest.mark.parametrize("do_compression", [False, True])
def test_an_array_of_any_type(kind, do_compression):
    content = saved({"a_long_name": LABEL.astype(kind)}, do_compression=do_compression)
    assert decode_label(content, VOC_LEGEND).indices.tolist() == LABEL.tolist()


@pytest.mark.parametrize("line", [sparse.csc_matrix(LINE), sparse.csc_matrix(LINE * 1.0), LINE])
def test_sbds_struct_among_other_variables(line):
    cell = np.array([None] * 3)
    cell[0], cell[1], cell[2] = sparse.csc_matrix((2, 3)), line, np.empty((0, 0))
    fields = {"Note": "text", "Segmentation": LABEL, "Boundaries": cell}
    label = decode_label(saved({"z": 1j, "GTcls": fields}, do_compression=True), VOC_LEGEND)
    assert (label.indices.tolist(), label.boundaries.tolist()) == (LABEL.tolist(), LINE.tolist())


def test_a_big_endian_file():
    matrix = struct.pack(">4I 4I I4s I2H", 6, 8, 11, 0, 5, 8, 1, 2, 0x10001, b"a", 0x40004, 1, 300)
    content = b"MATLAB".ljust(124) + b"\1\0MI" + struct.pack(">II", 14, len(matrix)) + matrix
    assert decode_label(content, VOC_LEGEND).indices.tolist() == [[1, 300]]


def test_version_7_3_is_named():
    with pytest.raises(RefevalError, match="save it with -v7"):
        decode_label(b"MATLAB 7.3".ljust(124) + b"\0\2IM" + bytes(400), VOC_LEGEND)


def test_no_damaged_byte_crashes_the_reader_or_passes_the_checksum():
    packed = save_mat(Path("a.mat"), LABEL.astype(np.uint8)).read_bytes()
    for content in (packed, packed[:128] + zlib.decompress(packed[136:])):
        for place in range(124, len(content)):
            with suppress(RefevalError):
                label = decode_label(
                    content[:place] + bytes([content[place] ^ 0x91]) + content[place + 1 :],
                    VOC_LEGEND,
                )
                assert content is not packed or label.indices.tolist() == LABEL.tolist()
