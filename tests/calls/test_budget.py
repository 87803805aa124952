"""Token budgets, handles, pages and summaries, through `Reach`."""

import json

import pytest
from rs_bpe.bpe import openai

from agent_reach_lc.store.sqlite.tables import SqliteResults
from tests.support.entries import codes, entry, post
from tests.support.server import status

real_tokens = openai.o200k_base().count
ROWS = [
    {"id": n, "title": f"任务 {n * 7919}", "state": ("open", "done")[n % 2], "ssn": n} for n in range(5000)
]
ARTICLE = " ".join(f"Sentence number {n} of the report." for n in range(3000))


def test_a_long_result_fits_and_the_rest_can_be_read(make, server):
    reach = make(entry(server.on("/", ROWS), return_schema={"strip_fields": ["ssn"]}))
    response = reach.invoke("t")
    assert response.status == "success" and len(response.data) == 5000 and real_tokens(response.text) <= 4000
    assert "of 5000" in json.dumps(json.loads(response.text)["left_out"]) and response.handle in response.text
    assert response.tokens_saved > 50_000
    assert reach.read(response.handle, "length([?state=='done'])").text == "2500"
    assert reach.read(response.handle, "[4999]").data == {
        "id": 4999,
        "title": "任务 39587081",
        "state": "done",
    }
    everything = reach.read(response.handle, "@")
    assert everything.handle == response.handle and real_tokens(everything.text) <= 4000
    assert reach.read(response.handle, "[?id == 3]").error.code == "bad_query"


def test_a_handle_holds_the_result_and_not_the_reply_that_it_came_from(make, server, monkeypatch):
    def without_ssn(reply):
        del reply[4999]["ssn"]
        return reply

    monkeypatch.setenv("TOKEN", "s3cret-token")
    url = server.on("/", [*ROWS, {"echo": "s3cret-token"}])
    reach = make(
        entry(url, "plain"),
        entry(url, "edited", adapters={"response": without_ssn}),
        entry(url, "secret", auth_ref="secret:token"),
    )
    last = {name: reach.read(reach.invoke(name).handle, "[4999:]").data for name in reach.tools}
    assert last["plain"] == [ROWS[4999], {"echo": "s3cret-token"}]
    assert "ssn" not in last["edited"][0] and "s3cret" not in str(last["secret"])


def test_a_handle_is_its_owners_and_expires(make, server, advance, store):
    handle = make(entry(server.on("/", ROWS)), store=store).invoke("t", principal="ann").handle
    reach = make(store=store)
    assert [reach.read(handle, "[0].id", principal=who).ok for who in ("ann", "bo", None)] == [
        True,
        False,
        False,
    ]
    advance(3601)
    assert "expired" in reach.read(handle, "[0].id", principal="ann").text


def test_handles_are_bounded_in_size(make, monkeypatch):
    monkeypatch.setattr(SqliteResults, "memory_bytes", 400_000)
    reach = make(entry(lambda times=1: ARTICLE * times))
    handles = [reach.invoke("t").handle for _ in range(8)]
    assert [reach.read(handles[n]).ok for n in (0, -1)] == [False, True]
    too_big = reach.invoke("t", {"times": 6})
    assert (too_big.status, too_big.handle, codes(too_big)) == ("partial", None, ["not_kept"])


def test_long_text_can_be_searched_and_paged(make):
    reach = make(entry(lambda: ARTICLE))
    handle = reach.invoke("t").handle
    [match] = reach.read(handle, search="NUMBER 2718 ").data
    assert "number 2718 of" in reach.read(handle, offset=match["offset"] - 200).text


def test_the_budget_comes_from_defaults_and_holds_by_the_users_counter_for_errors_too(make, server):
    url = server.on("/", ROWS, status(400, "原因" * 500))
    reach = make(entry(url), registry={"defaults": {"max_tokens": 300}}, token_counter=len)
    assert all(100 < len(reach.invoke("t").text) <= 300 for _ in range(2))


def test_the_intent_guides_the_cut(make, server):
    reach = make(
        entry(server.on("/", [*ROWS, {"id": 5000, "title": "Broken zeppelin", "state": "open", "ssn": 0}]))
    )
    assert "zeppelin" not in reach.invoke("t").text
    with reach.context(intent="what about the zeppelin?"):
        assert "zeppelin" in reach.invoke("t").text


