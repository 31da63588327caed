import pyarrow as pa
import pytest

from agentlab.store.engine import query
from agentlab.store.frames import to_frame


@pytest.mark.parametrize("start", [0, 1, 3, 4])
def test_nested_values_are_what_arrow_holds(start):
    table = query(
        """
        from (values
            (map {'a': 'x', 'b': null}, [{'id': 'c1', 'score': 0.5::double}, null], [1, null]),
            (null, null, null),
            (map {}, [], []),
            (map {'c': 'y'}, [{'id': null, 'score': null}], [2]))
        """
    )
    table = pa.concat_tables([table.slice(start), table])
    assert to_frame(table).to_dict("list") == table.to_pydict(maps_as_pydicts="strict")
