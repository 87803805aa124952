"""What only a store across a network must survive: lost replies, outages, wrong settings and forks."""

import asyncio
import contextlib
import multiprocessing
import socket
import socketserver
import threading
import time
import traceback
from collections import Counter

import pytest
import trustme

from agent_reach_lc import StoreError
from agent_reach_lc.store import open_store
from agent_reach_lc.store.interfaces import CachedRead
from agent_reach_lc.store.redis import ledger
from agent_reach_lc.store.redis.settings import DurabilityWarning
from tests.support import stores
from tests.support.entries import entry, post
from tests.support.redis import RedisServer, free_port

FIVE = {"amount": 5}
redis = stores.redis


class Relay(socketserver.ThreadingTCPServer):
    """Stands before Redis. Each change to the ledger or a meter takes the next of `fates`."""

    daemon_threads = True

    def __init__(self, redis):
        super().__init__(("127.0.0.1", 0), Relaying)
        self.port, self.fates = redis.port, []
        self.url = redis.fresh_url().replace(str(redis.port), str(self.server_address[1]), 1)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()


class Relaying(socketserver.BaseRequestHandler):
    def handle(self):
        fates = self.server.fates
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as redis:
            while sent := self.request.recv(1 << 20):
                is_change = b'"puts":[[' in sent and b'"shelf":"traces"' not in sent
                fate = fates.pop(0) if is_change and fates else "arrives"
                if fate == "request lost":
                    return
                redis.sendall(sent)
                reply = redis.recv(1 << 20)
                if fate == "reply lost":
                    return
                self.request.sendall(reply)


@pytest.fixture
def relay(redis):
    started = Relay(redis)
    yield started
    started.shutdown()
    started.server_close()


@pytest.mark.parametrize("fate", ["reply lost", "request lost"])
@pytest.mark.parametrize("step", ["claim", "rate limit", "settlement"])
def test_one_lost_message_changes_nothing(make, server, relay, step, fate):
    reach = make(post(server.url, rate_limit="3/hour"), store=relay.url)
    assert reach.invoke("t", FIVE).ok
    relay.fates += ["arrives"] * ["claim", "rate limit", "settlement"].index(step) + [fate]
    assert [reach.invoke("t", FIVE, idempotency_key="k").source for _ in range(2)] == ["live", "duplicate"]
    assert [reach.invoke("t", FIVE).ok for _ in range(2)] == [True, False]
    assert (len(server.seen), relay.fates, reach.unknown_writes()) == (3, [], [])


def test_a_claim_that_was_never_confirmed_is_taken_back_for_other_processes_too(make, server, relay):
    first, second = (make(post(server.url), store=relay.url) for _ in range(2))
    assert first.invoke("t").ok
    relay.fates += ["reply lost"] * 2
    assert first.invoke("t", FIVE, idempotency_key="k").error.code == "store_down"
    assert (second.invoke("t", FIVE, idempotency_key="k").source, len(server.seen)) == ("live", 2)


def test_a_replay_that_was_never_confirmed_does_not_use_up_the_earlier_write(make, server, relay):
    reach = make(post(server.url), store=relay.url)
    with reach.context(job="j"):
        reach.invoke("t", FIVE)
    with reach.context(job="j"):
        relay.fates += ["arrives", "reply lost", "reply lost"]
        assert reach.invoke("t", FIVE).error.code == "store_down"
        assert (reach.invoke("t", FIVE).source, len(server.seen)) == ("duplicate", 1)


def test_while_redis_is_down_writes_are_refused_and_reads_run_and_then_it_recovers(make, server):
    with RedisServer(requirepass="hunter2-secret") as redis:
        tools = post(server.url), entry(server.url, "read", cache={"ttl_s": 99}, rate_limit="99/s")
        heard = []
        reach = make(*tools, store=redis.url, on_event=heard.append)
        assert reach.invoke("t", FIVE, idempotency_key="k").ok
        redis.kill()
        refused = reach.invoke("t", FIVE)
        assert refused.error.code == "store_down" and "not sent" in refused.text and reach.invoke("read").ok
        with pytest.raises(StoreError, match=f"Redis at 127.0.0.1:{redis.port} cannot be used") as caught:
            reach.unknown_writes()
        assert "hunter2" not in f"{traceback.format_exception(caught.value)}{heard}{reach._services.store}"
        redis.start()
        assert reach.invoke("t", FIVE, idempotency_key="k").source == "duplicate"
        assert [sent.method for sent in server.seen] == ["POST", "GET"]


