"""For each connector, a real server that records notes and refuses the note `refuse`, behind a relay that breaks."""

import asyncio
import json
import os
import socketserver
import sqlite3
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from agent_reach_lc import ToolError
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
