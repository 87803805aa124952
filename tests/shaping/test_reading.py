import json

import pytest

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping.reading import read
from agent_reach_lc.shaping.tables import expand
from agent_reach_lc.shaping.tokens import estimate_tokens

SHOP = {
    "items": [{"id": n, "城市": "杭州", "paid": n > 0, "state": "open", "tags": []} for n in range(3)],
    "note": None,
}


def ask(data, max_tokens=4000, **arguments):
    reading = read(data, max_tokens=max_tokens, handle="r_5f0c9a1e77b2", **arguments)
    assert estimate_tokens(reading.text) <= max_tokens
    return reading


def follow(arguments, hint):
    """The arguments of the call that a hint describes."""
    if "call" in hint:
        return {key: hint[key] for key in ("query", "search", "offset") if key in hint}
    if "append_to_query" in hint:
        return {"query": arguments["query"] + hint["append_to_query"]}
    return arguments | hint.get("same_call_with", hint)


def rebuild(data, max_tokens, arguments):
    """What a reader learns from the texts alone, by following every hint."""
    reading = ask(data, max_tokens, **arguments)
    if not reading.cut:
        return reading.text if isinstance(reading.data, str) else expand(json.loads(reading.text))
    whole = None
    while True:
        page = json.loads(reading.text)
        part = expand(page["data"])
        if "open" in page:
            opened = follow(arguments, page["open"])
            inner = rebuild(data, max_tokens, opened)
            if opened["query"].endswith("to_string(@)"):
                return int(inner)
            if isinstance(part, list):
                part[-1] = inner
            else:
                key, _ = part.popitem()
                part |= dict([inner]) if opened["query"].endswith("]]") else {key: inner}
        whole = part if whole is None else whole | part if isinstance(part, dict) else whole + part
        assert reading.cut == ("next" in page or "open" in page)
        if "next" not in page:
            return whole
        arguments = follow(arguments, page["next"])
        reading = ask(data, max_tokens, **arguments)


def test_the_hints_reach_every_value(awkward):
    assert dumps(sorted_keys(rebuild(awkward, 1500, {}))) == dumps(sorted_keys(awkward))


def sorted_keys(value):
    return json.loads(json.dumps(value, sort_keys=True))


def test_the_hints_reach_every_value_on_the_smallest_budget(many_orders):
    data = {"orders": many_orders[:3], "a key " * 60: {"名 称": "杭州" * 200}}
    for _ in range(15):
        data = {"wrapped_once_more": [data]}
    assert rebuild(data, 100, {}) == data


def test_a_query_selects_filters_and_counts(many_orders):
    assert ask(many_orders, query="length([?id >= `14990`])") == (10, "10", False)
    assert ask(SHOP, query='items[0]."城市"').text == "杭州"


def test_named_fields_are_kept_at_the_cost_of_rows(many_orders):
    query = "[:60].{id: id, link: href, remarks: remarks}"
    reading = ask(many_orders, 1000, query=query)
    rows = expand(json.loads(reading.text)["data"])
    assert len(reading.data) == 60
    assert len(rows) > 3
    assert rows == reading.data[: len(rows)]
    assert rebuild(many_orders, 1000, {"query": query}) == reading.data


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("items[?城市 == '杭州']", "double quotes"),
        ("items[?id > 1]", "backticks"),
        ("$.items", "leading"),
        ("items[?state = 'open']", "=="),
        ("items[?id > `0` and paid]", "&&"),
        ("items.0", "brackets"),
        ("items[*].{id, state}", "id: id"),
        ("count(items)", "length"),
        ('items[?state == "open"]', "'open'"),
        ("items[?paid != true]", "`true`"),
        ("items[?state > `1`]", "mixes types"),
        ("data.items", "original data.*Keys: items, note"),
        ("items.rows[0]", "list of objects"),
        ("length(itemz)", "did you mean items"),
        ("sum(items)", "array-number"),
        ("items[", "Not valid"),
        ("items[::0]", "step"),
        ("a" * 3000, "characters"),
        ("(" * 900 + "a" + ")" * 900, "nested"),
    ],
)
def test_a_slip_gets_advice(query, advice):
    with pytest.raises(ValueError, match=advice) as raised:
        ask(SHOP, query=query)
    assert len(str(raised.value)) < 300


