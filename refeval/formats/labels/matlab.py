"""MATLAB 5 files, as far as labels need them. scipy's reader crashes the process on some damaged ones.

A file is a header and then elements, each a type, a length and bytes. A matrix is an element made of elements.
Anything that does not fit raises ValueError, LookupError or ArithmeticError.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from refeval.core.columns import Indices
from refeval.runtime.limits import check_unpacked

_HEADER_SIZE = 128
_MATRIX, _COMPRESSED = 14, 15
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
_CELL, _STRUCT, _SPARSE, _NUMERIC = 1, 2, 5, range(6, 16)
_IS_COMPLEX = 0x800
_DEEPEST, _MOST_ELEMENTS = 4, 10_000
_STEP = 1 << 14


class Sparse(NamedTuple):
    shape: tuple[int, ...]
    rows: Indices
    columns: Indices


class _Element(NamedTuple):
    kind: int
    content: memoryview
    order: str

    def numbers(self) -> Any:
        found = np.frombuffer(self.content, dtype=self.order + _NUMBER_TYPES[self.kind])
        return found.astype(found.dtype.newbyteorder("="), copy=False)


def read_variables(content: bytes) -> dict[str, Any]:
    """Each is an array, a Sparse, a list for a cell, a dict for a struct's first entry, or None for any other kind."""
    order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(content[_HEADER_SIZE - 4 : _HEADER_SIZE])
    if order is None:
        raise ValueError("it is of another version; save it with -v7")
    variables, unpacked = {}, 0
    for element in _elements(memoryview(content)[_HEADER_SIZE:], order):
        if element.kind == _COMPRESSED:
            for piece in _inflated(
                element.content
            ):  # Counted first, so that a bomb takes no memory.
                check_unpacked(unpacked := unpacked + len(piece), len(content))
            (element,) = _elements(memoryview(b"".join(_inflated(element.content))), order)
        name, value = _matrix(element, 0)
        variables[name] = value
    variables.pop("", None)  # MATLAB's own data about objects.
    return variables


def _inflated(packed: memoryview) -> Iterator[bytes]:
    inflater = zlib_ng.decompressobj()
    try:
        yield from (
            inflater.decompress(packed[start : start + _STEP])
            for start in range(0, len(packed), _STEP)
        )
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ValueError("its compressed data is damaged") from error


def _elements(view: memoryview, order: str) -> Iterator[_Element]:
    position = 0
    for _ in range(_MOST_ELEMENTS):
        if position + 8 > len(view):
            return
        kind, length = struct.unpack_from(f"{order}II", view, position)
        start = position + 8
        if kind >> 16:  # Up to four bytes share the tag's place.
            kind, length, start = kind & 0xFFFF, kind >> 16, position + 4
        if start + length > len(view):
            raise ValueError("it is cut off")
        yield _Element(kind, view[start : start + length], order)
        position = start + length + (0 if kind == _COMPRESSED else -(start + length - position) % 8)
    raise ValueError("it has far more parts than a label does")


def _matrix(element: _Element, depth: int) -> tuple[str, Any]:
    """Its name and its value."""
    if element.kind != _MATRIX:
        raise ValueError("it holds something else where a matrix belongs")
    if not element.content or depth > _DEEPEST:
        return "", None
    head, sides, name, *body = _elements(element.content, element.order)
    (flags,) = np.frombuffer(head.content[:4], dtype=f"{element.order}u4").tolist()
    kind, value = flags & 0xFF, None
    if kind in _NUMERIC and not flags & _IS_COMPLEX:
        value = body[0].numbers().reshape(_shape(sides), order="F")
    elif kind == _SPARSE:
        value = _sparse(_shape(sides), body[0], body[1])
    elif kind == _CELL:
        value = [_matrix(each, depth + 1)[1] for each in body]
    elif kind == _STRUCT:
        width, names = int(body[0].numbers()[0]), body[1].content
        fields = (
            _text(names[start : start + width]) for start in range(0, len(names), max(width, 1))
        )
        value = {
            field: _matrix(each, depth + 1)[1]
            for field, each in zip(fields, body[2:], strict=False)
        }
    return _text(name.content), value


def _shape(sides: _Element) -> tuple[int, ...]:
    return tuple(np.frombuffer(sides.content, dtype=f"{sides.order}u4").tolist())


def _text(content: memoryview) -> str:
    return bytes(content).partition(b"\0")[0].decode("latin-1")


def _sparse(shape: tuple[int, ...], row_of_entry: _Element, start_of_column: _Element) -> Sparse:
    """MATLAB stores no zeros, so the values are not needed."""
    rows, starts = (part.numbers().astype(np.int64) for part in (row_of_entry, start_of_column))
    counts = np.diff(starts)
    if starts[0] or (counts < 0).any() or starts[-1] > len(rows):
        raise ValueError("a sparse matrix is damaged")
    return Sparse(shape, rows[: starts[-1]], np.repeat(np.arange(len(counts)), counts))
