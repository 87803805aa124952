import pytest

from agent_reach_lc.shaping.projection import item_limits, limit_items, project

NAMED = {"properties": {"name": {}}}
THING = {"name": "a", "id": 1, "part": {"name": "b", "id": 2}}
TREE = {"properties": {"name": True, "kids": {"maxItems": 2, "items": {"$ref": "#"}}}}


@pytest.mark.parametrize(
    ("schema", "kept"),
    [
        (NAMED, {"name": "a"}),
        ({"type": "object"}, THING),
        ({"properties": {"part": {"type": "object"}, "id": False}}, {"part": THING["part"]}),
        ({**NAMED, "additionalProperties": True}, THING),
        ({"additionalProperties": NAMED}, {**THING, "part": {"name": "b"}}),
        ({"patternProperties": {"^i": {}}}, {"id": 1}),
        ({"allOf": [NAMED, {"properties": {"id": {}}}]}, {"name": "a", "id": 1}),
        ({"anyOf": [{"$ref": "#/$defs/a~1b"}, {"type": "null"}], "$defs": {"a/b": NAMED}}, {"name": "a"}),
        ({"$ref": "#"}, THING),
        ({"$ref": "other.json"}, THING),
    ],
)
def test_declared_properties_are_kept(schema, kept):
    assert project(THING, schema) == kept
    assert project([THING, None], schema) == [kept, None]


def test_a_recursive_schema_applies_at_every_level():
    assert project({"id": 1, "kids": [{"name": "b", "id": 2, "kids": [THING]}]}, TREE) == {
        "kids": [{"name": "b", "kids": [{"name": "a"}]}]
    }


def test_limits_come_from_max_items():
    schema = {"maxItems": 5, "items": {"properties": {"a": {"properties": {"b": {"maxItems": 0}}}}}}
    assert item_limits(schema) == {"": 5, "a.b": 0}
    assert item_limits(TREE) == {"kids": 2}


@pytest.mark.parametrize(
    ("value", "limits", "limited", "lengths"),
    [
        ([1, 2, 3], {"": 2}, [1, 2], {"": 3}),
        ([1, 2], {"": 2}, [1, 2], {}),
        ([{"a": [1, 2]}, {"a": [1, 2, 3]}], {"a": 1}, [{"a": [1]}, {"a": [1]}], {"a": 3}),
        ({"a.b": [1, 2]}, {"a.b": 1}, {"a.b": [1]}, {"a.b": 2}),
        ({"a": {"b": [[1, 2], 3]}}, {"*": 1}, {"a": {"b": [[1, 2]]}}, {"a.b": 2}),
        ({"a": [1, 2, 3], "b": [1, 2]}, {"*": 1, "a": 2}, {"a": [1, 2], "b": [1]}, {"a": 3, "b": 2}),
    ],
)
def test_lists_are_cut_and_their_lengths_reported(value, limits, limited, lengths):
    before = repr(value)
    assert limit_items(value, limits) == (limited, lengths)
    assert repr(value) == before
