"""Measure a zipped workbook before it is read. Its reader would allocate whatever it states."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.parsers import expat

from refeval.runtime import limits

_BUFFER_BYTES = 1 << 20
# What a filled cell takes once it is read, besides its text.
BYTES_PER_CELL = 256

# Excel's last column is XFD.
_MOST_COLUMN_LETTERS = 3
# Excel's last row, 1,048,576, has seven digits. The bound keeps an endless number from `int`.
_MOST_DIGITS = 9
_LETTERS = rb"([A-Z]{1,%d})" % _MOST_COLUMN_LETTERS
_NUMBER = rb"(\d{1,%d})" % _MOST_DIGITS
# In a workbook's XML: `<c r="B7">` but not `<c r="B7"/>`; `<si>`; and `t="s"><v>12`.
_FILLED_CELL = re.compile(rb'<(?:\w++:)?c\s[^<>]*?\br="%b%b"[^<>]*+(?<!/)>' % (_LETTERS, _NUMBER))
_SHARED_STRING = re.compile(rb"<(?:\w++:)?si\b")
_SHARED_STRING_USE = re.compile(rb'\bt="s"[^<>]*+>\s*+<(?:\w++:)?v>%b' % _NUMBER)


def check_workbook(path: Path) -> None:
    """Refuse a zipped workbook that would pass the limits once it is unpacked and read.

    One that understates its sizes raises BadZipFile, since the reader would unpack it regardless.
    """
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        packed_size = path.stat().st_size
        size = sum(member.file_size for member in members)
        limits.check_unpacked(size, packed_size, path)
        for member in members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("it is compressed as no spreadsheet does it")

        if path.suffix.lower() == ".ods":
            _OpenDocument(path).measure(archive)
            return

        string_sizes = _shared_string_sizes(archive)
        cells_so_far = 0
        for member in members:
            last_column = 0
            last_row = 0
            for xml in _read_in_pieces(archive, member):
                size += _size_of_string_copies(xml, string_sizes)
                limits.check_unpacked(size, packed_size, path)
                cells = _FILLED_CELL.findall(xml)
                columns = {letters for letters, _ in cells}
                row_numbers = [int(digits) for _, digits in cells]
                last_column = max([last_column, *map(_column_number, columns)])
                last_row = max([last_row, *row_numbers])
            cells_so_far = check_cells(last_row, last_column, cells_so_far, path)


def check_cells(rows: int, columns: int, in_other_sheets: int, path: Path) -> int:
    """Add a sheet's cells to those of the others, and refuse a workbook that has too many."""
    cells = in_other_sheets + rows * columns
    if cells > limits.current().max_sheet_cells:
        together = "with the other sheets " if in_other_sheets else ""
        cause = (
            f"a sheet spans {rows:,} rows and {columns:,} columns, which {together}is more than "
            "{} cells (Ctrl+End finds a stray cell)"
        )
        raise limits.exceeded("max_sheet_cells", cause, path)
    return cells


def _shared_string_sizes(archive: zipfile.ZipFile) -> list[int]:
    """Measure each string in the table that a workbook's cells refer to by index."""
    pieces: list[bytes] = []
    for member in archive.infolist():
        if member.filename.lower().endswith("sharedstrings.xml"):
            pieces += _read_in_pieces(archive, member)
    strings = _SHARED_STRING.split(b"".join(pieces))[1:]
    return [len(string) for string in strings]


def _size_of_string_copies(xml: bytes, string_sizes: list[int]) -> int:
    """Add up the shared strings that these cells use, since each use becomes a copy."""
    indices = map(int, _SHARED_STRING_USE.findall(xml))
    return sum(string_sizes[index] for index in indices if index < len(string_sizes))


def _read_in_pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield a member's XML, cut between rows. Reading it to the end verifies its checksum."""
    rest = b""
    with archive.open(member) as stream:
        while True:
            block = stream.read(_BUFFER_BYTES)
            if not block:
                break
            end = block.rfind(b"row>") + 1
            if not end:
                end = len(block)
            yield rest + block[:end]
            rest = block[end:]
    yield rest


def _column_number(letters: bytes) -> int:
    """Convert a column's letters to its number: A is 1, Z is 26, and AA is 27."""
    number = 0
    for letter in letters:
        number = number * 26 + (letter - ord("A") + 1)
    return number


class _OpenDocument:
    """Follows the XML of an `.ods`, in which a row, a cell or a space says how often it repeats."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._packed_size = path.stat().st_size
        self._size = 0
        self._in_other_sheets = 0
        # Where the current row and cell end, and how often each of them repeats.
        self._row = self._column = 0
        self._rows = self._columns = 1
        # How far the sheet's filled cells reach.
        self._height = self._width = 0

    def measure(self, archive: zipfile.ZipFile) -> None:
        """Raise a LimitError if the document's cells or texts pass the limits."""
        for member in archive.infolist():
            parser = expat.ParserCreate()
            parser.StartElementHandler = self._start
            parser.CharacterDataHandler = lambda text: self._add(len(text))
            for xml in _read_in_pieces(archive, member):
                if member.filename.lower() == "content.xml":
                    parser.Parse(xml)

    def _start(self, name: str, attributes: Mapping[str, str]) -> None:
        if name == "table:table":
            self._in_other_sheets += self._height * self._width
            self._row = self._height = self._width = 0
        elif name == "table:table-row":
            self._rows = abs(int(attributes.get("table:number-rows-repeated", 1)))
            self._row += self._rows
            self._column = 0
        elif name in ("table:table-cell", "table:covered-table-cell"):
            self._columns = abs(int(attributes.get("table:number-columns-repeated", 1)))
            self._column += self._columns
            values = [
                text for key, text in attributes.items() if "value" in key or "formula" in key
            ]
            if values:
                self._height = max(self._height, self._row)
                self._width = max(self._width, self._column)
                check_cells(self._height, self._width, self._in_other_sheets, self._path)
                self._add(BYTES_PER_CELL + max(map(len, values)))
        elif name == "text:s":
            self._add(abs(int(attributes.get("text:c", 1))))

    def _add(self, characters: int) -> None:
        """Count a text once for each copy of its cell. An empty cell may repeat without end."""
        is_filled = self._row <= self._height and self._column <= self._width
        self._size += characters * (self._rows * self._columns if is_filled else 1)
        limits.check_unpacked(self._size, self._packed_size, self._path)
