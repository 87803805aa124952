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
from tests.support.mcp import AGREED, over_http
from tests.support.relay import Relay
from tests.support.server import status

NOTE = {"note": "n-o-t-e"}
KEY_AS_FIELD = {"idempotency": {"body_field": "key"}}
PIPES_TO_A_PORT = """
import _socket, os, select, sys

line = _socket.socket()
line.connect(("127.0.0.1", int(sys.argv[1])))
other_end = {0: line.fileno(), line.fileno(): 1}
while chunk := os.read(ready := select.select(other_end, [], [])[0][0], 65536):
    os.write(other_end[ready], chunk)
"""
"""A child that ends when the relay breaks its connection."""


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
def serve_lines(relay_to, request):
    """Answers each line of JSON with another, behind a relay."""

    def serve(answer):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                for reply in filter(None, map(answer, map(json.loads, self.rfile))):
                    self.wfile.write(json.dumps(reply).encode() + b"\n")

        service = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        service.daemon_threads, service.block_on_close = True, False
        threading.Thread(target=service.serve_forever, args=(0.005,), daemon=True).start()
        request.addfinalizer(service.server_close)
        request.addfinalizer(service.shutdown)
        return relay_to(service.server_address[1])

    return serve


def take_over_mcp(keys, message):
    reply = {"jsonrpc": "2.0", "id": message.get("id")}
    if message["method"] != "tools/call":
        return {**reply, "result": AGREED} if "id" in message else None
    if message["params"]["arguments"]["note"] == "refuse":
        return {**reply, "error": {"code": -32602, "message": "No."}}
    keys.append(message["params"]["_meta"]["agent-reach/idempotency-key"])
    return {**reply, "result": {"content": [{"type": "text", "text": "Noted."}]}}


@pytest.fixture
def mcp_stdio_rig(serve_lines):
    keys = []
    relay = serve_lines(lambda message: take_over_mcp(keys, message))
    child = {"command": "python", "args": ["-S", "-c", PIPES_TO_A_PORT, str(relay.port)]}
    return Rig({"type": "mcp", "tool": "take", **child}, lambda: keys, relay)


@pytest.fixture
def mcp_rig(server, relay_to):
    keys, relay = [], relay_to(server.server_port)
    over_http(server, lambda seen: take_over_mcp(keys, seen.json))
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
def plugin_rig(install, serve_lines, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(install()), prepend=os.pathsep)
    keys = []

    def take(message):
        if message["note"] == "refuse":
            return {"error": "No."}
        keys.append(message["key"])
        return {"ok": True}

    relay = serve_lines(take)
    return Rig({"type": "lines", "host": "127.0.0.1", "port": relay.port}, lambda: keys, relay)


@pytest.fixture
def python_rig():
    keys = []

    class Faults:
        """Does to a function what the relay does to a connection."""

        is_down, fault = False, None

        def stop(self):
            self.is_down = True

        def mend(self):
            self.fault = None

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
