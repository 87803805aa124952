"""What a call leaves in a trace, and what it must not."""

import asyncio
import json
import logging
import os
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import CallContext, Tracing
from agent_reach_lc.tracing import recorder as recording
from agent_reach_lc.tracing.ids import caller_from, headers_for
from agent_reach_lc.tracing.scrubbing import MAX_CONTENT, Hider, as_json, clipped
from tests.support.entries import entry, post
from tests.support.server import DROP, HANG, status

SECRET = "s3cr3t-VALUE-0123456789"


def shape(trace):
    return [(depth, span.kind, span.name) for depth, span in trace.walk()]


def stored(reach, tmp_path):
    """Every byte of the store's trace files."""
    reach.close()
    return b"".join(file.read_bytes() for file in tmp_path.glob("reach.db-traces*")).decode(errors="replace")


def test_a_call_records_its_target_attempts_and_credential(make, server):
    server.on("/token", {"access_token": SECRET, "expires_in": 600})
    server.on("/p/7", status(503), {"state": "out", "debug": "x" * 900})
    oauth = {
        "type": "oauth2",
        "token_url": f"{server.url}/token",
        "client_id": "me",
        "client_secret": "pw-0123456789",
    }
    tool = entry(
        f"{server.url}/p/{{n}}",
        parameters={"n": "string"},
        auth_ref="hr",
        return_schema={"keep_fields": "state"},
    )
    reach = make(tool, registry={"credentials": {"hr": {**oauth, "scope": ["read"]}}})
    response = reach.invoke("t", {"n": "7"}, principal="ann")
    trace = reach.traces.get(response.trace_id)
    assert shape(trace) == [(0, "call", "t"), (1, "attempt", "1"), (1, "attempt", "2")]
    call, first, second = trace.find()
    assert call.facts == {
        "target": f"GET {server.url}/p/{{n}}",
        "credential": "hr",
        "scope": ["read"],
        "upstream_status": 200,
        "retries": 1,
        "tokens_saved": response.tokens_saved,
    }
    assert call.content == {"input": {"n": "7"}, "output": '{"state":"out"}', "url": f"{server.url}/p/7"}
    assert (first.status, first.facts) == ("failed", {"error": "unavailable", "upstream_status": 503})
    assert call.started <= first.started < second.started and call.principal == "ann"
    assert "as hr +read" in str(trace) and "failed (unavailable)" in str(trace)


def test_ids_go_upstream_and_are_the_same_on_each_attempt(make, server):
    reach = make(entry(server.on("/", status(503), {"a": 1})))
    with reach.traces.run("job") as run:
        reach.invoke("t")
    (call,) = reach.traces.get(run.trace_id).find("call")
    for seen in server.seen:
        assert seen.headers["traceparent"] == f"00-{run.trace_id}-{call.span_id}-01"
        assert (seen.headers["x-request-id"], seen.headers["x-parent-request-id"]) == (
            call.span_id,
            run.span_id,
        )
    assert len(server.seen) == 2


@given(st.text(min_size=1))
def test_any_trace_id_makes_a_valid_traceparent_that_leads_back(trace_id):
    place = caller_from(headers_for(trace_id, "00f067aa0ba902b7"), trace_id=trace_id)
    assert (place.trace_id, place.span_id) == (trace_id, "00f067aa0ba902b7")


@pytest.mark.parametrize(
    "header", ["", "junk", f"00-{'0' * 32}-{'1' * 16}-01", f"ff-{'1' * 32}-{'1' * 16}-01"]
)
def test_a_malformed_traceparent_is_ignored(header):
    assert caller_from({"traceparent": header}).trace_id is None


