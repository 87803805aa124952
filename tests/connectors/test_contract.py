"""What every connector promises: a failed write is `failed` only if it provably did nothing, and else `unknown`.

Each rig is a real server that records notes, and refuses the note `refuse`. Faults come from a relay in between.
"""

import asyncio
import json
import os
import socketserver
import sqlite3
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from agent_reach_lc import ToolError
from agent_reach_lc.registry.endpoints import BUILT_IN
from tests.support.graphql_server import Shop
from tests.support.mcp import over_http, result
from tests.support.relay import Relay
from tests.support.server import status

NOTE = {"note": "n-o-t-e"}
KEY_AS_FIELD = {"idempotency": {"body_field": "key"}}


@dataclass
class Rig:
    endpoint: object
    effects: Callable[[], list]
    """The idempotency key of each write that took effect."""
    relay: Relay | None = None
    last_word: bytes = NOTE["note"].encode()
    """What the client says as a write takes effect."""
    keys: dict | None = None
    refusing: object = None

    def entry(self, **keys):
        tool = {
            "tool_id": "t",
            "description": "Take a note.",
            "parameters": {"note": "string"},
            "timeout_ms": 10_000,
        }
        return {**tool, "endpoint": self.endpoint, **(self.keys or {}), **keys}


@pytest.fixture
def http_rig(server, relay_to):
    keys, relay = [], relay_to(server.server_port)

    def take(seen):
        if seen.json["note"] == "refuse":
            return status(422)
        keys.append(seen.headers["idempotency-key"])
        return {"ok": True}

    server.on("/", take)
    return Rig(f"POST http://127.0.0.1:{relay.port}/", lambda: keys, relay)


@pytest.fixture
def graphql_rig(server, relay_to):
    shop, relay = Shop(), relay_to(server.server_port)
    server.on("/", shop.serve)
    query = "mutation($note: String!, $key: String) { place(note: $note, key: $key) { id } }"
    endpoint = {"type": "graphql", "url": f"http://127.0.0.1:{relay.port}/", "query": query}
    return Rig(endpoint, lambda: [order["key"] for order in shop.placed], relay, keys=KEY_AS_FIELD)


@pytest.fixture
def mcp_rig(server, relay_to):
    keys, relay = [], relay_to(server.server_port)

    def take(seen):
        arguments = seen.json["params"]["arguments"]
        if arguments["note"] == "refuse":
            return {"jsonrpc": "2.0", "id": seen.json["id"], "error": {"code": -32602, "message": "No."}}
        keys.extend(
            key for name, key in seen.json["params"]["_meta"].items() if "idempotency" in name.lower()
        )
        return result(seen)

    over_http(server, take)
    endpoint = {"type": "mcp", "url": f"http://127.0.0.1:{relay.port}/mcp", "tool": "take"}
    return Rig(endpoint, lambda: keys, relay)


def sql_rig(url, run, relay=None):
    table = f"t{uuid.uuid4().hex}"
    run(f"CREATE TABLE {table} (note text CHECK (note <> 'refuse'), key text)")
    endpoint = {"type": "sql", "url": url, "query": f"INSERT INTO {table} VALUES (:note, :key)"}
    return Rig(
        endpoint,
        lambda: [key for (key,) in run(f"SELECT key FROM {table}")],
        relay,
        b"n-o-t-e.*COMMIT",
        KEY_AS_FIELD,
    )


@pytest.fixture
def postgres_rig(postgres, relay_to):
    relay = relay_to(postgres.port)
    return sql_rig(postgres.url.replace(f":{postgres.port}/", f":{relay.port}/"), postgres.run, relay)


@pytest.fixture
def sqlite_rig(tmp_path):
    connection = sqlite3.connect(tmp_path / "notes.db", isolation_level=None)
    yield sql_rig(
        f"sqlite:///{tmp_path}/notes.db", lambda statement: connection.execute(statement).fetchall()
    )
    connection.close()


@pytest.fixture
def grpc_rig(start_grpc, relay_to):
    import grpc

    keys, service = [], start_grpc()

    def take(order, context):
        if order.note == "refuse":
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "No.")
        keys.append(dict(context.invocation_metadata())["idempotency-key"])
        return order

    service.on["Place"], relay = take, relay_to(service.port)
    endpoint = {"type": "grpc", "url": f"grpc://127.0.0.1:{relay.port}", "method": "shop.Shop/Place"}
    return Rig(endpoint, lambda: keys, relay)


