from hypothesis import given, settings
from hypothesis import strategies as st

from extraction_pipeline.history.diffing.editor import with_and_without_nulls
from extraction_pipeline.history.state import to_json, without_nulls

texts = st.sampled_from(['"a":null', ',"b":null', '{"a":null,', "null", "\n", "x"])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries(dict.fromkeys(["a", 'b"a', "b"], st.none() | texts))))
def test_nulls_are_dropped_in_bulk_as_they_are_one_by_one(records):
    expected = [list(map(to_json, each)) for each in (records, map(without_nulls, records))]
    assert list(with_and_without_nulls(records, has_objects=False)) == expected
