"""Read Parquet and Arrow files as plain rows.

Both can hold a value once and repeat it without end, so their size is measured before any row is.
"""

import mmap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.messages import quote
from refeval.formats.binary_tables import as_json, unreadable
from refeval.formats.table import check_columns
from refeval.runtime import limits
from refeval.runtime.limits import LimitError

# These bound the memory in use. A Parquet row group of pictures is never read whole.
_BUFFER_BYTES = 1 << 20
_ROWS_AT_A_TIME = 2048
_BYTES_AT_A_TIME = 32_000_000
# What a value takes in Python besides its text, and what scoring a row takes besides its values.
_BYTES_PER_VALUE = 32
_BYTES_PER_ROW = 512
# In an Arrow file, a compressed buffer is its unpacked length and then a frame of zstd or LZ4.
_FRAME_STARTS = (0xFD2FB528, 0x184D2204)
_LONGEST_BUFFER = 2**40
# Among the sizes of columns, the key of what the rows themselves take.
_ROWS = ""


# Parquet


def parquet_columns(path: Path) -> list[str]:
    """List the names of a Parquet file's columns, without reading its rows."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        return list(parquet.read_schema(path).names)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(path, "Parquet", error) from error


def parquet_image_columns(path: Path) -> list[str]:
    """List a Parquet file's columns of bytes, which its rows are read without."""
    from pyarrow import parquet

    names = parquet_columns(path)  # It raises the error of a file that cannot be read.
    plain = _columns_without_bytes(parquet.read_schema(path))
    return [name for name in names if name not in plain]


