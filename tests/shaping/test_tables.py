import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_reach_lc.shaping.tables import compact, expand

LONG = "a_key_that_is_long_enough_to_make_a_table_pay"
keys = st.sampled_from(
    [LONG, "a", "b", "a.b", "a[]", '"a"', "", "\\", "名", "columns", "rows", "verbatim", "absent_mark"]
)
scalars = st.sampled_from([None, True, False, 0, 1, 1.0, 0.0, -0.0, 2**70, "", "-", "(absent 1)", "x"])


def containers(inner):
    rows = st.lists(st.fixed_dictionaries({LONG: inner}, optional={"a": inner, "a.b": inner}), max_size=5)
    maps = rows.map(lambda found: {str(at): row for at, row in enumerate(found)})
    return rows | maps | st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)


def exactly(value):
    return json.dumps(value, sort_keys=True)


def round_trip(value):
    return expand(json.loads(json.dumps(compact(value))))


@seed(4)
@settings(max_examples=250, deadline=None, database=None)
@given(st.lists(st.recursive(scalars, containers, max_leaves=12), min_size=1, max_size=4), keys)
def test_any_value_comes_back_exactly(cells, key):
    table = [{LONG * 2: at, key: cell} for at, cell in enumerate(cells * 2)]
    assert "columns" in compact(table)
    for value in (cells, table, compact(table)):
        before = json.dumps(value)
        assert exactly(round_trip(value)) == exactly(value)
        assert json.dumps(value) == before


def test_like_objects_become_a_table():
    rows = [
        {"number": n, "state": "open", "author": {"login": f"u{n}", "staff": False}, "labels": [{"name": n}]}
        for n in range(3)
    ]
    assert compact(rows) == {
        "shared_by_these_rows": {"state": "open", "author.staff": False},
        "columns": ["number", "author.login", "labels[].name"],
        "rows": [[0, "u0", [0]], [1, "u1", [1]], [2, "u2", [2]]],
    }


def test_absent_is_not_null_and_its_mark_is_not_data():
    table = compact([{LONG: None}, {LONG: "-"}, {}, {LONG: 1}, {LONG: 2}])
    assert table["rows"][:3] == [[None], ["-"], [table["absent_mark"]]]
    assert table["absent_mark"] != "-"


@pytest.mark.parametrize("cells", [[1, 1.0, True], [[0], [False], [0.0]], [{"a": 1}, {"a": True}, {"a": 1}]])
def test_values_that_only_python_finds_equal_are_not_shared(cells):
    rows = [{LONG: cell} for cell in cells * 2]
    assert "shared_by_these_rows" not in compact(rows)
    assert exactly(round_trip(rows)) == exactly(rows)


def test_a_map_of_like_objects_keeps_its_keys():
    assert compact({key: {LONG: key * 2} for key in "abcd"})["rows"] == {key: [key * 2] for key in "abcd"}


def test_unlike_objects_are_left_alone():
    rows = [{f"key_number_{n}": n} for n in range(50)]
    assert compact(rows) == rows


def test_awkward_shapes_come_back(awkward):
    assert round_trip(awkward) == awkward
