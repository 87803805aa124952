"""Wrong arguments that are large or deep are explained, without trying every option at every level."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc.schemas.alternatives import Alternatives
from agent_reach_lc.schemas.faults import faults_of
from agent_reach_lc.schemas.validation import compile_schema

FILTER = {"$ref": "#/$defs/Filter"}


def node(op, **fields):
    return {"type": "object", "properties": {"op": {"const": op}, **fields}, "required": ["op", *fields]}


GROUPS = [node(op, of={"type": "array", "items": FILTER}) for op in ("and", "or", "none")]
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "where": FILTER,
        "ids": {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]},
        "again": {"$ref": "#"},
    },
    "required": ["name"],
    "$defs": {"Filter": {"oneOf": [*GROUPS, node("is", value={"type": "integer"})]}},
}


def faults(value, schema=SCHEMA):
    return faults_of(value, compile_schema(schema), Alternatives(schema))


def tree(depth, leaf):
    return {"op": "or", "of": [tree(depth - 1, leaf)]} if depth else leaf


def test_a_slip_at_the_bottom_of_a_tree_is_named():
    missing, deep = faults({"where": tree(12, {"op": "is", "value": "x"})})
    assert missing == "`name` is missing."
    assert f'`where{".of[0]" * 12}.value` must be of type integer, not "x"' in deep


def test_a_long_wrong_list_gives_its_first_faults():
    found = faults({"name": "n", "ids": [1, *["x"] * 200_000]})
    assert len(found) == 20 and found[0] == '`ids[1]` must be of type integer, not "x".'


@pytest.mark.parametrize(
    "draft", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}, {"$id": "urn:a"}]
)
def test_references_still_lead_into_the_whole_schema(draft):
    value = {"name": "n", "again": {"name": "n", "again": {"name": "n", "again": {"name": 5}}}}
    assert faults(value, SCHEMA | draft) == ["`again.again.again.name` must be of type string, not 5."]


@given(
    st.recursive(
        st.sampled_from([1, "or", "is", None]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["op", "of", "value", "again", "where"]), inner)
        ),
    ),
    st.integers(0, 4),
)
def test_whatever_is_refused_gets_a_reason(leaf, depth):
    value = {"name": "n", "where": tree(depth, leaf)}
    assert compile_schema(SCHEMA).is_valid(value) or faults(value)
