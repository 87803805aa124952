import copy
import pickle
import re
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import Reach, ReachResponse, ReachToolkit, ToolError
from agent_reach_lc.display.markup import tag
from agent_reach_lc.replay.report import CaseResult, Change, Report
from tests.support.entries import entry
from tests.support.gateway import Gateway

MARKUP = "<img src=x>\"'&</style></pre>"
PERSON = {"name": "Ann", "ssn": "078-05", "salary": 91234, "pets": [{"kind": "cat", "chip": "C-77"}] * 3}


def returning(value, tool_id="t", **keys):
    return entry(lambda: value, tool_id, read_only=True, **keys)


def test_a_registry_lists_tools_policies_and_agents(make, view):
    reach = make(
        entry("GET http://127.0.0.1:1/a", "a", cache={"ttl_s": 1}, parameters={"city": "string"}),
        entry("POST http://127.0.0.1:1/b", "b", requires_approval=True),
        registry={"agents": {"clerk": {"capability": "Files things.", "tools": ["a"]}}},
    )
    shown = view(reach)
    assert shown.texts("badge") == ["read", "cached", "write", "needs approval"]
    for text in ("2 tools · 1 read, 1 write · 1 agent", "city string", "Files things."):
        assert text in shown.text
    assert view(ReachToolkit(reach)).html == shown.html
    assert "no tools yet" in view(ReachToolkit()).text


def test_no_secret_is_shown(make, server, view):
    endpoint = {"url": f"{server.url}/x?api_key=in-the-query", "headers": {"X-Api-Key": "in-the-header"}}
    reach = make(entry(endpoint, auth_ref="secret:key"), secrets={"key": "in-the-vault"})
    response = reach.invoke("t")
    for thing in (reach, response, reach.traces.get(response.trace_id)):
        assert "in-the-" not in view(thing).html


def test_a_response_names_removed_fields_but_not_their_values_nor_stripped_ones(make, view):
    shaping = {"keep_fields": ["name", "pets.kind"], "strip_fields": ["ssn"]}
    shown = view(response := make(returning(PERSON, return_schema=shaping)).invoke("t"))
    assert shown.texts("gone") == ['"chip"', '"salary"']
    assert shown.texts("block")[-1] == response.text
    assert "… 2 more items" in shown.text
    assert not re.search("ssn|078-05|91234|C-77", shown.html)


def test_removed_names_are_no_part_of_a_response_as_data(make):
    response = make(returning(PERSON, return_schema={"keep_fields": ["name"]})).invoke("t")
    assert "salary" not in f"{asdict(response)} {response!r}"
    assert pickle.loads(pickle.dumps(response)) == copy.deepcopy(response) == response


def test_a_fallback_does_not_bring_back_what_the_first_tool_strips(make, view):
    def down():
        raise ConnectionError

    first = entry(down, read_only=True, return_schema={"strip_fields": ["ssn"]}, fallback={"tool": "other"})
    reach = make(first, returning(PERSON, "other", return_schema={"keep_fields": ["name"]}))
    shown = view(reach.invoke("t"))
    assert shown.texts("badge") == ["success", "fallback"]
    assert "ssn" not in shown.html


def test_a_ranking_is_a_list_with_its_intent_and_scores(make, view):
    reach = make(
        returning(1, "rain", description="Forecast the rain."), returning(1, "pay", description="Pay.")
    )
    ranking = reach.discover("rain forecast")
    assert ranking == list(ranking) == pickle.loads(pickle.dumps(ranking))
    for text in ("“rain forecast”", "Forecast the rain.", f"{ranking[0].score:.2f}"):
        assert text in view(ranking).text
    assert "No tool fits" in view(reach.discover("zebra")).text


def test_the_stats_split_each_bar_by_outcome(make, view):
    def check(n: int):
        if n == 0:
            raise ToolError("No.")
        return n

    reach = make(entry(check, read_only=True))
    assert "No calls" in view(reach.traces.stats()).text
    for n in range(4):
        reach.invoke("t", {"n": n})
    shown = view(reach.traces.stats())
    assert "75%" in shown.text
    assert shown.all("bar", "good")[0]["style"].endswith("width:75.00%")
    assert shown.all("bar", "warn")[0]["style"].endswith("width:25.00%")
    assert view(reach.traces.list()).texts("badge") == ["success"] * 3 + ["failed"]


def test_a_client_shows_what_a_registry_does(make, view):
    with Gateway(make(returning(PERSON, "people", description="List people."))) as gateway:
        client = gateway.client()
        response = client.invoke("people")
        assert "List people." in view(client).text
        assert "Ann" in view(response).text
        assert "List people." in view(client.discover("list people")).text
        assert "people" in view(client.traces.stats()).text
        assert "people" in view(client.traces.get(response.trace_id)).text
        assert view(gateway.client("a-wrong-token")).all("notice", "bad")


def test_everyones_text_stays_text(make, view):
    def echo(text: str):
        return {MARKUP: text, f"{MARKUP}2": 1}

    shaping = {"keep_fields": [MARKUP]}
    reach = make(
        entry(echo, description=MARKUP, domain=MARKUP, read_only=True, return_schema=shaping),
        registry={
            "agents": {"a": {"capability": MARKUP}},
            "tasks": {"one": {"agent": "a", "description": MARKUP}},
        },
    )
    response = reach.invoke("t", {"text": MARKUP}, principal=MARKUP)
    reach.invoke(MARKUP)
    report = Report(MARKUP, [CaseResult(MARKUP, MARKUP, [Change("answer", MARKUP, MARKUP, MARKUP)])])
    trace, ranking = reach.traces.get(response.trace_id), reach.discover(MARKUP, threshold=0)
    for thing in (reach, response, ranking, reach.crew, trace, reach.traces.list(), report):
        assert "<img src=x>" in view(thing).text


@given(st.text(st.characters(exclude_categories=())))
def test_no_text_adds_markup_or_control_characters(text):
    source = tag("span", "", text, title=text).source
    assert (source.count("<"), source.count(">")) == (2, 2)
    assert source[: source.index(">")].count('"') == 2
    assert not re.search("[\0\x1b\u202e\ud800-\udfff]", source)


def test_any_result_can_be_shown(view):
    values = st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    )

    @given(values)
    def check(data):
        assert view(ReachResponse(data=data, text="seen", handle="r1")).texts("block")[-1] == "seen"

    check()


def test_ten_thousand_tools_make_a_small_view(view):
    tools = [
        entry("GET http://127.0.0.1:1/x", f"t{n}", domain=f"d{n % 50}", description="Word. " * 500)
        for n in range(10_000)
    ]
    shown = view(Reach.from_registry({"tools": tools}))
    assert len(shown.html) < 250_000
    assert "9,900 more tools" in shown.text and "30 more domains" in shown.text


@pytest.mark.parametrize(
    "build",
    [
        lambda: [{"id": n, "text": "x" * 1000} for n in range(20_000)],
        lambda: {f"key{n}": {f"k{m}": "x" * 1000 for m in range(100)} for n in range(200)},
        lambda: "x" * 20_000_000,
    ],
    ids=["list", "object", "text"],
)
def test_a_result_of_20_mb_makes_a_small_view(make, view, build):
    shown = view(make(returning(build())).invoke("t"))
    assert len(shown.html) < 100_000
    assert "Before" in shown.text