def parquet_batches(
    path: Path, columns: list[str] | None = None, size: int = _ROWS_AT_A_TIME
) -> Iterator[list[dict[str, Any]]]:
    """Yield a Parquet file's rows, at most `size` at a time.

    Named `columns` come as they are stored. Otherwise all come as JSON values, except the columns
    of bytes, which are pictures and are left out.
    """
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            wanted = columns or _columns_without_bytes(file.schema_arrow)
            check_columns(len(wanted), str(path))
            unpacked = _measure_parquet(file, wanted, path)
            size = min(size, _BYTES_AT_A_TIME * file.metadata.num_rows // max(unpacked, 1) + 1)
            for batch in file.iter_batches(size, columns=wanted, use_threads=False):
                rows = batch.to_pylist()
                yield rows if columns else as_json(rows)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(path, "Parquet", error) from error


def _columns_without_bytes(schema: Any) -> list[str]:
    return [field.name for field in schema if "binary" not in str(field.type)]


def _measure_parquet(file: Any, columns: list[str], path: Path) -> int:
    """Give the size of these columns once they are read, or refuse it if that passes the limit."""
    from pyarrow import parquet

    metadata = file.metadata
    packed = path.stat().st_size
    starts = tuple(f"{name}." for name in columns)
    sizes = Counter({_ROWS: _BYTES_PER_ROW * metadata.num_rows})
    chunks_of_texts = []
    for group in range(metadata.num_row_groups):
        for chunk in map(metadata.row_group(group).column, range(metadata.num_columns)):
            if f"{chunk.path_in_schema}.".startswith(starts):
                values = _BYTES_PER_VALUE * chunk.num_values
                sizes[chunk.path_in_schema] += chunk.total_uncompressed_size + values
                if chunk.physical_type == "BYTE_ARRAY":
                    chunks_of_texts.append((group, chunk))
    _check_sizes(sizes, packed, path)

    # Texts may be places in a dictionary, or each may repeat the start of the one before.
    for group, chunk in chunks_of_texts:
        name = chunk.path_in_schema
        repeats_starts = "DELTA_BYTE_ARRAY" in chunk.encodings
        if not (chunk.has_dictionary_page or repeats_starts):
            continue
        rows = metadata.row_group(group).num_rows
        if repeats_starts:  # No text is longer than its chunk.
            rows = rows * _BYTES_AT_A_TIME // (chunk.total_uncompressed_size * chunk.num_values + 1)
        kept_packed = None if repeats_starts else [name]
        sizes[name] -= chunk.total_uncompressed_size
        with parquet.ParquetFile(path, metadata=metadata, read_dictionary=kept_packed) as texts:
            for batch in texts.iter_batches(max(rows, 1), [group], [name], use_threads=False):
                sizes[name] += sum(map(_bytes_of_texts, batch.columns))
                _check_sizes(sizes, packed, path)
    return sizes.total()


def _check_sizes(sizes: Counter[str], packed: int, path: Path) -> None:
    """Refuse columns that pass the limit together. The largest is named: it may not be needed."""
    try:
        limits.check_unpacked(sizes.total(), packed, path)
    except LimitError as error:
        [(largest, _)] = sizes.most_common(1)
        if largest == _ROWS:
            raise
        column = quote(largest.partition(".list.")[0])
        remedy = f"The largest column is {column}: save the file without it. {error.remedy}"
        raise error.at(path, remedy) from error


def _bytes_of_texts(array: Any) -> int:
    """Add up the texts in an array, without expanding any dictionary in it."""
    import pyarrow as pa

    size = 0
    for part in _parts_of(array):
        if pa.types.is_dictionary(part.type):
            # A null counts as the first entry, and a list as large as all lists together.
            places = part.indices.fill_null(0).to_numpy()
            size += int(_sizes_of_entries(part.dictionary)[places].sum())
        elif not part.type.num_fields:
            size += part.nbytes
    return size


def _sizes_of_entries(dictionary: Any) -> Any:
    if dictionary.type.num_fields:
        return np.full(len(dictionary) + 1, dictionary.nbytes)
    entries = dictionary.to_pylist()
    return np.array([*(len(each) if isinstance(each, str | bytes) else 0 for each in entries), 0])


def _parts_of(array: Any) -> Iterator[Any]:
    """Yield an array, and all those inside its lists and structures."""
    yield array
    if hasattr(array, "storage"):
        yield from _parts_of(array.storage)
    elif hasattr(array, "values"):
        yield from _parts_of(array.values)
    else:
        for number in range(array.type.num_fields):
            yield from _parts_of(array.field(number))


# Arrow, as `datasets` saves it


def arrow_files(path: Path) -> list[Path]:
    """List the Arrow files that a path names: itself, or those in its folder."""
    if path.is_dir():
        return sorted(path.glob("*.arrow"))
    return [path] if path.suffix.lower() == ".arrow" else []


def arrow_rows(files: list[Path]) -> Iterator[dict[str, Any]]:
    """Yield the rows of Arrow streams, without their columns of bytes."""
    import pyarrow as pa

    for path in files:
        try:
            packed = path.stat().st_size
            limits.check_unpacked(_size_of_compressed_buffers(path), packed, path)
            size = 0
            with pa.memory_map(str(path)) as file, pa.ipc.open_stream(file) as stream:
                wanted = _columns_without_bytes(stream.schema)
                if any(
                    "run_end" in str(kind) or "view" in str(kind) for kind in stream.schema.types
                ):
                    raise pa.ArrowInvalid("it has runs or views, which `datasets` does not write")
                for batch in stream:
                    batch.validate(full=True)
                    columns = batch.select(wanted).columns
                    values = sum(len(part) for column in columns for part in _parts_of(column))
                    size += _BYTES_PER_ROW * len(batch) + _BYTES_PER_VALUE * values
                    size += sum(map(_bytes_of_texts, columns))
                    limits.check_unpacked(size, packed, path)
                    yield from batch.select(wanted).to_pylist()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise unreadable(path, "Arrow", error) from error


def _size_of_compressed_buffers(path: Path) -> int:
    """Add up the lengths that an Arrow file's compressed buffers state. All are 8 bytes aligned."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        words = np.frombuffer(content, "<u8", len(content) // 8)
        starts = words.view("<u4")[2::2]
        lengths = words[:-1][(starts == _FRAME_STARTS[0]) | (starts == _FRAME_STARTS[1])]
        del words, starts  # A mapping cannot be closed while an array looks into it.
    return int(lengths[lengths < _LONGEST_BUFFER].sum())
