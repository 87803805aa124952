import json

import jmespath
import pytest

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping.budget import fit
from agent_reach_lc.shaping.tables import expand
from agent_reach_lc.shaping.tokens import estimate_tokens

HANDLE = "r_5f0c9a1e77b2"


def cut(data, max_tokens=4000, **options):
    fitted = fit(data, max_tokens=max_tokens, handle=HANDLE, **options)
    assert fitted.cut
    reply = json.loads(fitted.text)
    return reply, expand(reply["data"])


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("plain 杭州", "plain 杭州"),
        (
            {"city": "杭州", "n": 2**60, "no": False, "none": []},
            f'{{"city":"杭州","n":{2**60},"no":false,"none":[]}}',
        ),
        ([{"identifier": n} for n in range(9)], dumps([{"identifier": n} for n in range(9)])),
        (None, "null"),
    ],
)
def test_a_small_result_is_ordinary(data, text):
    assert fit(data, max_tokens=4000, handle=HANDLE) == (text, False)


def test_a_header_comes_first():
    assert fit("x", max_tokens=100, handle=HANDLE, header={"status": "partial"}).text == (
        '{"status":"partial","data":"x"}'
    )


def test_a_larger_result_is_compacted_without_loss(many_orders):
    text, is_cut = fit(many_orders[:10], max_tokens=4000, handle=HANDLE)
    assert not is_cut
    assert len(text) < len(dumps(many_orders[:10]))
    assert expand(json.loads(text)) == many_orders[:10]


@pytest.mark.parametrize("max_tokens", [100, 300, 2000])
def test_any_shape_fits_and_says_how_to_read_on(awkward, max_tokens, real_count):
    before = dumps(awkward)
    text, is_cut = fit(awkward, max_tokens=max_tokens, handle=HANDLE, intent="refund for order 10007")
    assert real_count(text) <= estimate_tokens(text) <= max_tokens
    assert dumps(awkward) == before
    reply = json.loads(text)
    if not is_cut:
        assert expand(reply) == awkward
        return
    assert reply["left_out"]
    assert (reply["read_more"]["call"], reply["read_more"]["handle"]) == ("read_result", HANDLE)
    assert jmespath.search(reply["read_more"]["query"], awkward) not in (None, [])