@pytest.fixture
def queue_rig(rabbit, channel, new_queue, relay_to):
    keys, queue, relay = [], new_queue(), relay_to(rabbit.port)

    def effects():
        while message := channel.basic_get(queue, no_ack=True):
            keys.append(message.properties["message_id"])
        return keys

    endpoint = {
        "type": "queue",
        "url": rabbit.url.replace(f":{rabbit.port}/", f":{relay.port}/"),
        "queue": queue,
    }
    return Rig(endpoint, effects, relay, refusing={**endpoint, "queue": "no-such-queue"})


@pytest.fixture
def plugin_rig(install, relay_to, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(install()), prepend=os.pathsep)
    keys = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for message in map(json.loads, self.rfile):
                refused = message["note"] == "refuse"
                keys.extend([] if refused else [message["key"]])
                self.wfile.write(b'{"error": "No."}\n' if refused else b'{"ok": true}\n')

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as service:
        service.daemon_threads, service.block_on_close = True, False
        threading.Thread(target=service.serve_forever, args=(0.005,), daemon=True).start()
        relay = relay_to(service.server_address[1])
        yield Rig({"type": "lines", "host": "127.0.0.1", "port": relay.port}, lambda: keys, relay)
        service.shutdown()


@pytest.fixture
def python_rig():
    keys = []

    class Faults:
        """Does to a function what the relay does to a connection."""

        is_down, fault = False, None

        def stop(self):
            self.is_down = True

        def lose_reply_to(self, pattern, *, then_close=None):
            self.fault = "raise" if then_close else "hang"

    async def take(note: str, key: str):
        if faults.is_down or note == "refuse":
            raise ToolError("No.", retryable=faults.is_down)
        keys.append(key)
        fault, faults.fault = faults.fault, None
        if fault == "raise":
            raise ConnectionError
        await asyncio.sleep(60 if fault else 0)
        return {"ok": True}

    return Rig(take, lambda: keys, faults := Faults(), keys=KEY_AS_FIELD)


NETWORKED = ["http", "graphql", "mcp", "postgres", "grpc", "queue", "plugin"]
BREAKABLE = [*NETWORKED, "python"]
ALL = [*BREAKABLE, "sqlite"]


@pytest.fixture
def rig(request):
    return request.getfixturevalue(f"{request.param}_rig")


def over(names):
    return pytest.mark.parametrize("rig", names, indirect=True)


def test_every_built_in_type_has_a_rig():
    assert set(BUILT_IN) <= {*ALL, "sql"}


@over(ALL)
def test_a_write_lands_once_and_its_key_answers_a_repeat(make, rig):
    reach = make(rig.entry())
    first, again = (reach.invoke("t", NOTE, idempotency_key="k") for _ in range(2))
    assert (first.status, again.source, len(rig.effects())) == ("success", "duplicate", 1)
    assert first.upstream.method and first.upstream.url and all(rig.effects())


@over(ALL)
def test_a_write_that_is_turned_away_fails_and_frees_its_key(make, rig):
    reach = make(rig.entry(), rig.entry(tool_id="refusing", endpoint=rig.refusing or rig.endpoint))
    for _ in range(2):
        response = reach.invoke("refusing", {"note": "refuse"}, idempotency_key="k")
        assert (response.status, response.source, response.retries) == ("failed", "live", 0)
        assert response.error.no_effect and not response.error.is_outage
    assert reach.invoke("t", NOTE).status == "success" and len(rig.effects()) == 1


@over(ALL)
def test_a_dry_run_shows_the_request_and_sends_nothing(make, rig):
    reach = make(rig.entry())
    with reach.context(writes="dry_run"):
        response = reach.invoke("t", NOTE)
    assert (response.status, rig.effects()) == ("pending", [])
    assert NOTE["note"] in json.dumps(response.data) and not getattr(rig.relay, "connections", 0)


@over(BREAKABLE)
def test_a_write_that_never_left_is_retried_and_then_fails(make, rig):
    rig.relay.stop()
    reach = make(rig.entry())
    response = reach.invoke("t", NOTE)
    assert (response.status, response.retries, response.error.no_effect) == ("failed", 2, True)
    assert response.error.is_outage and not rig.effects() and not reach.unknown_writes()


