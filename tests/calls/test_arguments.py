import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.arguments import ArgumentChecker
from tests.support.entries import entry

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "limit": {"type": "integer", "minimum": 1},
        "note": {"type": ["string", "null"]},
        "flag": {"type": "boolean"},
        "box": {"$ref": "#/$defs/box"},
        "boxes": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/box"}}, {"type": "null"}]},
        "day": {"type": "string", "format": "date"},
        "unit": {"enum": ["c", "f"]},
        "either": {"type": ["string", "integer"]},
    },
    "required": ["city"],
    "$defs": {"box": {"type": "object", "properties": {"w": {"type": "number"}, "tag": {"type": "string"}}}},
}


@pytest.fixture
def echo(make):
    def with_entry(schema=SCHEMA, **keys):
        reach = make(entry(lambda **arguments: arguments, parameters=schema, **keys))
        return lambda arguments: reach.invoke("t", arguments)

    return with_entry


@pytest.mark.parametrize(
    ("given_", "sent"),
    [
        ({"limit": None, "note": None}, {"note": None}),
        ({"limit": "3", "flag": "False", "either": "3"}, {"limit": 3, "flag": False, "either": "3"}),
        ({"limit": 3.0}, {"limit": 3}),
        (
            {"box": '{"w": "2", "tag": "007"}', "note": '{"a": 1}'},
            {"box": {"w": 2, "tag": "007"}, "note": '{"a": 1}'},
        ),
        ({"boxes": [{"w": None}, '{"w": 1.5}']}, {"boxes": [{}, {"w": 1.5}]}),
    ],
)
def test_slips_with_one_meaning_are_repaired(echo, given_, sent):
    assert jsontext.dumps(echo()({"city": "x", **given_}).data) == jsontext.dumps({"city": "x", **sent})


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, ["`city` is missing", "ask the user", "do not guess"]),
        ({"city": None}, ["`city` is missing", "ask the user"]),
        ({"city": "x", "day": "2025-03"}, ["`day`", "YYYY-MM-DD"]),
        ({"city": "x", "limt": 1}, ["`limt`", "'limit'"]),
        ({"city": "x", "limit": "007", "unit": "k"}, ["`limit` must be of type integer", '["c","f"]']),
        ({"city": "x", "limit": 0}, ["`limit`", "minimum of 1"]),
        ({"city": "x", "boxes": [{"w": "wide"}]}, ["`boxes[0].w` must be of type number"]),
        ({"city": "x", "limit": float("nan")}, ["not a JSON number"]),
        ({"city": "x", "limit": "x" * 100_000}, ["`limit`"]),
        ({"city": "x" * 9_000_000}, ["8 MB"]),
        ({"city": "x", "box": "[" * 100 + "]" * 100}, ["`box`"]),
        ([1], ["JSON object"]),
    ],
)
def test_a_refusal_is_short_and_says_what_to_correct(echo, arguments, said):
    response = echo()(arguments)
    assert (response.status, response.error.code) == ("failed", "invalid_arguments")
    assert all(words in response.text for words in said), response.text
    assert len(response.text) < 400


def test_arguments_that_contain_themselves_are_refused(echo):
    loop = {"city": "x"}
    loop["box"] = loop
    assert "levels deep" in echo()(loop).text


def test_defaults_aliases_and_the_callers_own_dict(echo):
    nested = {"type": "object", "properties": {"size": {"default": 10}}}
    schema = {"no": "string", "unit": {"type": "string", "default": "c"}, "page": nested}
    call, given_ = echo(schema, aliases={"单号": "no"}), {"单号": "7", "page": {}, "unit": None}
    assert call(given_).data == {"no": "7", "unit": "c", "page": {"size": 10}}
    assert given_ == {"单号": "7", "page": {}, "unit": None}
    assert "they differ" in call({"单号": "7", "no": "8"}).text
    assert echo(schema, apply_defaults=False)({"no": "7"}).data == {"no": "7"}


def test_a_root_any_of_is_enforced(echo):
    options = [{"properties": {name: {"type": "integer"}}, "required": [name]} for name in ("id", "code")]
    call = echo({"anyOf": options})
    assert call({"code": "4"}).data == {"code": 4}
    assert "`id` is missing; or `code` is missing" in call({}).text


BOXES = st.fixed_dictionaries({}, optional={"w": st.integers(), "tag": st.text()})
VALID = st.fixed_dictionaries(
    {"city": st.text() | st.sampled_from(["3", "null", "{}"])},
    optional={
        "limit": st.integers(1),
        "flag": st.booleans(),
        "box": BOXES,
        "boxes": st.none() | st.lists(BOXES),
    },
)


@given(VALID)
def test_a_valid_value_is_unchanged_and_its_text_form_is_mended(arguments):
    checker = ArgumentChecker(SCHEMA)
    wrapped = {name: value if name == "city" else jsontext.dumps(value) for name, value in arguments.items()}
    assert checker.check(arguments, None)[1] == checker.check(wrapped, None)[1] == arguments