def test_fallbacks_nested_calls_and_threads_share_one_trace(make, server):
    def outer(context: CallContext) -> str:
        with ThreadPoolExecutor() as pool:  # It copies no context.
            pool.submit(reach.invoke, "mirror", trace_id=context.trace_id).result()
        return reach.invoke("down", {"q": 1}).text

    reach = make(
        entry(outer, "outer", read_only=True),
        entry(
            server.on("/down", status(501)),
            "down",
            fallback={"tool": "mirror"},
            return_schema={"strip_fields": "a"},
        ),
        entry(server.on("/mirror", {"a": 1}), "mirror"),
    )
    trace = reach.traces.get(reach.invoke("outer", trace_id="order 17\n").trace_id)
    calls = [(depth, name) for depth, kind, name in shape(trace) if kind == "call"]
    assert calls == [(0, "outer"), (1, "down"), (2, "mirror"), (0, "mirror")]
    stand_in = reach.traces.last().find("call", "mirror")[0]
    assert (stand_in.facts["fallback_for"], stand_in.content["input"], stand_in.content["output"]) == (
        "down",
        {"q": 1},
        "",
    )
    assert [summary.trace_id for summary in reach.traces.list()] == ["order 17\n"]


async def test_concurrent_runs_stay_apart_and_a_cancelled_write_is_unknown(make, server):
    reach = make(entry(server.on("/", {"a": 1})), post(server.on("/slow", HANG), "slow"))

    async def run(n):
        with reach.traces.run("job") as opened:
            await asyncio.gather(reach.ainvoke("t", {"n": n}), reach.ainvoke("t", {"n": n}))
        return opened.trace_id

    for n, trace_id in enumerate(await asyncio.gather(*map(run, range(8)))):
        assert [call.content["input"] for call in (await reach.traces.aget(trace_id)).find("call")] == [
            {"n": n}
        ] * 2
    sending = asyncio.create_task(reach.ainvoke("slow", trace_id="cut"))
    while not server.to("/slow"):
        await asyncio.sleep(0.005)
    sending.cancel()
    await asyncio.gather(sending, return_exceptions=True)
    assert (await reach.traces.aget("cut")).summary.status == "unknown"


@pytest.mark.parametrize("replay", [False, True])
def test_no_secret_is_stored(make, server, store, tmp_path, replay):
    unused, personal = "unused-SECRET-987654", "anns-OWN-token-24680"
    server.on(
        "/", lambda seen: {"echo": seen.headers["authorization"], "url": seen.target, "password": "hunter22"}
    )
    credentials = {
        "own": {"type": "bearer", "token": "secret:mine", "per_principal": True},
        "key": {"type": "api_key", "in": "query", "name": "k", "value": "secret:key"},
    }
    server.on("/q", lambda seen: {"url": seen.target})
    reach = make(
        entry(server.url + "/", auth_ref="own"),
        entry(server.url + "/q", "q", auth_ref="key"),
        entry(server.url + "/", "never", auth_ref="secret:unused"),
        registry={"credentials": credentials},
        secrets={"ann/mine": personal, "key": SECRET, "unused": unused},
        store=store,
        tracing=Tracing(replay=replay),
    )
    with reach.traces.run("job", input=f"Use {unused} and hunter22.", principal="ann") as run:
        assert reach.invoke("t", {"note": personal, "api_key": "typed-in-key"}).ok
        assert reach.invoke("q").ok
        reach.invoke("nothing", {"note": SECRET})
        run.set(output=f"It was {personal}.")
    text = stored(reach, tmp_path)
    assert "Use [redacted] and [redacted]." in text
    assert not [value for value in (SECRET, unused, personal, "hunter22", "typed-in-key") if value in text]


@pytest.mark.parametrize("replay", [False, True])
def test_stripped_fields_are_kept_only_for_replay(make, server, store, tmp_path, replay):
    reach = make(
        entry(server.on("/", {"name": "Ann", "salary": "STRIPPED"}), "inner"),
        entry(lambda: reach.invoke("inner").data, read_only=True, return_schema={"strip_fields": "salary"}),
        entry(
            server.on("/no", status(400, {"salary": "STRIPPED"})),
            "no",
            return_schema={"strip_fields": "salary"},
        ),
        store=store,
        tracing=Tracing(replay=replay),
    )
    assert reach.invoke("t").data == {"name": "Ann"} and not reach.invoke("no").ok
    assert ("STRIPPED" in stored(reach, tmp_path)) is replay