@over(BREAKABLE)
def test_a_write_whose_connection_breaks_is_unknown_and_held(make, rig, eventually):
    reach = make(rig.entry())
    rig.relay.lose_reply_to(rig.last_word, then_close=lambda: eventually(rig.effects))
    response = reach.invoke("t", NOTE)
    assert (response.status, response.retries) == ("unknown", 0)
    assert reach.invoke("t", NOTE).error.code == "held"
    assert [write.upstream_key for write in reach.unknown_writes()] == rig.effects()


@over(BREAKABLE)
def test_a_write_whose_reply_never_comes_is_unknown(make, rig):
    reach = make(rig.entry(timeout_ms=1500), rig.entry(tool_id="first"))
    assert reach.invoke("first", NOTE).ok
    rig.relay.lose_reply_to(rig.last_word)
    response = reach.invoke("t", NOTE)
    assert (response.status, response.error.code, len(rig.effects())) == ("unknown", "timeout", 2)


@over(BREAKABLE)
async def test_a_cancelled_write_is_unknown(make, rig, eventually):
    reach = make(rig.entry())
    rig.relay.lose_reply_to(rig.last_word)
    call = asyncio.create_task(reach.ainvoke("t", NOTE))
    await asyncio.to_thread(eventually, rig.effects)
    call.cancel()
    await asyncio.wait([call])
    await asyncio.to_thread(eventually, reach.unknown_writes)
    assert (await reach.ainvoke("t", {"note": "another"})).ok and len(rig.effects()) == 2


@over(BREAKABLE)
def test_an_idempotent_write_is_sent_again_with_the_same_key(make, rig, eventually):
    rig.relay.lose_reply_to(rig.last_word, then_close=lambda: eventually(rig.effects))
    response = make(rig.entry(idempotent=True)).invoke("t", NOTE)
    first, second = rig.effects()
    assert (response.status, response.retries, first) == ("success", 1, second)


@over(NETWORKED)
def test_wherever_the_connection_is_cut_the_status_is_true(make, rig):
    for chunks in range(100):
        reach, before = make(rig.entry(max_retries=0)), len(rig.effects())
        rig.relay.cut_before(chunks)
        status, was_spared = reach.invoke("t", NOTE).status, rig.relay.mend()
        assert len(rig.effects()) - before in {"success": [1], "failed": [0], "unknown": [0, 1]}[status]
        reach.close()
        if was_spared:
            break
    assert chunks and status == "success"


@over(["postgres", "grpc", "queue"])
def test_a_connection_that_died_while_idle_costs_a_write_nothing(make, rig):
    reach = make(rig.entry(max_retries=0))
    assert reach.invoke("t", NOTE).ok
    rig.relay.hang_up()
    threading.Event().wait(0.3)  # A connection's end takes a moment to reach gRPC's own threads.
    assert (reach.invoke("t", NOTE).status, len(rig.effects()), rig.relay.connections) == ("success", 2, 2)


@over(ALL)
def test_it_serves_many_loops_and_threads_at_once(make, rig):
    reach = make(rig.entry())

    async def several():
        return await asyncio.gather(*(reach.ainvoke("t", NOTE) for _ in range(3)))

    with ThreadPoolExecutor(4) as threads:
        rounds = list(threads.map(lambda _: [*asyncio.run(several()), reach.invoke("t", NOTE)], range(6)))
    assert {response.status for responses in rounds for response in responses} == {"success"}
    assert len(set(rig.effects())) == len(rig.effects()) == 24


@over(NETWORKED)
def test_closing_leaves_no_connection(make, rig, eventually):
    with make(rig.entry()) as reach:
        assert reach.invoke("t", NOTE).ok
    eventually(lambda: rig.relay.open_connections == 0)


FORKS_AND_NEVER_CLOSES = """
import json, os, sys
from agent_reach_lc import Reach

reach = Reach.from_registry({"tools": [json.loads(sys.argv[1])]})
write = lambda: print(reach.invoke("t", {"note": "n"}).status, flush=True)
write()
if not os.fork():
    write()
    sys.exit()
assert os.wait()[1] == 0
write()
"""


@over([*NETWORKED, "sqlite"])
def test_a_program_may_fork_and_need_not_close(rig):
    command = [sys.executable, "-c", FORKS_AND_NEVER_CLOSES, json.dumps(rig.entry(max_retries=0))]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout.split(), ran.stderr) == (0, ["success"] * 3, "")
    assert len(rig.effects()) == 3