@pytest.mark.parametrize("counter", [len, lambda text: len(text) // 6])
def test_another_counter_is_obeyed_and_seldom_called(awkward, counter):
    calls = []
    text, _ = fit(awkward, max_tokens=600, handle=HANDLE, count=lambda text: calls.append(1) or counter(text))
    assert counter(text) <= 600
    assert len(calls) <= 8


def test_a_misleading_sample_still_fills_the_budget():
    entries = {f"k{n}": "杭州天气" * 30 if n % 17 else n for n in range(130)}
    reply, _ = cut(entries, 1500)
    assert estimate_tokens(dumps(reply)) > 1000


def test_many_rows_show_what_identifies_them(many_orders):
    reply, shown = cut({"orders": many_orders, "next_cursor": "c2"})
    rows = shown["orders"]
    assert len(rows) > 60
    assert shown["next_cursor"] == "c2"
    assert [(row["id"], row["status"], row["total"]) for row in rows] == [
        (row["id"], row["status"], row["total"]) for row in many_orders[: len(rows)]
    ]
    assert reply["left_out"]["rows"]["orders"] == f"{len(rows)} of 5000 shown"
    assert {"href", "etag"} <= set(reply["left_out"]["fields"]["orders[*]"].split(", "))
    assert reply["read_more"]["query"].startswith(f"orders[{len(rows)}:")
    assert estimate_tokens(dumps(reply)) > 3600


def test_one_long_body_does_not_crowd_out_the_other_rows():
    rows = [{"id": n, "body": "word " * (6500 if n == 0 else 12) + str(n)} for n in range(30)]
    reply, shown = cut(rows)
    assert shown[1:] == rows[1:]
    assert reply["left_out"] == {"shortened": ["[*].body"]}
    assert reply["read_more"]["query"] == "[0].body"
    kept = reply["read_more"]["offset"]
    assert shown[0]["body"] == f"{rows[0]['body'][:kept]}…[+{len(rows[0]['body']) - kept} chars]"


def test_long_lists_of_codes_give_way_to_their_rows():
    rows = [{"regions": [f"R{n + m}" for m in range(184)], "name": f"Film {n}"} for n in range(20)]
    _, shown = cut(rows, 1000)
    assert [row["name"] for row in shown] == [row["name"] for row in rows]
    assert shown[0]["regions"][-1] == f"…[+{185 - len(shown[0]['regions'])} items]"


def test_a_series_keeps_its_unit():
    series = {
        f"probe{n}": {"scale": "kPa", "points": [{"t": t, "v": t * n} for t in range(300)]} for n in range(9)
    }
    _, shown = cut(series, 1500)
    assert [probe["scale"] for probe in shown.values()] == ["kPa"] * 9


def test_a_very_wide_record_shows_its_telling_fields():
    row = {f"custom_{n}": None if n % 4 else n / 7 for n in range(300)} | {"summary": "Printer on fire"}
    assert cut(row, 300)[1]["summary"] == "Printer on fire"
    tenth = cut([row | {"id": n} for n in range(400)], 500)[1][9]
    assert (tenth["id"], tenth["summary"]) == (9, "Printer on fire")


def test_lists_that_are_read_side_by_side_keep_their_axis():
    hourly = {"hour": [f"h{n}" for n in range(900)], "wind": list(range(900)), "rain": [0.5] * 900}
    _, shown = cut(hourly, 1000, intent="rain")
    assert min(len(shown["hour"]), len(shown["rain"])) > 2 * len(shown["wind"])


def test_rows_that_are_lists_stay_whole():
    rows = [[n, "north", *range(15)] for n in range(900)]
    assert cut(rows, 1000)[1][:10] == rows[:10]


@pytest.mark.parametrize("intent", ["What are the remarks?", '{"fields": "remarks"}'])
def test_intent_favours_a_field(many_orders, intent):
    assert "remarks" not in cut(many_orders)[1][0]
    assert "remarks" in cut(many_orders, intent=intent)[1][0]


def test_chinese_intent_favours_english_and_chinese_keys():
    rows = [
        {"id": n, **{f"c{m}": n * m + 1000 for m in range(40)}, "weight": n, "保质期限": n}
        for n in range(500)
    ]
    assert not {"weight", "保质期限"} & cut(rows, 1000)[1][0].keys()
    assert {"weight", "保质期限"} <= cut(rows, 1000, intent="这些货的重量和保质期是多少")[1][0].keys()


@pytest.mark.parametrize("intent", ["Where is order 14321?", "订单14321在哪里"])
def test_intent_favours_a_row_and_gives_its_index(many_orders, intent):
    reply, shown = cut(many_orders, intent=intent)
    assert shown[-1]["id"] == 14321
    assert reply["left_out"]["rows"]["@"].endswith("[4321]")


def test_intent_finds_a_key_in_a_large_map():
    rates = {f"coin{n}": n / 7 for n in range(9000)} | {"zloty": 4.3}
    assert cut(rates, 300, intent="rate for the zloty")[1]["zloty"] == 4.3


@pytest.mark.parametrize("note", ["Stale.", "The upstream is slow. " * 200])
def test_a_header_counts_toward_the_budget(many_orders, note):
    reply, _ = cut(many_orders, 100, header={"status": "partial", "notes": [note]})
    assert next(iter(reply.items())) == ("status", "partial")
    assert reply["read_more"]["handle"] == HANDLE
    assert estimate_tokens(dumps(reply)) <= 100


@pytest.mark.parametrize("max_tokens", [0, 5, 40])
def test_even_an_absurd_budget_is_kept(many_orders, max_tokens):
    assert estimate_tokens(fit(many_orders, max_tokens=max_tokens, handle=HANDLE).text) <= max_tokens


@pytest.mark.parametrize(
    ("key", "wrap"),
    [
        ("name", lambda text: {"common": text, "official": f"Port of {text}"}),
        ("title", lambda text: {"@type": "text", "#text": text}),
    ],
)
def test_a_name_that_is_an_object_still_names_its_row(key, wrap):
    rows = [
        {
            key: wrap(f"Harbour {n}"),
            **{f"pier{m}_status": n * m + 1000 for m in range(80)},
            **{f"berth{m}": {"metres": n + m} for m in range(12)},
        }
        for n in range(300)
    ]
    _, shown = cut(rows, 1000)
    assert "Harbour 3" in shown[3][key].values()
