import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from refeval.core.column import Packed, take
from refeval.core.tally import Tallies


@given(st.lists(st.lists(st.none() | st.integers() | st.text(), max_size=5)), st.slices(20))
def test_a_packed_column_is_like_a_list(chunks, span):
    packed, plain = Packed(), [item for chunk in chunks for item in chunk]
    for chunk in chunks:
        packed.add(chunk)
    assert (list(packed), packed[span]) == (plain, plain[span])
    assert list(take(packed, np.arange(len(plain))[span])) == plain[span]


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(1, 9)), min_size=1), st.randoms())
def test_sparse_tallies(rows, chance):
    tallies = Tallies.sparse(rows)
    order = chance.sample(range(len(rows)), len(rows) // 2 + 1)
    assert tallies.take(np.array(order)).stretch(0, len(order)) == [rows[number] for number in order]
    sums = [[sum(row.get(name, 0) for row in rows[parity::2]) for name in tallies.names] for parity in (0, 1)]
    assert tallies.sum_by(np.arange(len(rows)) % 2, 2).tolist() == sums