def test_hidden_fields_go_from_tables_queries_urls_and_prompts(make, server, store, tmp_path):
    rows = [
        {"name": f"Person {n}", "tax": {"Social_ID": f"771-{n:04}"}, "note": "word " * 9} for n in range(200)
    ]
    reach = make(
        entry(server.on("/", rows), return_schema={"max_tokens": 400}),
        store=store,
        tracing=Tracing(hide="socialId"),
    )
    with reach.traces.run("job", input="Look up 771-9999.") as run:
        asyncio.run(reach.recorder.flush())
        response = reach.invoke("t", {"social-id": "771-9999"})
        assert '"columns"' in (table := reach.read(response.handle, "[:9]").text) and "771-0008" in table
        assert "771-0150" in reach.read(response.handle, "[150].tax.Social_ID").text
        reach.read(response.handle, "[20:45].tax.Social_ID")
        run.set(output="It is 771-0150, or 771-0021.")
    text = stored(reach, tmp_path)
    assert "Person 0" in text and "771-" not in text


def test_content_can_be_turned_off_and_so_can_tracing(make, server, store, tmp_path):
    url = server.on("/", {"a": "PRIVATE"})
    reach = make(entry(url), store=store, tracing=Tracing(content=False))
    with reach.traces.run("job", input="PRIVATE"):
        reach.invoke("t", {"q": "PRIVATE"})
    assert reach.traces.list()[0].calls == 1 and "PRIVATE" not in stored(reach, tmp_path)
    silent = make(entry(url), tracing=False)
    assert silent.invoke("t").trace_id and silent.traces.list() == []
    assert "traceparent" not in server.seen[-1].headers


def test_later_changes_to_arguments_and_unwritable_content_do_no_harm(make):
    reach, arguments, loop = make(entry(lambda items: len(items), read_only=True)), {"items": [1]}, []
    loop.append(loop)
    with reach.traces.run("job", input={"loop": loop, "half": "\ud83d", "lock": threading.Lock()}) as run:
        reach.invoke("t", arguments)
        reach.invoke("t\ud83d", object())
        arguments["items"].append(2)
    trace = reach.traces.get(run.trace_id)
    assert trace.find("call")[0].content["input"] == {"items": [1]} and trace.summary.calls == 2
    assert trace.roots[0].content["input"]["lock"] == "<lock>" and reach.traces.dropped() == 0


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "b", "rows", "columns"]), inner)
    ),
)


@given(values, st.sampled_from([lambda v: v, json.dumps, lambda v: f"Action Input: {json.dumps(v)}", repr]))
def test_a_hidden_field_is_masked_wherever_it_is_and_nothing_else_is(value, written):
    hider, found = Hider(["ssn"]), set()
    assert hider.masked(value, found) == value and not found
    assert "MARK" not in str(hider.masked([value, written({"x": value, "y": [{"SSN": "MARK"}]})], found))
    assert found == {"MARK"}


@pytest.mark.parametrize(
    "large", ["x" * 3_000_000, ["y" * 9000] * 900, {str(n): [n] * 50 for n in range(20_000)}]
)
def test_large_content_is_clipped_and_says_so(large):
    text = as_json(clipped({"input": large, "output": "short"}))
    assert len(text) < 1.5 * MAX_CONTENT and b"not kept" in text and b'"output":"short"' in text


def test_listing_filters_and_scopes(make, server):
    reach = make(entry(server.on("/", {"a": 1}), "good"), entry(server.on("/no", status(404)), "good.bad"))
    reach.invoke("good", trace_id="one", principal="ann")
    with reach.context(trace_id="two", agent="clerk", principal=7):
        reach.invoke("good.bad")
        reach.invoke("good")
    reach.invoke("good", trace_id="one", principal="bob")

    def ids(**filters):
        return [summary.trace_id for summary in reach.traces.list(**filters)]

    assert ids() == ["one", "two"] and ids(limit=1) == ["one"] and ids(since=time.time() + 9) == []
    assert ids(failed=True) == ids(tool="good.bad") == ids(agent="clerk") == ids(principal=7) == ["two"]
    assert ids(tool="good", failed=True) == ids(principal="") == []
    assert [span.principal for span in reach.traces.get("one", principal="ann").find("call")] == ["ann"]
    assert reach.traces.get("two", principal="ann") is None


