"""Reading MATLAB 5 files, as far as labels need them.

scipy's reader crashes the process on some damaged files, so it is not used.

A file is a header and then elements, each a type, a length and bytes. A matrix is an element made
of elements. Anything that does not fit raises ValueError, LookupError or ArithmeticError.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from refeval.core.columns import Indices
from refeval.runtime.limits import check_shape, check_unpacked

_HEADER_SIZE = 128
# The header ends with the version and the letters MI, both in the file's byte order.
_BYTE_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}
# An element starts with a tag of its type and length, and is padded to a multiple of the tag.
_TAG_SIZE = 8

# The types of elements.
_MATRIX = 14
_COMPRESSED = 15
_NUMBER_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}

# The classes of matrices, which are the lowest byte of their flags.
_CELL = 1
_STRUCT = 2
_SPARSE = 5
_NUMERIC = range(6, 16)
_IS_COMPLEX = 0x800

# SBD's boundaries lie at depth 2, in a cell of 20 in a struct. These bounds leave room for other
# files, and keep a damaged one from taking much time.
_DEEPEST = 4
_MOST_ELEMENTS = 10_000
# Compressed bytes to unpack at a time. They grow to 17 MB at most.
_INFLATE_STEP = 1 << 14


class Sparse(NamedTuple):
    """A sparse matrix's shape, and the row and column of each entry that is not zero."""

    shape: tuple[int, ...]
    rows: Indices
    columns: Indices


class _Element(NamedTuple):
    """An element's type and bytes, with the file's byte order."""

    kind: int
    content: memoryview
    order: str

    def numbers(self) -> Any:
        """Return the content as a flat array in this machine's byte order."""
        array = np.frombuffer(self.content, dtype=self.order + _NUMBER_TYPES[self.kind])
        return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_variables(content: bytes) -> dict[str, Any]:
    """Return the variables in a MATLAB 5 file by their names.

    Each is an array, a Sparse, a list for a cell, a dict for a struct's first entry, or else None.
    """
    order = _BYTE_ORDERS.get(content[_HEADER_SIZE - 4 : _HEADER_SIZE])
    if order is None:
        raise ValueError("it is of another version; save it with -v7")
    variables = {}
    unpacked_size = 0
    for element in _elements(memoryview(content)[_HEADER_SIZE:], order):
        if element.kind == _COMPRESSED:
            # Counted first, so that a bomb takes no memory.
            for piece in _inflate(element.content):
                unpacked_size += len(piece)
                check_unpacked(unpacked_size, len(content))
            unpacked = b"".join(_inflate(element.content))
            (element,) = _elements(memoryview(unpacked), order)
        name, value = _read_matrix(element, depth=0)
        if name:  # MATLAB's own data about objects has none.
            variables[name] = value
    return variables


def _inflate(packed: memoryview) -> Iterator[bytes]:
    """Yield a compressed element's content in pieces."""
    inflater = zlib_ng.decompressobj()
    try:
        for start in range(0, len(packed), _INFLATE_STEP):
            yield inflater.decompress(packed[start : start + _INFLATE_STEP])
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ValueError("its compressed data is damaged") from error


def _elements(view: memoryview, order: str) -> Iterator[_Element]:
    """Yield the elements that follow one another in the bytes."""
    position = 0
    for _ in range(_MOST_ELEMENTS):
        if position + _TAG_SIZE > len(view):
            return
        kind, length = struct.unpack_from(f"{order}II", view, position)
        start = position + _TAG_SIZE
        if kind >> 16:
            # A small element has its type and length in one half of the tag, and data in the other.
            length = kind >> 16
            kind &= 0xFFFF
            start = position + _TAG_SIZE // 2
        end = start + length
        if end > len(view):
            raise ValueError("it is cut off")
        yield _Element(kind, view[start:end], order)
        if kind != _COMPRESSED:
            end += (position - end) % _TAG_SIZE  # The padding.
        position = end
    raise ValueError("it has far more parts than a label does")


def _read_matrix(element: _Element, depth: int) -> tuple[str, Any]:
    """Return the name and the value of a matrix that lies `depth` cells or structs deep."""
    if element.kind != _MATRIX:
        raise ValueError("it holds something else where a matrix belongs")
    if not element.content or depth > _DEEPEST:
        return "", None
    head, dimensions, name, *body = _elements(element.content, element.order)
    (flags,) = np.frombuffer(head.content[:4], dtype=f"{element.order}u4").tolist()
    matrix_class = flags & 0xFF

    if matrix_class in _NUMERIC and not flags & _IS_COMPLEX:
        shape = _read_shape(dimensions)
        check_shape(shape)
        value = body[0].numbers().reshape(shape, order="F")
    elif matrix_class == _SPARSE:
        value = _read_sparse(_read_shape(dimensions), body)
    elif matrix_class == _CELL:
        value = _read_cell(body, depth)
    elif matrix_class == _STRUCT:
        value = _read_struct(body, depth)
    else:
        value = None
    return _read_name(name.content), value


def _read_cell(body: list[_Element], depth: int) -> list[Any]:
    """Return the values in a cell array."""
    values = []
    for element in body:
        _, value = _read_matrix(element, depth + 1)
        values.append(value)
    return values


def _read_struct(body: list[_Element], depth: int) -> dict[str, Any]:
    """Return a struct's first entry, from the width of its names, the names, and the values."""
    name_width = int(body[0].numbers()[0])
    names = body[1].content
    name_starts = range(0, len(names), max(name_width, 1))
    fields = {}
    for start, element in zip(name_starts, body[2:], strict=False):
        name = _read_name(names[start : start + name_width])
        _, value = _read_matrix(element, depth + 1)
        fields[name] = value
    return fields


def _read_sparse(shape: tuple[int, ...], body: list[_Element]) -> Sparse:
    """Return where a sparse matrix has entries. MATLAB stores no zeros, so values are not read."""
    rows = body[0].numbers().astype(np.int64)
    column_starts = body[1].numbers().astype(np.int64)
    column_sizes = np.diff(column_starts)
    if column_starts[0] != 0 or (column_sizes < 0).any() or column_starts[-1] > len(rows):
        raise ValueError("a sparse matrix is damaged")
    columns = np.repeat(np.arange(len(column_sizes)), column_sizes)
    return Sparse(shape, rows[: column_starts[-1]], columns)


def _read_shape(dimensions: _Element) -> tuple[int, ...]:
    return tuple(np.frombuffer(dimensions.content, dtype=f"{dimensions.order}u4").tolist())


def _read_name(content: memoryview) -> str:
    return bytes(content).partition(b"\0")[0].decode("latin-1")
