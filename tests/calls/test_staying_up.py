"""The cache, the breaker, caps, rate limits and budgets."""

import asyncio
import threading
import time

import pytest

from tests.support import stores
from tests.support.entries import codes, entry, post
from tests.support.server import HANG, status

CACHED = {"cache": {"ttl_s": 30, "stale_if_error_s": 600}}
backend, make, redis, store = stores.ALL


def counting(server):
    return server.on("/", lambda seen: {"n": len(server.to("/"))})


@pytest.mark.parametrize("value", [0, False, [], {"a": [1]}])
def test_a_read_is_cached_for_its_time(make, server, advance, value):
    reach = make(entry(server.on("/", value), **CACHED))
    first = reach.invoke("t", {"a": 1, "b": 2})
    if isinstance(first.data, dict):
        first.data["a"].append("changed by the caller")
    second = reach.invoke("t", {"b": 2, "a": 1})
    assert (second.source, second.data, second.as_of) == ("cache", value, first.as_of)
    advance(31)
    assert reach.invoke("t", {"a": 1, "b": 2}).source == "live"


def test_the_cache_is_apart_by_principal_credential_and_entry(make, server):
    secrets, url = {"key": "first-key-1"}, counting(server)
    reach = make(entry(url, auth_ref="secret:key", **CACHED), secrets=secrets)
    seen = [reach.invoke("t", principal=name).data["n"] for name in ("ann", "bo", "ann")]
    secrets["key"] = "second-key-2"
    seen.append(reach.invoke("t", principal="ann").data["n"])
    reach.add(entry(url, auth_ref="secret:key", headers={"X-V": 2}, **CACHED))
    assert [*seen, reach.invoke("t", principal="ann").data["n"]] == [1, 2, 1, 3, 4]


def test_a_write_from_any_process_makes_the_next_read_live(make, server, store):
    reader = make(
        entry(counting(server), **CACHED), entry(lambda: 1, "f", read_only=True, **CACHED), store=store
    )
    writer = make(post(f"{server.url}/w"), entry(lambda: 1, "g"), store=store)
    assert [reader.invoke(name).source for name in "tftf"] == ["live", "live", "cache", "cache"]
    writer.invoke("t")
    assert [reader.invoke(name).source for name in "tf"] == ["live", "cache"]
    writer.invoke("g")
    assert [reader.invoke(name).source for name in "tf"] == ["cache", "live"]


async def test_identical_reads_are_joined_even_if_one_gives_up(make, server):
    reach = make(entry(server.on("/", lambda seen: time.sleep(0.2) or [1]), **CACHED))
    tasks = [asyncio.create_task(reach.ainvoke("t")) for _ in range(20)]
    await asyncio.sleep(0.05)
    tasks.pop().cancel()
    assert [response.data for response in await asyncio.gather(*tasks)] == [[1]] * 19 and len(
        server.seen
    ) == 1


async def test_a_read_that_began_before_a_write_is_neither_joined_nor_served_after_it(make, server):
    release = threading.Event()
    url = server.on("/", lambda seen: release.wait(9) and ["old"], ["new"])
    reach = make(entry(url, **CACHED), post(f"{server.url}/w", "w"))
    slow = asyncio.create_task(reach.ainvoke("t"))
    while not server.seen:
        await asyncio.sleep(0.01)
    await reach.ainvoke("w")
    assert (await reach.ainvoke("t")).data == ["new"]
    release.set()
    assert [(await slow).data, (await reach.ainvoke("t")).data] == [["old"], ["new"]]


def test_a_stale_result_stands_in_with_its_age(make, server, advance):
    reach = make(entry(server.on("/", [1], status(404), status(503)), **CACHED))
    reach.invoke("t")
    advance(300)
    assert reach.invoke("t").error.code == "not_found"
    stale = reach.invoke("t")
    assert (stale.status, stale.source, stale.data, codes(stale)) == ("partial", "stale", [1], ["stale"])
    assert "5 minutes old" in stale.text
    advance(400)
    assert reach.invoke("t").status == "failed"


def test_the_breaker_opens_for_one_upstream_and_closes_after_a_good_call(
    make, server, other_server, eventually
):
    policy = {"upstreams": {f"{server.url}/": {"breaker": {"failures": 3, "reset_s": 0.5}}}}
    url = server.on("/", *[status(503)] * 3, [1])
    reach = make(entry(url, max_retries=0), post(url, "w"), entry(other_server.url, "other"), registry=policy)
    assert [reach.invoke("t").error.code for _ in range(4)] == ["unavailable"] * 3 + ["circuit_open"]
    assert (reach.invoke("w").status, reach.invoke("other").ok, len(server.seen)) == ("failed", True, 3)
    eventually(lambda: reach.invoke("t").ok)
    assert reach.invoke("w").ok and [event.kind for event in reach.events()] == ["circuit_open"]


