"""What a model is shown of large schemas."""

import json

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool

from agent_reach_lc import ReachToolkit
from agent_reach_lc.schemas.portable import PortableSchema
from tests.support.openapi import NUMBER, TEXT, body, fields, listed, one, parameter, ref

WORDY = "It is one of many fields. " + "Each has a long description of its own. " * 20 + "That is all."


def size_of(tool, strict):
    return len(json.dumps(convert_to_openai_tool(tool, strict=strict or None), separators=(",", ":")))


def shown(**properties):
    return PortableSchema(fields(**properties)).shown["properties"]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("count", [150, 1200])
def test_no_tool_is_above_32_kb_and_every_argument_stays_usable(imported, server, strict, count):
    declared = [
        parameter(f"filter_{n}", schema=listed(NUMBER), description=f"{n}: {WORDY}") for n in range(count)
    ]
    reach = imported(one("get", "/x", *declared, description=WORDY * 50))
    tool = ReachToolkit(reach).get_tool("op", strict=strict)
    assert size_of(tool, strict) < 32_000 and f"filter_{count - 1}" in str(tool.args_schema)
    last = {f"filter_{count - 1}": [7]}
    is_shared = "more_arguments" in tool.args_schema["properties"]
    assert is_shared == (count == 1200)
    tool.invoke(
        {"filter_0": [1], **({"more_arguments": json.dumps(last) if strict else last} if is_shared else last)}
    )
    assert server.seen[0].query == {"filter_0": "1", f"filter_{count - 1}": "7"}


@pytest.mark.parametrize("strict", [False, True])
def test_deep_nesting_is_outlined_and_still_enforced(imported, sent, strict):
    levels = {
        f"L{n}": fields("id", id=NUMBER, **{f"f{k}": ref(f"L{n + 1}") for k in range(8)}) for n in range(6)
    }
    schemas = {**levels, "L6": {"enum": [f"value-{n}" for n in range(9000)]}}
    reach = imported(one("post", requestBody=body(ref("L0")), schemas=schemas))
    tool = ReachToolkit(reach).get_tool("op", strict=strict)
    assert size_of(tool, strict) < 20_000 and "Fields: id: integer, f0?: " in str(tool.args_schema)
    assert (
        "`f0.f0.f0.id` is missing"
        in reach.invoke("op", {"id": 0, "f0": {"id": 1, "f0": {"id": 2, "f0": {}}}}).text
    )


def test_an_ordinary_schema_is_shown_whole():
    city = {**TEXT, "description": "Where it goes", "maxLength": 40}
    line = shown(lines=listed(fields(to=fields("city", city=city))))["lines"]["items"]
    assert line["properties"]["to"] == fields(
        "city", city={**TEXT, "description": "Where it goes. maxLength: 40."}
    )


def test_repetition_is_said_once():
    states = {**TEXT, "enum": [f"state-number-{n}" for n in range(20)], "description": WORDY}
    found = shown(state=states, previous=states, site={**TEXT, "description": "Site"})
    assert found["state"] == states and found["site"] == TEXT
    assert found["previous"] == {**TEXT, "description": "See `state`. One of the values of `state`."}


def test_a_large_tool_spells_out_a_repeated_object_once():
    address = fields("city", **dict.fromkeys(["city", *(f"line_{n}" for n in range(14))], TEXT))
    assert shown(billing=address, shipping=address) == {
        "billing": address,
        "shipping": {"type": "object", "description": "Fields as in `billing`."},
    }


def test_labels_that_repeat_their_values_go_and_the_others_stay():
    told = "Kind\n* `in-use` - In Use\n* `lag` - Link aggregation"
    found = shown(
        a={**TEXT, "enum": ["in-use", "lag"], "description": told},
        b={"oneOf": [{"const": "r", "description": "Red"}, {"const": "g", "description": "Green"}]},
    )
    assert found["a"]["description"] == "Kind\nlag: Link aggregation"
    assert found["b"] == {**TEXT, "enum": ["r", "g"], "description": "r: Red\ng: Green"}