def test_a_write_during_which_redis_died_is_settled_for_everyone_once_it_is_back(make, server):
    with RedisServer() as redis:
        url = server.on("/", lambda seen: redis.kill() or {"n": 1})
        first, second = (make(post(url), store=redis.url) for _ in range(2))
        assert first.invoke("t", idempotency_key="k").status == "success"
        redis.start()
        assert (second.invoke("t", idempotency_key="k").data, len(server.seen)) == ({"n": 1}, 1)


def test_only_the_first_call_waits_for_a_redis_that_hangs(make, server, redis, eventually):
    url = f"{redis.fresh_url()}&socket_timeout=1"
    reach = make(post(server.url), entry(server.url, "read", cache={"ttl_s": 99}), store=url)
    with redis.frozen():
        assert reach.invoke("t", FIVE, idempotency_key="k").error.code == "store_down"
        assert all(reach.invoke("read").ok for _ in range(200))  # With a wait for each, this would time out.
        with pytest.raises(StoreError, match="does not answer"):
            reach.events()
    eventually(lambda: reach.invoke("t", FIVE, idempotency_key="k").ok)
    assert [sent.method for sent in server.seen].count("POST") == 1


async def test_a_caller_cancelled_during_its_claim_leaves_its_key_free(make, server, redis):
    reach = make(post(server.url), store=redis.fresh_url())
    await reach.ainvoke("t")
    with redis.frozen(), pytest.raises(TimeoutError):
        await asyncio.wait_for(reach.ainvoke("t", FIVE, idempotency_key="k"), 0.1)
    async with asyncio.timeout(30):
        assert (await reach.ainvoke("t", FIVE, idempotency_key="k")).source == "live"


def call_often(reach, results):
    async def calls():
        keyed = [reach.ainvoke("t", FIVE, idempotency_key="k") for _ in range(50)]
        return await asyncio.gather(*keyed, *[reach.ainvoke("limited") for _ in range(50)])

    results.put([(response.tool_id, response.ok, response.source) for response in asyncio.run(calls())])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_share_one_key_and_one_limit(make, server, redis):
    limited = entry(f"{server.url}/limited", "limited", rate_limit="70/day")
    reach = make(post(server.on("/", lambda seen: time.sleep(0.2))), limited, store=redis.fresh_url())
    reach.unknown_writes()
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    children = [forking.Process(target=call_often, args=(reach, results), daemon=True) for _ in range(3)]
    for child in children:
        child.start()
    call_often(reach, results)
    assert Counter(result for _ in range(4) for result in results.get(timeout=60)) == {
        ("t", True, "live"): 1,
        ("t", True, "duplicate"): 199,
        ("limited", True, "live"): 70,
        ("limited", False, "live"): 130,
    }
    assert (len(server.to("/")), len(server.to("/limited"))) == (1, 70)


def write_often(reach, results):
    async def one_after_another():
        return [(await reach.ainvoke("t")).status for _ in range(5)]

    async def calls():
        return await asyncio.gather(*[one_after_another() for _ in range(20)])

    results.put(asyncio.run(calls()))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_same_writes_from_several_processes_do_not_get_in_each_others_way(make, redis):
    reach, forking = make(entry(lambda: 1), store=redis.fresh_url()), multiprocessing.get_context("fork")
    results, client = forking.Queue(), redis.client()
    client.config_resetstat()
    for _ in range(3):
        forking.Process(target=write_often, args=(reach, results), daemon=True).start()
    assert [results.get(timeout=60) for _ in range(3)] == [[["success"] * 5] * 20] * 3
    assert client.info("commandstats")["cmdstat_evalsha"]["calls"] < 300 * 4