def test_the_repeat_of_a_write_can_be_read_too(make, server):
    reach = make(post(server.on("/", ROWS)))
    repeat = [reach.invoke("t", idempotency_key="k") for _ in range(2)][1]
    assert "Nothing was sent" in repeat.text and reach.read(repeat.handle, "length(@)").data == 5000


@pytest.mark.parametrize(
    ("reply", "has_more"),
    [
        (status(200, [{"id": 1}], link='</?page=9>; rel="last", </?page=2>; rel="next"'), True),
        ({"rows": [{"id": 1}], "has_more": True}, True),
        ({"rows": [{"id": 1}], "meta": {"next_cursor": "abc"}}, True),
        ({"rows": [{"id": 1}], "total_count": 40}, True),
        (status(200, [{"id": 1}], link='</?page=1>; rel="prev"'), False),
        ({"rows": [{"id": 1}], "total_count": 40, "next_cursor": None}, False),
        ({"rows": [{"id": 1}], "next": "Main Street", "total": 99}, False),
    ],
)
def test_one_page_does_not_pass_for_the_whole(make, server, reply, has_more):
    response = make(entry(server.on("/", reply), return_schema={"keep_fields": ["id", "rows.id"]})).invoke(
        "t"
    )
    assert ("not the total" in response.text) == has_more


def test_a_count_over_a_stored_page_says_so(make, server):
    reach = make(entry(server.on("/", {"rows": ROWS, "has_more": True})))
    counted = json.loads(reach.read(reach.invoke("t").handle, "length(rows)").text)
    assert counted["result"] == 5000 and "not the total" in counted["note"]


def paged(seen):
    page = int(seen.query.get("page") or seen.query.get("after") or 1)
    more = page < 3
    body = {
        "data": {"rows": [page * 10, page * 10 + 1] if page <= 3 else []},
        "next": page + 1 if more else None,
    }
    return status(200, body, **({"link": f'</?page={page + 1}>; rel="next"'} if more else {}))


@pytest.mark.parametrize(
    "plan", [{"by": "link"}, {"by": "cursor", "next": "next", "param": "after"}, {"by": "page"}]
)
def test_pages_are_merged_up_to_the_limit(make, server, plan):
    url, plan = server.on("/", status(503), paged), {**plan, "items": "data.rows"}
    reach = make(
        entry(url, paginate=plan, auth_ref="secret:k"),
        entry(url, "two", paginate={**plan, "max_pages": 2}),
        secrets={"k": "key"},
    )
    whole = reach.invoke("t")
    assert (whole.status, whole.data, whole.warnings) == (
        "success",
        {"data": {"rows": [10, 11, 20, 21, 30, 31]}, "next": None},
        [],
    )
    assert all(sent.headers["authorization"] == "Bearer key" for sent in server.seen)
    part = reach.invoke("two")
    assert (part.status, part.data["data"]["rows"], codes(part)) == (
        "partial",
        [10, 11, 20, 21],
        ["more_pages"],
    )


@pytest.mark.parametrize("trouble", ["other origin", "fault", "loop"])
def test_a_page_that_cannot_be_had_leaves_a_partial_result(make, server, other_server, trouble):
    link = {"other origin": other_server.url, "fault": server.on("/bad", status(500)), "loop": "/"}[trouble]
    response = make(
        entry(server.on("/", status(200, [1], link=f"<{link}>; rel=next")), paginate="link")
    ).invoke("t")
    assert (response.status, response.data, other_server.seen) == ("partial", [1], [])


@pytest.mark.parametrize("result", [ARTICLE, {"id": 1, "body": ARTICLE}], ids=["text", "field"])
def test_a_summary_is_marked_and_the_original_stays(make, scripted, result):
    model = scripted("It counts sentences.")
    reach = make(entry(lambda: result), entry(lambda: "short", "short"), summarizer=model.chat())
    assert reach.invoke("short").text == "short" and not model.requests
    response = reach.invoke("t")
    assert "It counts sentences." in response.text and "summary of the first 96000 of" in response.text
    assert response.data == result and reach.read(response.handle, search="number 2999").data


def test_a_failed_summary_falls_back_to_the_cut(make):
    response = make(entry(lambda: ARTICLE), summarizer=lambda prompt: 1 / 0).invoke("t")
    assert "Sentence number 1 " in response.text and response.handle and not response.warnings
