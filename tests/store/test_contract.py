"""What every store does, in memory, in a file and on Redis."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_reach_lc.store import open_store
from agent_reach_lc.store.interfaces import (
    MAX_INTENTS_PER_TOOL,
    CachedRead,
    Event,
    LearnedIntent,
    OutcomeCount,
    WriteRecord,
)
from agent_reach_lc.store.senders import this_process
from agent_reach_lc.store.traces import Tally, TracePart
from tests.support import stores

ODD = "杭州 a\nb:c\"'%s ]"
FOREVER = {"keep_s": 3600, "max_bytes": 1 << 20}
redis = stores.redis


@pytest.fixture(params=["memory", "file", "redis"])
def kept(request, tmp_path):
    urls = {"memory": None, "file": f"sqlite:///{tmp_path}/s.db"}
    store = open_store(
        urls[request.param] if request.param in urls else request.getfixturevalue("redis").fresh_url()
    )
    yield store
    store.close()


def later(seconds=100):
    return time.time() + seconds


def day(back=0):
    return (datetime.now(UTC) - timedelta(days=back)).date().isoformat()


def write(name, **fields):
    made = WriteRecord(
        name, "ann", "pay", {"n": 2**70, "to": ODD}, "d", name, "u", time.time(), keep_until=later()
    )
    return replace(made, **fields)


async def save(store, *records):
    for record in records:
        await store.ledger.claim(record, lambda earlier, record=record: (None, [record]))


async def bearing_on(store, record):
    return await store.ledger.claim(record, lambda earlier: ([found.id for found in earlier], []))


async def test_a_claim_sees_the_records_that_bear_on_it_oldest_first(kept):
    await save(
        kept,
        write("z keyed", key=ODD),
        write("another's", key=ODD, principal="bo"),
        write("of another tool", key=ODD, tool_id="mail"),
        write("holding", fingerprint="f", hold_until=later()),
        write("no longer holding", fingerprint="f", hold_until=later(-1)),
        write("earlier attempt", attempts={ODD: "1"}, state="done"),
        write("this attempt", attempts={ODD: "2"}),
        write("a unknown", attempts={ODD: "2"}, state="unknown", keep_until=0),
        write("forgotten", key=ODD, state="done", keep_until=later(-1)),
    )
    asking = write("new", key=ODD, fingerprint="f", attempts={ODD: "2"})
    assert await bearing_on(kept, asking) == ["z keyed", "holding"]
    assert await bearing_on(kept, replace(asking, key=None)) == ["holding", "earlier attempt", "a unknown"]


async def test_a_write_in_flight_bears_on_the_same_write_once_it_has_lost_its_sender(kept, advance):
    same = write("new", fingerprint="f", sender=this_process(), lease_until=later(20), hold_until=later())
    senders = {"mine": this_process(), "dead": f"{this_process()}-earlier", "remote": "elsewhere 1 boot"}
    await save(kept, *(replace(same, id=name, sender=sender) for name, sender in senders.items()))
    assert set(await bearing_on(kept, same)) - {"remote"} == {"dead"}
    advance(21)
    assert set(await bearing_on(kept, same)) == senders.keys()
    await kept.ledger.change("mine", lambda found: replace(found, state="unknown", lease_until=later(20)))
    await kept.ledger.change("dead", lambda found: replace(found, state="done", hold_until=0))
    assert set(await bearing_on(kept, same)) == {"remote", "mine"}


async def test_a_record_is_changed_refiled_and_forgotten(kept):
    first, second = write("a", attempts={"job": "1"}), write("b")
    await save(kept, first, second)
    assert await kept.ledger.unresolved() == [first, second]
    assert await kept.ledger.change("a", lambda found: replace(found, state="done", attempts={"job": "2"}))
    assert [await bearing_on(kept, write("c", attempts={"job": n})) for n in "12"] == [["a"], []]
    assert await kept.ledger.unresolved() == [second]
    await kept.ledger.forget("b")
    assert [await kept.ledger.change(name, lambda found: None) for name in "aab"] == [True, False, False]


async def test_of_200_claims_on_one_key_one_wins(kept):
    def claim(record):
        return kept.ledger.claim(record, lambda earlier: (not earlier, [] if earlier else [record]))

    assert sum(await asyncio.gather(*[claim(write(str(n), key="k")) for n in range(200)])) == 1


async def test_the_cache_keeps_reads_for_their_time_and_counts_generations(kept, advance):
    entry = CachedRead(ODD, time.time(), 0)
    assert await kept.cache.get("k", ODD) == (None, 0)
    await kept.cache.put("k", entry, later())
    await asyncio.gather(*[kept.cache.advance(ODD) for _ in range(5)])
    assert [await kept.cache.get("k", upstream) for upstream in (ODD, "other")] == [(entry, 5), (entry, 0)]
    advance(101)
    assert await kept.cache.get("k", ODD) == (None, 5)


async def test_meters_change_together_and_lose_no_count(kept):
    def add(states):
        return states[0], [(state or 0) + 1 for state in states]

    seen = await asyncio.gather(
        *[kept.meters.update(keys, add, later()) for keys in (["a", ODD], [ODD]) * 40]
    )
    assert {n or 0 for n in seen[::2]} == set(range(40))
    assert await kept.meters.update(["a", ODD, "new"], lambda states: (states, None), later()) == [
        40,
        80,
        None,
    ]


async def test_history(kept):
    rows = [OutcomeCount(day(back), ODD, "success", 2) for back in (0, 0, 3)]
    await kept.history.add_outcomes(rows)
    assert await kept.history.outcomes(day(1)) == [replace(rows[0], count=4)]
    assert len(await kept.history.outcomes("2000-01-01")) == 2
    events = [Event("drift", "t", ODD, None, "a", "trace", time.time() + n) for n in range(3)]
    for event in events:
        await kept.history.add_event(event)
    assert (await kept.history.events(2), await kept.history.events(0)) == (events[:0:-1], [])
    await kept.history.put_shape("k", ODD)
    assert [await kept.history.shape(key) for key in "kx"] == [ODD, None]


async def test_a_result_is_its_owners_alone(kept, advance):
    await kept.results.put("r1", "ann", ODD * 100_000, later())
    assert [await kept.results.get("r1", who) for who in ("ann", "bo", "")] == [ODD * 100_000, None, None]
    advance(101)
    assert await kept.results.get("r1", "ann") is None


async def test_intents_are_bounded_and_what_was_taught_outlasts_the_rest(kept):
    knowledge, versions = kept.knowledge, set()
    taught, other = LearnedIntent(ODD, "t", "ann", 1.0, True), LearnedIntent("x", ODD, "", 2.0, False)
    for learned in (taught, replace(taught, is_taught=False), other):
        await knowledge.add_intent(learned)
    for n in range(MAX_INTENTS_PER_TOOL + 1):
        await knowledge.add_intent(LearnedIntent(str(n), "t", "bo", 10.0 + n, False))
        versions.add(await knowledge.intents_version())
    found = await knowledge.intents(tool_id="t")
    assert (len(found), found[0].intent, found[-1]) == (MAX_INTENTS_PER_TOOL, "2", taught)
    assert await knowledge.intents(principal="") == [other] and len(versions) == MAX_INTENTS_PER_TOOL + 1
    await knowledge.put_vectors({str(n): bytes([0, n % 256, 255]) for n in range(1200)})
    assert await knowledge.vectors(["7", "none", "1199"]) == {"7": b"\0\7\xff", "1199": b"\0\xaf\xff"}
    assert await knowledge.forget(principal="bo", tool_id=None, intent=None) == MAX_INTENTS_PER_TOOL - 1
    assert (await knowledge.intents(), await knowledge.vectors(["7"])) == ([other, taught], {})


async def test_documents(kept, advance):
    documents = kept.documents
    await documents.put([("a", ODD, {"n": 0}), ("a", "b", 0), ("a b", "c", [])])
    await documents.put([("a", "brief", False)], later())
    await asyncio.gather(*[documents.update("a", ODD, lambda it: (0, {"n": it["n"] + 1})) for _ in range(50)])
    assert list((await documents.all("a")).items()) == [("b", 0), ("brief", False), (ODD, {"n": 50})]
    assert (await documents.keys("a", last=2), await documents.count("a")) == (["brief", ODD], 3)
    assert await documents.update("a", "b", lambda it: (it, ...)) == 0
    advance(101)
    await documents.update("a", "b", lambda it: (it, None))
    assert [await documents.get("a", key) for key in ("b", "brief")] == [None, None]
    assert await documents.keys("a") == [ODD]


async def test_a_step_that_raises_changes_nothing(kept):
    with pytest.raises(ZeroDivisionError):
        await kept.documents.update("a", "b", lambda it: (1 / 0, 1))
    assert await kept.documents.all("a") == {}


KEYS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=3)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(KEYS, st.none() | st.integers() | KEYS), max_size=8))
async def test_documents_behave_as_a_sorted_dict(kept, changes):
    await kept.documents.put([("kind", key, None) for key in await kept.documents.keys("kind")])
    await kept.documents.put([("kind", key, body) for key, body in changes])
    expected = sorted((key, body) for key, body in dict(changes).items() if body is not None)
    assert list((await kept.documents.all("kind")).items()) == expected


def part(trace_id, principal="", labels=(), body="body", back=0):
    return TracePart(trace_id, principal, time.time() - back, list(labels), ODD, body)


async def test_traces_are_listed_and_read_by_principal_and_label(kept):
    parts = [part("old", back=50), part(ODD, "ann", body=ODD), part("b", "bo", ["failed"]), part(ODD, "bo")]
    await kept.traces.add(
        parts[:2], [Tally(day(), "t", "calls", 2), Tally(day(2), "t", "calls", 5)], **FOREVER
    )
    await kept.traces.add(parts[2:], [Tally(day(), "t", "calls", 1)], **FOREVER)

    def recent(principal=None, label=None, since=0, limit=9):
        return kept.traces.recent(principal=principal, label=label, since=since, limit=limit)

    assert (await recent(), await recent(limit=1)) == ([ODD, "b", "old"], [ODD])
    assert (await recent("ann"), await recent(""), await recent(since=later(-9))) == (
        [ODD],
        ["old"],
        [ODD, "b"],
    )
    assert [await recent(who, "failed") for who in (None, "bo", "ann")] == [["b"], ["b"], []]
    assert await kept.traces.parts(ODD, principal=None, limit=9) == parts[1::2]
    assert await kept.traces.parts(ODD, principal="ann", limit=9) == [parts[1]]
    [last] = await kept.traces.parts(ODD, principal=None, limit=1, bodies=False)
    assert last[:-1] == parts[3][:-1]
    assert [await kept.traces.totals(day(back)) for back in (0, 2)] == [{"t": {"calls": n}} for n in (3, 8)]


async def test_traces_go_when_they_are_old_or_too_many(kept, advance):
    await kept.traces.add([part("old")], [], **FOREVER)
    advance(4000)
    await kept.traces.add([part("new")], [], **FOREVER)
    assert await kept.traces.recent(principal=None, label=None, since=0, limit=9) == ["new"]
    for batch in range(10):
        await kept.traces.add([part(f"{batch} {n}", body="x" * 10_000) for n in range(30)], [], **FOREVER)
    left = await kept.traces.recent(principal=None, label=None, since=0, limit=999)
    assert left[0] == "9 29" and 50 < len(left) < 110