def test_a_full_ledger_refuses_sooner_than_forget_an_unknown(make, redis, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_BYTES", 30_000)
    reach = make(entry(lambda n: 1 / max(n, 0)), store=redis.fresh_url())
    assert all(reach.invoke("t", {"n": n}, idempotency_key=str(n)).ok for n in range(1, 200))
    assert reach.invoke("t", {"n": 199}, idempotency_key="199").source == "duplicate"
    outcomes = Counter(reach.invoke("t", {"n": -n}).error.code for n in range(60))
    assert outcomes["store_down"] > 0 and len(reach.unknown_writes()) == outcomes["tool_raised"] > 20


async def test_a_cache_cannot_fill_a_small_redis_and_a_full_one_refuses_writes(make, server):
    with RedisServer(maxmemory="8mb", maxmemory_policy="volatile-lru") as redis:
        store, reach = open_store(redis.url), make(post(server.url), store=redis.url)
        for n in range(200):
            await store.cache.put(str(n), CachedRead("x" * 100_000, 0, 0), time.time() + 99)
        assert [bool((await store.cache.get(n, "u"))[0]) for n in ("0", "199")] == [False, True]
        assert (await reach.ainvoke("t", idempotency_key="k")).ok
        redis.client().config_set("maxmemory", "1mb")
        assert (await reach.ainvoke("t")).error.code == "store_down"
        assert (await reach.ainvoke("t", idempotency_key="k")).source == "duplicate"
        store.close()


def test_what_has_expired_leaves_nothing_behind(make, redis, advance):
    url = redis.fresh_url()
    reach, prefix, client = make(entry(lambda n: n), store=url), url.rpartition("=")[2], redis.client()
    with reach.context(job="j"):
        for n in range(20):
            reach.invoke("t", {"n": n}, idempotency_key=str(n))
    advance(90_000)
    reach.invoke("t", {"n": 1})
    assert sorted(client.keys(f"{prefix}:ledger*")) == [
        f"{prefix}:ledger:{name}" for name in ("bytes", "changes")
    ]
    assert client.get(f"{prefix}:ledger:bytes") == "0"


def test_settings_and_the_format_are_checked_at_start():
    with RedisServer(maxmemory="50mb", maxmemory_policy="allkeys-lru", appendonly="no") as redis:
        with pytest.raises(StoreError, match=r"allkeys-lru.*Set it to noeviction"):
            open_store(redis.url)
        client = redis.client()
        client.config_set("maxmemory-policy", "noeviction")
        with pytest.warns(DurabilityWarning, match="appendonly no"):
            open_store(redis.url).close()
        client.config_set("appendonly", "yes", "appendfsync", "everysec")
        with pytest.warns(DurabilityWarning, match="appendfsync everysec"):
            open_store(redis.url).close()
        assert client.getset("reach:format", 99) == "1"
        with pytest.raises(StoreError, match="format 99"):
            open_store(redis.url)


def test_a_user_without_config_and_with_only_our_keys_will_do(make, server, redis):
    redis.client().execute_command("ACL SETUSER app on >pw ~team:* &team:* +@all -@admin")
    reach = make(post(server.url), store=f"redis://app:pw@127.0.0.1:{redis.port}/3?prefix=team")
    assert [reach.invoke("t", idempotency_key="k").source for _ in range(2)] == ["live", "duplicate"]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("redis://:hunter2@127.0.0.1:{port}", "password"),
        ("redis://ann:hunter2@127.0.0.1:{port}", "password"),
        ("redis://:hunter2@127.0.0.1:{closed}", "refused"),
        ("redis://:hunter2/x@127.0.0.1:{port}", "Percent-encode"),
        ("redis://ann:hunter2#x@127.0.0.1:{port}", "Percent-encode"),
        ("redis://127.0.0.1:{port}/hunter2", "is given as"),
        ("redis://127.0.0.1:{port}?prefx=hunter2", "Did you mean 'prefix'"),
        ("redis://127.0.0.1:{port}?prefix=hunter2*", "letters"),
        ("redis://127.0.0.1:{port}?socket_timeout=hunter2", "wrong value"),
        ("redis://127.0.0.1:{port}/99", "out of range"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(redis, url, said):
    with pytest.raises(StoreError, match=said) as caught:
        open_store(url.format(port=redis.port, closed=free_port()))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_tls_checks_the_servers_certificate(make, server, tmp_path):
    authority, port, pem = trustme.CA(), free_port(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with RedisServer(tls_port=port, tls_cert_file=pem, tls_key_file=pem, tls_auth_clients="no"):
        with pytest.raises(StoreError, match="certificate verify failed"):
            open_store(f"rediss://127.0.0.1:{port}")
        reach = make(post(server.url), store=f"rediss://127.0.0.1:{port}?ssl_ca_certs={tmp_path}/ca.pem")
        assert reach.invoke("t").ok