def test_stats(make, server):
    rows = [{"id": n, "noise": "x" * 200} for n in range(5)]
    tool = entry(
        server.on("/", status(503), {"rows": rows, "n": 1}, status(404), {"rows": rows}),
        "parcel",
        description="Track a parcel.",
        cache={"ttl_s": 60},
        output_example={"rows": rows, "n": 1},
        return_schema={"keep_fields": "rows.id"},
    )
    reach = make(tool, post(server.on("/w", DROP), "write"))
    assert reach.discover("track a parcel")
    responses = [reach.invoke("parcel", {"q": q}) for q in (1, 1, 2, 3, 4, 5)]
    reach.invoke("write"), reach.invoke("made_up")
    parcel, write = reach.traces.stats()
    assert (parcel.calls, parcel.failed, parcel.refused, parcel.retries, parcel.cache_hits) == (6, 1, 1, 1, 1)
    assert (parcel.success_rate, parcel.matches, parcel.drift) == (5 / 6, 1, 1)
    assert parcel.tokens_saved == sum(response.tokens_saved for response in responses) > 0
    assert 0 < parcel.p50_ms <= parcel.p99_ms <= 1.1 * max(response.duration_ms for response in responses)
    assert (write.unknown, write.success_rate) == (1, 0)


def test_retention_is_bounded_by_age_and_by_size(make, store, tmp_path, advance):
    tool = entry(lambda n: os.urandom(500).hex(), read_only=True)
    for options in ({}, {"store": store}):
        reach = make(tool, tracing=Tracing(max_mb=0.5, keep_days=1), **options)
        for n in range(1500):
            last = reach.invoke("t", {"n": n})
        assert 100 < len(reach.traces.list(limit=9999)) < 500 and reach.traces.get(last.trace_id)
        advance(2 * 86_400)
        reach.invoke("t", {"n": 0})
        assert len(reach.traces.list()) == 1 and reach.traces.stats()[0].calls == 1501
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("reach.db-traces*")} == {0o600}


def test_a_locked_trace_store_holds_up_no_write_and_drops_are_counted(
    make, server, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(recording, "MAX_QUEUED", 5)
    reach = make(post(server.on("/", {"a": 1})), store=store)
    reach.invoke("t"), reach.traces.list()
    other = sqlite3.connect(tmp_path / "reach.db-traces", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert all(reach.invoke("t", idempotency_key=str(n)).ok for n in range(30))
    other.close()
    assert reach.traces.dropped() > 0
    reach.invoke("t")
    assert reach.traces.stats()[0].calls + make(store=store).traces.dropped() == 32


def test_a_broken_trace_store_fails_no_call(make, store, tmp_path, caplog):
    (tmp_path / "reach.db-traces").write_text("not a database, though long enough to be read as one" * 9)
    reach = make(entry(lambda: 1, read_only=True), store=store)
    assert reach.invoke("t").ok
    reach.close()
    assert reach.recorder.dropped == 1 and "Spans were dropped" in caplog.text


def test_a_program_that_never_closes_still_leaves_its_traces_and_a_fork_repeats_none(make, store):
    program = f"""
import os
from agent_reach_lc import Reach
tool = dict(tool_id="t", description="One.", endpoint=lambda: 1, read_only=True)
reach = Reach.from_registry(dict(tools=[tool]), store={store!r})
reach.invoke("t", trace_id="parent")
if os.fork():
    os.wait()
else:
    reach.invoke("t", trace_id="child")
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted((one.trace_id, one.calls) for one in make(store=store).traces.list()) == [
        ("child", 1),
        ("parent", 1),
    ]


def test_json_events_hold_no_content(make, server, caplog):
    caplog.set_level(logging.INFO, "agent_reach_lc.traces")
    reach = make(entry(server.on("/", {"a": "PRIVATE"})))
    trace_id = reach.invoke("t", {"q": "PRIVATE"}, principal="ann").trace_id
    reach.close()
    (event,) = [json.loads(message) for message in caplog.messages if trace_id in message]
    assert event.items() >= {"event": "call", "name": "t", "upstream_status": 200, "principal": "ann"}.items()
    assert event["request_id"] == server.seen[0].headers["x-request-id"] and "PRIVATE" not in caplog.text


@pytest.mark.parametrize(
    "wrong", [{"keep_days": 0}, {"max_mb": -1}, {"hide": [""]}, {"replay": True, "content": False}]
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Tracing(**wrong)
