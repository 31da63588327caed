import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlab.features.consensus import Items, consensus

SETS = st.lists(
    st.tuples(st.sets(st.integers(0, 4)), st.integers(-1, 1), st.integers(0, 3), st.booleans()),
    min_size=1,
    max_size=10,
)


@given(SETS)
def test_it_agrees_with_comparing_every_pair(sets):
    pairs = np.array([(row, item) for row, one in enumerate(sets) for item in one[0]], np.int64)
    items = Items(*pairs.reshape(-1, 2).T)
    found = consensus(items, *(np.array(column) for column in list(zip(*sets, strict=True))[1:]))
    for row, (own, context, run, _) in enumerate(sets):
        others = {}
        for theirs, place, other, real in sets:
            if real and place == context >= 0 and other != run:
                others.setdefault(other, set()).update(theirs)
        share = [np.mean([n in s for s in others.values()]) if others else 1 for n in range(5)]
        lacking = [1 - share[item] for item in own]
        squares = np.square(share) * bool(others)
        missed = (squares.sum() - squares[list(own)].sum()) / (squares.sum() + 0.25)
        expected = len(others) / (len(others) + 2), np.mean(lacking or 0), max(lacking, default=0)
        assert [column[row] for column in found[:4]] == pytest.approx([*expected, missed], abs=1e-5)