@pytest.mark.parametrize("code", [429, 400])
def test_one_users_refusals_open_no_breaker(make, server, code):
    reach = make(entry(server.on("/", *[status(code)] * 15, [1]), max_retries=0))
    assert not any(reach.invoke("t", principal="ann").ok for _ in range(15))
    assert reach.invoke("t", principal="bo").ok


async def test_a_slow_upstream_is_capped_and_starves_no_other(make, server, other_server):
    url, cap = server.on("/", HANG), {"upstreams": {"*": {"max_concurrency": 2}}}
    reach = make(entry(url), post(url, "w", timeout_ms=50), entry(other_server.url, "other"), registry=cap)
    stuck = [asyncio.create_task(reach.ainvoke("t")) for _ in range(10)]
    while len(server.seen) < 2:
        await asyncio.sleep(0.01)
    waited = await reach.ainvoke("w")
    assert (await reach.ainvoke("other")).ok and (waited.status, waited.error.code, len(server.seen)) == (
        "failed",
        "busy",
        2,
    )
    for task in reversed(stuck):
        task.cancel()
    await asyncio.wait(stuck)
    server.on("/", [1])
    assert all(response.ok for response in await asyncio.gather(*[reach.ainvoke("t") for _ in range(5)]))


@pytest.mark.parametrize(
    ("by", "allowed"),
    [
        ("tool", [1, 0, 1, 0]),
        ("principal", [1, 1, 0, 0]),
        ("credential", [1, 0, 0, 0]),
        (["tool", "principal"], [1, 1, 1, 1]),
    ],
)
def test_a_token_bucket(make, server, advance, by, allowed):
    limited = {"rate_limit": {"rate": "1/min", "by": by}, "auth_ref": "secret:k"}
    reach = make(entry(server.url, **limited), entry(server.url, "u", **limited), secrets={"k": "key-value"})
    assert [int(reach.invoke(tool, principal=user).ok) for tool in "tu" for user in ("ann", "bo")] == allowed
    refused = reach.invoke("t", principal="ann")
    assert refused.error.code == "rate_limited" and 55 < refused.error.retry_after_s <= 60
    advance(60)
    assert reach.invoke("t", principal="ann").ok


def test_a_limit_is_shared_through_the_store_and_alerts_once(make, server, store):
    first, second = (make(entry(server.url, rate_limit=["2/hour", "100/s"]), store=store) for _ in range(2))
    assert [reach.invoke("t").ok for reach in (first, second, first, second)] == [True, True, False, False]
    assert [event.kind for event in first.events()] == ["rate_limited"]


@pytest.mark.parametrize("ceiling", [{"calls": 5}, {"tokens": 500}])
def test_a_budget_alerts_refuses_and_starts_again(make, server, advance, eventually, ceiling):
    advance(3610 - time.time() % 3600)
    heard, url = [], server.on("/", {"usage": {"total": 100}})
    tool = entry(url, usage="usage.total", budget={**ceiling, "per": "hour", "by": "principal"})
    reach = make(tool, on_event=heard.append)
    responses = [reach.invoke("t", principal="ann") for _ in range(7)]
    assert [response.usage for response in responses] == [100] * 5 + [None] * 2
    assert responses[-1].error.code == "budget_exceeded" and reach.invoke("t", principal="bo").ok
    eventually(lambda: len(heard) == 2)
    assert {(event.kind, event.principal) for event in heard} == {
        ("budget_warning", "ann"),
        ("budget_exceeded", "ann"),
    }
    advance(3600)
    assert reach.invoke("t", principal="ann").ok


def test_outcomes_are_counted_by_day_and_outlive_the_process(make, server, store, advance):
    with make(entry(server.on("/", [1], [1], status(404), status(500))), store=store) as reach:
        reach.invoke("t")
        advance(86_400)
        for _ in range(3):
            reach.invoke("t")
    later = make(store=store)
    assert {(row.outcome, row.count) for row in later.outcomes(days=1)} == {
        ("success", 1),
        ("refused", 1),
        ("failed", 1),
    }
    assert len({row.day for row in later.outcomes()}) == 2
