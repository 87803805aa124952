"""No write repeated or dropped."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_reach_lc import StoreError
from agent_reach_lc.store.sqlite import database, ledger
from tests.support import stores
from tests.support.entries import codes, entry, post
from tests.support.server import DROP, HANG, closed_port_url, status

FIVE = {"amount": 5}
backend, make, redis, store = stores.ALL


def numbered(server, path="/"):
    return lambda seen: {"n": len(server.to(path))}


def test_two_same_writes_are_two_writes(make, server):
    reach = make(post(server.on("/", numbered(server))))
    with reach.context(job="j"):
        assert [reach.invoke("t", FIVE).data["n"] for _ in range(2)] == [1, 2]
    assert len({sent.headers["idempotency-key"] for sent in server.seen}) == 2


def test_a_key_returns_the_recorded_result_to_its_owner_alone(make, server):
    reach = make(post(server.on("/", numbered(server)), allow={"roles": "payer"}), post(server.url, "other"))
    ann, bo = ({"id": name, "roles": ["payer"]} for name in ("ann", "bo"))

    def pay(principal, arguments=FIVE, tool="t"):
        return reach.invoke(tool, arguments, idempotency_key="order-1", principal=principal)

    first, again, bos = pay(ann), pay(ann, '{"amount": 5}'), pay(bo)
    assert (first.data, again.data, again.source, bos.data) == ({"n": 1}, {"n": 1}, "duplicate", {"n": 2})
    assert "Nothing was sent" in again.text
    assert pay(ann, {"amount": 6}).error.code == "key_conflict"
    assert pay("ann").error.code == "access_denied"
    assert pay(ann, tool="other").source == "live"
    assert len({sent.headers["idempotency-key"] for sent in server.seen}) == len(server.seen) == 3


def test_a_write_with_no_effect_frees_its_key(make, server):
    reach = make(post(server.on("/", status(422), {"ok": 1})))
    assert reach.invoke("t", FIVE, idempotency_key="k").status == "failed"
    assert reach.invoke("t", {"amount": 6}, idempotency_key="k").status == "success"


def test_the_key_can_travel_in_another_header_or_in_the_body(make, server):
    reach = make(
        post(server.url, idempotency={"header": "X-Request-Id"}),
        post(server.url, "b", idempotency={"body_field": "token"}),
    )
    reach.invoke("t"), reach.invoke("b", FIVE)
    assert len(server.seen[0].headers["x-request-id"]) == len(server.seen[1].json["token"]) == 36
    assert not any("idempotency-key" in sent.headers for sent in server.seen)


@pytest.mark.parametrize("way_out", ["resolved", "new key", "time"])
def test_an_unknown_write_is_held_back(make, server, advance, way_out):
    reach = make(post(server.on("/", DROP, {"ok": 1}), idempotency={"hold_unknown_s": 100}))
    first, held = reach.invoke("t", FIVE), reach.invoke("t", FIVE)
    assert (first.status, held.status, held.source, len(server.seen)) == (
        "unknown",
        "unknown",
        "duplicate",
        1,
    )
    assert "Do not send it again" in first.text and "Nothing was sent" in held.text
    [listed] = reach.unknown_writes()
    assert (listed.id, listed.arguments, listed.upstream_key) == (
        first.write_id,
        FIVE,
        server.seen[0].headers["idempotency-key"],
    )
    if way_out == "resolved":
        reach.resolve_write(listed.id, happened=False)
    advance(101 if way_out == "time" else 0)
    assert (
        reach.invoke("t", FIVE, idempotency_key="new" if way_out == "new key" else None).status == "success"
    )
    assert len(reach.unknown_writes()) == (way_out != "resolved")


def test_a_write_resolved_as_happened_answers_its_key(make, server):
    reach = make(post(server.on("/", DROP)))
    write_id = reach.invoke("t", FIVE, idempotency_key="k").write_id
    reach.resolve_write(write_id, happened=True, result={"charge": 9})
    assert (reach.invoke("t", FIVE, idempotency_key="k").data, len(server.seen)) == ({"charge": 9}, 1)
    with pytest.raises(LookupError):
        reach.resolve_write(write_id, happened=False)


def test_an_idempotent_repeat_reuses_its_key_and_never_falls_back(make, server):
    url = server.on("/", DROP, status(429), {"ok": 1})
    reach = make(
        post(url, idempotent=True, max_retries=0, fallback="spare"), post(f"{server.url}/spare", "spare")
    )
    outcomes = [reach.invoke("t", FIVE) for _ in range(3)]
    assert [response.status for response in outcomes] == ["unknown", "unknown", "success"]
    assert "safe to call again" in outcomes[0].text and not reach.unknown_writes()
    assert len({sent.headers["idempotency-key"] for sent in server.seen}) == 1 and not server.to("/spare")


def test_a_write_that_went_to_the_fallback_tool_is_not_sent_to_the_first_again(make, server):
    url = server.on("/", status(429), status(429), {"ok": 1})
    reach = make(
        post(url, idempotent=True, max_retries=0, fallback="spare"),
        post(server.on("/spare", {"by": "spare"}, DROP), "spare"),
    )
    assert [reach.invoke("t", FIVE, idempotency_key="a").data for _ in range(2)] == [{"by": "spare"}] * 2
    assert [reach.invoke("t", FIVE, idempotency_key="b").status for _ in range(2)] == ["unknown"] * 2
    assert reach.invoke("spare", FIVE).source == "duplicate" and len(server.seen) == 4
    [listed] = reach.unknown_writes()
    reach.resolve_write(listed.id, happened=True)
    assert reach.invoke("spare", FIVE).source == "live"


def test_the_nth_same_write_of_a_new_attempt_gets_the_nth_result(make, server):
    reach = make(post(server.on("/", numbered(server))))

    def attempt(times, job="j"):
        with reach.context(job=job):
            return [reach.invoke("t", FIVE).data["n"] for _ in range(times)]

    assert [attempt(2), attempt(1), attempt(3), attempt(1, "other")] == [[1, 2], [1], [1, 2, 3], [4]]


def test_a_refused_write_is_sent_in_the_next_attempt(make, server):
    reach = make(post(server.on("/", status(429), {"ok": 1}), max_retries=0))
    for expected in ("failed", "success"):
        with reach.context(job="j"):
            assert reach.invoke("t", FIVE).status == expected


@pytest.mark.parametrize("after", ["restart", "unknown"])
def test_a_reworded_write_is_held_once_and_shown_the_earlier(make, server, after):
    reach = make(post(server.on("/", DROP if after == "unknown" else {"ok": 1}, {"ok": 1})))
    with reach.context(job="j"):
        reach.invoke("t", {"body": "Your order shipped"})
        held = reach.invoke("t", {"body": "It has shipped"}) if after == "unknown" else None
    with reach.context(job="j"):
        held = held or reach.invoke("t", {"body": "It has shipped"})
        assert (held.error.code, len(server.seen)) == ("held", 1) and "Your order shipped" in held.text
        assert reach.invoke("t", {"body": "It has shipped"}).source == "live"


def test_nothing_is_held_once_the_earlier_write_is_accounted_for(make, server):
    reach = make(post(server.url))
    with reach.context(job="j"):
        reach.invoke("t", FIVE)
    with reach.context(job="j"):
        assert [reach.invoke("t", {"amount": n}).source for n in (5, 6)] == ["duplicate", "live"]


def test_dedupe_holds_across_runs_for_its_time(make, server, advance):
    reach = make(
        post(server.url, parameters={"to": "string", "body": "string"}, dedupe={"by": ["to"], "for_s": 60})
    )
    send = lambda to, body: reach.invoke("t", {"to": to, "body": body}).source  # noqa: E731
    assert [send("a", "Hi"), send("a", "Hello"), send("b", "Hi")] == ["live", "duplicate", "live"]
    advance(61)
    assert send("a", "Hi") == "live"


@pytest.mark.parametrize("in_a_file", [False, True])
def test_threads_with_one_key_make_one_write(make, server, store, in_a_file):
    reach = make(
        post(server.on("/", lambda seen: time.sleep(0.1) or {"n": 1})), store=store if in_a_file else None
    )
    with ThreadPoolExecutor(24) as pool:
        responses = list(
            pool.map(lambda _: asyncio.run(reach.ainvoke("t", FIVE, idempotency_key="k")), range(24))
        )
    assert Counter((r.source, r.data["n"]) for r in responses) == {("live", 1): 1, ("duplicate", 1): 23}
    assert len(server.seen) == 1


def start_writer(url, store):
    program = (
        "import json, sys; from agent_reach_lc import Reach;"
        "reach = Reach.from_registry(json.loads(sys.argv[1]), store=sys.argv[2]);"
        "print(reach.invoke('t', {'amount': 5}, idempotency_key='k').source)"
    )
    return subprocess.Popen(
        [sys.executable, "-c", program, json.dumps(post(url)), store], stdout=subprocess.PIPE, text=True
    )


def test_processes_with_one_key_make_one_write(server, store):
    url = server.on("/", lambda seen: time.sleep(0.5) or {"n": 1})
    printed = [writer.communicate()[0] for writer in [start_writer(url, store) for _ in range(4)]]
    assert (sorted(printed), len(server.seen)) == (["duplicate\n"] * 3 + ["live\n"], 1)


def test_a_process_killed_mid_write_leaves_it_unknown(make, server, store, eventually):
    url = server.on("/", HANG, {"ok": 1})
    writer = start_writer(url, store)
    eventually(lambda: server.seen)
    writer.kill()
    writer.communicate()
    reach = make(post(url), store=store)
    assert [write.idempotency_key for write in reach.unknown_writes()] == ["k"]
    assert reach.invoke("t", FIVE, idempotency_key="k").status == reach.invoke("t", FIVE).status == "unknown"
    assert len(server.seen) == 1


async def test_a_cancelled_write_is_unknown_only_if_it_left(make, server):
    reach = make(
        post(server.on("/", HANG)), post(closed_port_url(), "waiting", retry_policy={"backoff_ms": 9000})
    )
    tasks = [asyncio.create_task(reach.ainvoke(name, FIVE)) for name in ("waiting", "t")]
    while not server.seen:
        await asyncio.sleep(0.05)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert [write.tool_id for write in await reach.aunknown_writes()] == ["t"]


@pytest.fixture
def lock_store(store, monkeypatch):
    monkeypatch.setattr(database, "_PATIENCE_S", dict.fromkeys(database._PATIENCE_S, 0.05))

    def lock():
        connection = sqlite3.connect(store.removeprefix("sqlite:///"), check_same_thread=False)
        connection.execute("BEGIN IMMEDIATE")
        return connection

    return lock


@stores.only_on_sqlite
def test_with_the_store_down_a_write_is_refused_and_a_read_runs(make, server, store, lock_store):
    reach = make(
        post(server.url), entry(server.url, "read", cache={"ttl_s": 9}, rate_limit="9/s"), store=store
    )
    lock = lock_store()
    assert (reach.invoke("t").error.code, reach.invoke("read").status) == ("store_down", "success")
    lock.close()
    assert reach.invoke("t").ok and [sent.method for sent in server.seen] == ["GET", "POST"]


@stores.only_on_sqlite
def test_a_store_that_fails_mid_write_is_caught_up_later(make, server, store, lock_store):
    locks = []
    reach = make(post(server.on("/", lambda seen: locks.append(lock_store()) or {"n": 1})), store=store)
    assert reach.invoke("t", idempotency_key="k").status == "success"
    locks[0].close()
    assert reach.invoke("t", idempotency_key="k").data == {"n": 1} and len(server.seen) == 1


@stores.only_on_sqlite
def test_a_full_ledger_forgets_old_results_but_refuses_sooner_than_forget_an_unknown(make, monkeypatch):
    monkeypatch.setattr(ledger, "MEMORY_BYTES", 30_000)
    reach = make(entry(lambda n: 1 / max(n, 0)))
    assert all(reach.invoke("t", {"n": n}, idempotency_key=str(n)).ok for n in range(1, 200))
    assert reach.invoke("t", {"n": 199}, idempotency_key="199").source == "duplicate"
    outcomes = Counter(reach.invoke("t", {"n": -n}).error.code for n in range(60))
    assert outcomes["store_down"] > 0 and len(reach.unknown_writes()) == outcomes["tool_raised"] > 20


@stores.only_on_sqlite
def test_a_store_file_is_private_versioned_and_never_someone_elses(make, store, tmp_path):
    make(store=store).close()
    path = Path(store.removeprefix("sqlite:///"))
    assert path.stat().st_mode & 0o077 == 0
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    sqlite3.connect(tmp_path / "app.db").execute("CREATE TABLE mine (x)").connection.close()
    for url, said in (
        (store, "format 99"),
        (f"sqlite:///{tmp_path}/app.db", "another program"),
        ("pg://u:pw@h", "sqlite:///"),
    ):
        with pytest.raises(StoreError, match=said):
            make(store=url)


def test_approval_by_callback_covers_exactly_the_arguments_shown(make, server):
    shown = []

    def approver(request):
        shown.append((request.principal, dict(request.arguments)))
        amount, request.arguments["amount"] = request.arguments["amount"], 999
        return {5: True, 6: False, 7: "no"}[amount]

    reach = make(
        post(server.url, parameters={"amount": "integer"}, requires_approval=True), approver=approver
    )
    outcomes = [
        reach.invoke("t", {"amount": str(n)}, principal="ann", idempotency_key=str(n))
        for n in (5, 5, 6, 7, 8)
    ]
    assert [response.status for response in outcomes] == ["success", "success", "failed", "failed", "pending"]
    assert shown == [("ann", {"amount": n}) for n in (5, 6, 7, 8)]
    assert [sent.json for sent in server.seen] == [FIVE] and not reach.unknown_writes()


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_with_no_approver_the_call_does_not_run(make, server, method):
    response = make(entry(f"{method} {server.url}", requires_approval=True)).invoke("t", FIVE)
    assert (response.status, response.approval.arguments, server.seen) == ("pending", FIVE, [])


def test_writes_can_be_denied_or_rehearsed(make, server):
    tools = post(server.url, headers={"X-Api-Key": "written-secret"}), entry(server.url, "read")
    denying, rehearsing = make(*tools, writes="deny"), make(*tools)
    with denying.context(writes="allow"):
        assert (denying.invoke("t").error.code, denying.invoke("read").ok) == ("writes_denied", True)
    with rehearsing.context(writes="dry_run"):
        unsent = rehearsing.invoke("t", FIVE, idempotency_key="k")
    assert unsent.data == {"method": "POST", "url": f"{server.url}/", "body": FIVE} and not unsent.ok
    assert "written-secret" not in str(unsent.upstream) and [sent.method for sent in server.seen] == ["GET"]
    assert codes(rehearsing.invoke("t", FIVE, idempotency_key="k")) == []


FAULTS = st.sampled_from(["ok", "drop", "commit and drop", "500", "commit and 500", "429", "400"])
ATTEMPTS = st.lists(st.lists(st.sampled_from("ab"), max_size=3), min_size=1, max_size=4)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(FAULTS, max_size=12), ATTEMPTS, st.booleans())
def test_no_sequence_of_faults_and_restarts_repeats_or_misreports_a_write(
    make, server, faults, attempts, honours_keys
):
    faults, effects, keys, lock = list(faults), Counter(), set(), threading.Lock()

    def service(seen):
        with lock:
            fault, key = faults.pop(0) if faults else "ok", seen.headers["idempotency-key"]
            if fault.startswith(("ok", "commit")) and not (honours_keys and key in keys):
                effects[seen.json["what"]] += 1
                keys.add(key)
        return {"ok": 1} if fault == "ok" else DROP if fault.endswith("drop") else status(int(fault[-3:]))

    reach = make(post(server.on("/", service), idempotent=honours_keys))
    for wanted in attempts:
        confirmed = Counter()
        with reach.context(job="j"):
            for what in wanted:
                before = effects[what]
                response = reach.invoke("t", {"what": what})
                confirmed[what] += response.ok
                assert response.status != "failed" or effects[what] == before
        assert all(effects[what] >= count for what, count in confirmed.items())
    for what in "ab":
        assert effects[what] <= max(wanted.count(what) for wanted in attempts)
    reach.close()
