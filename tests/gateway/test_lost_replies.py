import asyncio
import threading

import pytest

from agent_reach_lc import ReachClient
from tests.support.entries import codes, entry, post
from tests.support.gateway import OWNER
from tests.support.redis import RedisServer
from tests.support.server import HANG, closed_port_url

EVERY_TRY = 4


@pytest.fixture
def link(make, serve, relay, server):
    server.on("/pay", lambda seen: {"receipt": len(server.seen)})
    tools = (
        post(f"{server.url}/pay", "pay", description="Pay an invoice."),
        entry(f"{server.url}/look", "look"),
    )
    gateway = serve(make(*tools), {"app": {}})
    link = relay(gateway)
    link.gateway = gateway
    return link


@pytest.mark.parametrize("fate", ["reply", "request", "502"])
@pytest.mark.parametrize("key", [None, "order-1"])
def test_a_write_is_resent_and_made_once(link, server, fate, key):
    link.fates = [fate, fate]
    response = link.client().invoke("pay", {"n": 5}, idempotency_key=key)
    assert (response.status, response.data, link.calls, len(server.seen)) == ("success", {"receipt": 1}, 3, 1)


@pytest.mark.parametrize("key", [None, "order-1"])
def test_the_model_is_not_told_that_its_own_write_was_not_sent(link, key):
    link.fates = ["reply"]
    text = link.client().invoke("pay", {"n": 5}, idempotency_key=key).text
    assert "made once" in text and "Nothing was sent" not in text


def test_two_same_writes_stay_two(link, server):
    client = link.client()
    link.fates = ["reply", None, "reply", None]
    assert [client.invoke("pay", {"n": 5}).data for _ in range(3)] == [{"receipt": n} for n in (1, 2, 3)]


def test_act_is_made_once(link, server):
    link.fates = ["reply"]
    assert link.client().act("pay an invoice", {"n": 5}).ok
    assert len(server.seen) == 1


def test_a_resent_intent_does_not_run_a_second_tool(link, server):
    def swap():
        link.gateway.reach.catalog.deprecate("pay")
        link.gateway.reach.add({"tools": [post(server.url, "pay_v2", description="Pay an invoice.")]})

    link.before_losing, link.fates = swap, ["reply"]
    assert (link.client().act("pay an invoice", {"n": 5}).status, len(server.seen)) == ("unknown", 1)


@pytest.mark.parametrize("fate", ["reply", "request"])
def test_a_write_with_no_reply_is_unknown_and_its_repeat_is_the_same_call(link, server, fate):
    client = link.client()
    link.fates = [fate] * EVERY_TRY
    lost = client.invoke("pay", {"n": 5})
    assert lost.status == "unknown" and "Do not send it again" in lost.text
    assert [write.id for write in client.unknown_writes()] == [lost.write_id]
    assert client.invoke("pay", {"n": 5}).data == {"receipt": 1}
    assert client.unknown_writes() == []
    assert client.invoke("pay", {"n": 5}).data == {"receipt": 2}


@pytest.mark.parametrize("method", ["invoke", "act"])
def test_a_repeat_is_held_once_the_record_could_be_gone(make, serve, relay, server, advance, method):
    link = relay(serve(make(post(server.url, "pay", description="Pay.", idempotency={"remember_s": 100}))))
    call, link.fates = getattr(link.client(), method), ["reply"] * EVERY_TRY
    assert call("pay").status == "unknown"
    advance(200)
    assert (call("pay").status, len(server.seen)) == ("unknown", 1)


@pytest.fixture(params=["memory", "sqlite", "redis"])
def small_store(request, store, monkeypatch):
    for size in ("sqlite.ledger.MEMORY_BYTES", "sqlite.ledger.FILE_BYTES", "redis.ledger.MAX_BYTES"):
        monkeypatch.setattr(f"agent_reach_lc.store.{size}", 20_000)
    if request.param != "redis":
        yield store if request.param == "sqlite" else None
        return
    with RedisServer() as redis:
        yield redis.url


@pytest.mark.parametrize("key", [None, "order-1"])
def test_a_resend_whose_record_gave_way_is_unknown(small_store, make, serve, relay, server, advance, key):
    gateway = serve(make(post(f"{server.url}/pay", "pay"), post(server.url, "note"), store=small_store))
    link, other = relay(gateway), gateway.client()
    link.before_losing = lambda: [other.invoke("note", {"n": n}) for n in range(40)]
    client, link.fates = link.client(), ["reply"]
    lost = client.invoke("pay", {"n": 5}, idempotency_key=key)
    assert (lost.status, len(server.to("/pay"))) == ("unknown", 1) and "not sent" not in lost.text
    advance(10)
    link.fates = ["request"]
    assert client.invoke("pay", {"n": 6}).ok


