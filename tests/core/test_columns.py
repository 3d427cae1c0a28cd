import copy
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from refeval.core import columns as spill
from refeval.core.columns import Packed, take
from refeval.core.tallies import Tallies

NUMBERS = Packed(-number for number in range(10_000))


@given(st.lists(st.lists(st.none() | st.integers() | st.text(), max_size=5)), st.slices(20))
def test_a_packed_column_is_like_a_list(chunks, span):
    packed, plain = Packed(), [item for chunk in chunks for item in chunk]
    for chunk in chunks:
        packed.add(chunk)
    assert (list(packed), packed[span]) == (plain, plain[span])
    assert list(take(packed, np.arange(len(plain))[span])) == plain[span]


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(1, 9)), min_size=1), st.randoms()
)
def test_sparse_tallies(rows, chance):
    tallies = Tallies.sparse(rows)
    order = chance.sample(range(len(rows)), len(rows) // 2 + 1)
    assert tallies.take(np.array(order)).slice(0, len(order)) == [rows[number] for number in order]
    sums = [
        [sum(row.get(name, 0) for row in rows[parity::2]) for name in tallies.names]
        for parity in (0, 1)
    ]
    assert tallies.sum_by(np.arange(len(rows)) % 2, 2).tolist() == sums


@given(st.lists(st.integers(0, 9999), max_size=30), st.booleans())
def test_rows_are_taken_in_any_order_and_across_chunks(rows, in_order):
    rows = sorted(rows) if in_order else rows
    assert list(take(NUMBERS, np.array(rows, dtype=int))) == [-number for number in rows]


def test_columns_beyond_the_budget_leave_memory(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BUDGET", 0)
    tracemalloc.start()
    column = Packed(f"{number:1000}" for number in range(10_000))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_000_000
    assert list(map(int, column)) == list(map(int, copy.deepcopy(column))) == list(range(10_000))


def test_without_a_temporary_folder_columns_stay_in_memory(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BUDGET", 0)
    monkeypatch.setattr(spill, "_FILE_SIZE", 0)
    monkeypatch.setattr("tempfile.tempdir", "absent")
    assert list(Packed(range(5000))) == list(range(5000))