@pytest.mark.parametrize(
    "query",
    [
        "|".join(["[@,@]"] * 60),
        "|".join(["{a:@,b:@}"] * 60) + "|@==@",
        "|".join(["[@,@][]"] * 60),
        "|".join(["to_string([@])"] * 60),
        "to_string(@)|" + "|".join(["join(@,[@,@,@])"] * 60),
        "items|" + "|".join(["map(&[@,@],@)"] * 60),
        "`[1]`|" + "[@,@][]|" * 13 + "[*].abs(@)|" * 150 + "@",
    ],
)
def test_a_query_that_explodes_is_stopped(query):
    with pytest.raises(ValueError, match="too much"):
        ask(SHOP, query=query)


@pytest.mark.parametrize("query", ["items[*].stat", "items[?state == 'shut']", "items[9]"])
def test_no_match_lists_the_keys(query):
    reply = json.loads(ask(SHOP, query=query).text)
    assert reply["note"].startswith("Nothing matched")
    assert reply["keys"] == list(SHOP["items"][0])


def test_a_huge_value_is_previewed_beside_its_small_neighbours(many_orders):
    data = {"total": 5000, "orders": many_orders}
    page = json.loads(ask(data).text)
    assert page["data"]["total"] == 5000
    assert len(page["data"]["orders"]["rows"]) > 60
    tip = json.loads(ask(data, query=page["open"]["query"]).text)["tip"]
    assert ask(data, query=tip.partition(": ")[2]).data[7] == {
        "id": 10007,
        "status": many_orders[7]["status"],
    }


def test_a_match_under_a_huge_key_does_not_block_the_next():
    page = json.loads(ask({"key " * 500: "pear", "b": "pear"}, 100, search="pear").text)
    assert page["matches"] == 2


def test_a_real_null_or_empty_value_is_no_miss():
    assert [ask(SHOP, query=query).text for query in ("note", "items[0].tags", "''")] == ["null", "[]", '""']


def test_a_misspelt_key_among_good_ones_is_pointed_out():
    assert "did you mean state" in ask(SHOP, query="items[*].[id, stat]").text


@pytest.mark.parametrize("offset", [-1, 3])
def test_an_offset_out_of_range_is_refused(offset):
    with pytest.raises(ValueError, match="offset"):
        ask(SHOP, query="items", offset=offset)


@pytest.mark.parametrize("max_tokens", [100, 600])
def test_a_search_of_text_pages_through_every_passage(max_tokens):
    text = "".join(f"İ {'filler ' * 60}Clause (a.{n}) " for n in range(40))
    arguments, seen = {"search": "CLAUSE (A."}, 0
    while arguments:
        page = json.loads(ask(text, max_tokens, **arguments).text)
        for passage in expand(page["data"]):
            assert text.startswith(passage["text"], passage["offset"])
            seen += passage["text"].count("Clause (a.")
        arguments = "next" in page and follow(arguments, page["next"])
    assert seen == 40


def test_a_search_of_json_gives_paths_that_can_be_queried(many_orders):
    data = {"orders": many_orders[:300], **SHOP}
    etag = many_orders[250]["etag"]
    assert ask(data, search=etag.upper()).data == [
        {"path": "orders[250].etag", "value": etag, "in": {"id": 10250}}
    ]
    assert ask(data, search="杭州").data[1] == {"path": "items[1]", "value": SHOP["items"][1]}
    (match,) = ask(data, query="orders[?id > `10100`]", search=etag).data
    assert ask(data, query=match["path"]).data == etag
    assert "Nothing matched" in ask(data, search="zebra").text