@pytest.mark.filterwarnings("ignore:Redis at")
def test_a_resend_is_unknown_after_redis_goes_back_to_a_snapshot(make, serve, relay, server, eventually):
    with RedisServer(appendonly="no") as redis:
        gateway = serve(make(post(server.url), store=redis.url), worker=False)
        link = relay(gateway)
        redis.client().save()
        client, link.fates = link.client(), ["reply"] * EVERY_TRY
        assert client.invoke("t").status == "unknown"
        redis.kill()
        redis.start()
        eventually(lambda: gateway.request("GET", "/ready").is_success)
        assert (client.invoke("t").status, len(server.seen)) == ("unknown", 1)


def test_a_resend_that_a_new_schema_refuses_leaves_the_write_unknown(link, server):
    stricter = post(f"{server.url}/pay", "pay", parameters={"amount": "integer"})
    link.before_losing = lambda: link.gateway.reach.add({"tools": [stricter]})
    link.fates = ["reply"]
    assert link.client().invoke("pay", {"n": 5}).status == "unknown"


def test_a_reworded_write_in_the_same_run_is_held_once(link, server):
    client = link.client()
    with client.context(job="night"):
        link.fates = ["reply"] * EVERY_TRY
        assert client.invoke("pay", {"note": "rent"}).status == "unknown"
        held = client.invoke("pay", {"note": "the rent"})
        assert held.error.code == "held" and '"rent"' in held.text and len(server.seen) == 1
        assert client.invoke("pay", {"note": "the rent"}).ok
    assert client.invoke("pay", {"note": "another run"}).ok


def test_a_hold_whose_reply_is_lost_is_shown_again(link, server):
    client = link.client()
    with client.context(job="night"):
        client.invoke("pay", {"note": "rent"})
    with client.context(job="night"):
        link.fates = ["reply"]
        assert client.invoke("pay", {"note": "the rent"}).error.code == "held"
    assert len(server.seen) == 1


def test_a_resend_within_a_second_attempt_takes_no_other_writes_record(link, server):
    client = link.client()
    with client.context(job="night"):
        first = [client.invoke("pay", {"n": 5}).data for _ in range(2)]
    with client.context(job="night"):
        link.fates = ["reply"]
        assert [client.invoke("pay", {"n": 5}).data for _ in range(2)] == first
    assert len(server.seen) == 2


@pytest.mark.parametrize("key", [None, "order-1"])
def test_no_resend_runs_on_a_ledger_that_cannot_know(link, make, serve, server, key):
    other = serve(make(post(f"{server.url}/pay", "pay")))
    link.before_losing = lambda: setattr(link, "port", other.port)
    client, link.fates = link.client(), ["reply"]
    lost = client.invoke("pay", {"n": 5}, idempotency_key=key)
    assert lost.status == client.invoke("pay", {"n": 5}, idempotency_key=key).status == "unknown"
    assert len(server.seen) == 1
    assert client.invoke("pay", {"n": 6}).ok
    client.resolve_write(lost.write_id, happened=False)
    assert client.invoke("pay", {"n": 5}, idempotency_key=key).ok


def test_another_replica_answers_the_resend_from_the_shared_store(make, serve, relay, server, store):
    first, second = (serve(make(post(f"{server.url}/pay", "pay"), store=store)) for _ in range(2))
    link = relay(first)
    link.fates = ["reply"]
    response = ReachClient([link.url, second.url], OWNER).invoke("pay", {"n": 5})
    assert (response.status, codes(response), link.calls, len(server.seen)) == (
        "success",
        ["duplicate"],
        1,
        1,
    )


def test_a_resend_that_is_turned_away_leaves_the_write_unknown(link, server):
    link.before_losing = lambda: link.gateway.reach.catalog.deprecate("pay", sunset="2001-01-01")
    link.fates = ["reply"]
    assert link.client().invoke("pay", {"n": 5}).status == "unknown"


def test_a_restarted_gateway_takes_new_writes(link, make, serve, server):
    client = link.gateway.client()
    assert client.invoke("pay").ok
    link.gateway.stop()
    serve(make(post(f"{server.url}/pay", "pay")), port=link.port)
    assert client.invoke("pay").ok and len(server.seen) == 2


async def test_a_cancelled_write_is_not_made_again(link, server):
    arrived, go_on = threading.Event(), threading.Event()
    server.on("/pay", lambda seen: arrived.set() or (go_on.wait(20) and {"receipt": len(server.seen)}))
    client = link.client()
    call = asyncio.create_task(client.ainvoke("pay", {"n": 5}))
    await asyncio.to_thread(arrived.wait, 20)
    call.cancel()
    await asyncio.wait([call])
    go_on.set()
    assert (await client.ainvoke("pay", {"n": 5})).data == {"receipt": 1}


def test_a_write_past_the_clients_timeout_is_unknown(link, server):
    server.on("/pay", HANG)
    assert link.client(timeout_s=1).invoke("pay").status == "unknown"
    server.stopping.set()


def test_a_lost_read_fails_and_a_write_that_never_left_is_free(link):
    link.fates = ["reply"] * EVERY_TRY
    assert link.client().invoke("look").error.code == "unreachable"
    never_left = ReachClient(closed_port_url(), OWNER).invoke("pay")
    assert (never_left.status, never_left.error.no_effect) == ("failed", True)
