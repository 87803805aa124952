"""Each connector through `invoke` and a LangChain tool, beside a hand-written `@tool` on the same library.

The hand-written tools keep their connections, and do nothing else: no checks, no timeout in the database, no ledger,
and the whole result goes to the model. The three take turns in short rounds. Each figure is the median round.
It needs the `dev` extra, PostgreSQL and RabbitMQ, which it starts as the tests do.
"""

import argparse
import json
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import grpc
import httpx
import kombu
import sqlalchemy
from aiohttp import web
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessages
from langchain_core.tools import tool

from agent_reach_lc import Reach, ReachToolkit

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.grpc_server import GrpcServer, compile_protos
from tests.support.programs import Postgres, RabbitMQ, free_ports

SIZES = (1, 1000, 10_000)
ROUND_S = 0.08
QUERY = "query($count: Int!) { orders(first: $count) { id note customer_id price } }"
SELECT = "SELECT * FROM orders WHERE id < :count"
INSERT = "INSERT INTO counts VALUES (:count)"
Case = tuple[str, dict[str, Any], Callable[[int], Any], bool]
"""A label, our endpoint, the hand-written function, and whether it is a read."""


def rows(count: int) -> list[dict[str, Any]]:
    note = "Leave it with a neighbour if nobody is in, order {}"
    return [
        {"id": n, "note": note.format(n * 7919), "customer_id": f"c{n % 97}", "price": n / 4}
        for n in range(count)
    ]


def serve(descriptor_set: str, http_port: str, grpc_port: str, broker_url: str) -> None:
    """Answers from memory, so that the clients are what is timed."""
    replies = {count: json.dumps({"data": {"orders": rows(count)}}) for count in SIZES}
    service = GrpcServer(descriptor_set, port=int(grpc_port))
    pages = {count: service.Page(orders=rows(count)) for count in SIZES}
    service.on["List"] = lambda asked, context: pages[asked.count]

    def respond() -> None:
        connection = kombu.Connection(broker_url)
        producer = connection.Producer()

        def answer(body: Any, message: Any) -> None:
            to, correlation = message.properties["reply_to"], message.properties["correlation_id"]
            producer.publish(
                replies[body["count"]], to, correlation_id=correlation, content_type="application/json"
            )

        with connection.Consumer(kombu.Queue("requests"), callbacks=[answer], no_ack=True):
            while True:
                connection.drain_events()

    async def handle(request: web.Request) -> web.Response:
        return web.json_response(text=replies[(await request.json())["variables"]["count"]])

    if broker_url:
        threading.Thread(target=respond, daemon=True).start()
    app = web.Application()
    app.router.add_post("/", handle)
    web.run_app(app, host="127.0.0.1", port=int(http_port), access_log=None, print=None)


@contextmanager
def serving(descriptor_set: str, broker_url: str) -> Iterator[list[int]]:
    ports = free_ports(2)
    process = subprocess.Popen(
        [sys.executable, __file__, "--serve", descriptor_set, *map(str, ports), broker_url]
    )
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", ports[0])) == 0:
                    break
            time.sleep(0.1)
        yield ports
    finally:
        process.kill()
        process.wait()


def graphql_cases(port: int) -> Iterator[Case]:
    url, client = f"http://127.0.0.1:{port}/", httpx.Client()

    def query(count: int) -> Any:
        return (
            client.post(url, json={"query": QUERY, "variables": {"count": count}})
            .raise_for_status()
            .json()["data"]
        )

    yield "GraphQL (httpx)", {"type": "graphql", "url": url, "query": QUERY}, query, True


def sql_cases(label: str, url: str) -> Iterator[Case]:
    engine, select, insert = sqlalchemy.create_engine(url), sqlalchemy.text(SELECT), sqlalchemy.text(INSERT)
    with engine.begin() as setup:
        setup.exec_driver_sql("CREATE TABLE counts (count integer)")
        setup.exec_driver_sql(
            "CREATE TABLE orders (id integer PRIMARY KEY, note text, customer_id text, price numeric)"
        )
        setup.execute(
            sqlalchemy.text("INSERT INTO orders VALUES (:id, :note, :customer_id, :price)"), rows(max(SIZES))
        )

    def read(count: int) -> Any:
        with engine.connect() as connection:
            return json.dumps(
                [dict(row) for row in connection.execute(select, {"count": count}).mappings()], default=str
            )

    def write(count: int) -> Any:
        with engine.begin() as connection:
            return {"rows_affected": connection.execute(insert, {"count": count}).rowcount}

    yield label, {"type": "sql", "url": url, "query": SELECT, "max_rows": max(SIZES)}, read, True
    yield label, {"type": "sql", "url": url, "query": INSERT}, write, False


def grpc_cases(port: int, descriptor_set: str) -> Iterator[Case]:
    types = GetMessages(FileDescriptorSet.FromString(Path(descriptor_set).read_bytes()).file)
    listing, page = types["shop.Listing"], types["shop.Page"]
    stub = grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary(
        "/shop.Shop/List", listing.SerializeToString, page.FromString
    )

    def call(count: int) -> Any:
        reply = stub(listing(count=count), timeout=30)
        return MessageToDict(
            reply, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )

    endpoint = {"type": "grpc", "url": f"grpc://127.0.0.1:{port}", "method": "shop.Shop/List"}
    yield "gRPC", endpoint, call, True


def queue_cases(url: str) -> Iterator[Case]:
    connection, replies = kombu.Connection(url, transport_options={"confirm_publish": True}), []
    producer, reply_to = connection.Producer(), "amq.rabbitmq.reply-to"
    kombu.Queue("published")(producer.channel).declare()
    producer.channel.basic_consume(reply_to, no_ack=True, callback=replies.append)

    def publish(count: int) -> Any:
        producer.publish({"count": count}, "published", delivery_mode=2)
        return {"published": True}

    def ask(count: int) -> Any:
        producer.publish({"count": count}, "requests", reply_to=reply_to, correlation_id=uuid.uuid4().hex)
        while not replies:
            connection.drain_events(timeout=30)
        return json.loads(replies.pop().body)

    yield "RabbitMQ", {"type": "queue", "url": url, "queue": "requests", "reply": True}, ask, True
    yield "RabbitMQ", {"type": "queue", "url": url, "queue": "published"}, publish, False


def timed(call: Callable[[], Any], clock: Callable[[], float]) -> float:
    calls, started, ends = 0, clock(), time.perf_counter() + ROUND_S
    while not calls or time.perf_counter() < ends:
        call()
        calls += 1
    return (clock() - started) / calls * 1000


def compare(case: Case, count: int, rounds: int, clock: Callable[[], float]) -> None:
    label, endpoint, function, is_read = case
    entry = {
        "tool_id": "t",
        "description": "A tool.",
        "parameters": {"count": "integer"},
        "read_only": is_read,
    }
    call = {"type": "tool_call", "id": "call_1", "name": "t", "args": {"count": count}}
    with Reach.from_registry({"tools": [{**entry, "endpoint": endpoint}]}) as reach:
        theirs, ours = tool("t", description="A tool.")(function), ReachToolkit(reach).get_tool("t")
        message, their_text = ours.invoke(call), theirs.invoke(call).content
        assert message.artifact.status == "success", message.content
        contenders = [
            lambda: theirs.invoke(call),
            lambda: ours.invoke(call),
            lambda: reach.invoke("t", {"count": count}),
        ]
        times = [[timed(contender, clock) for contender in contenders] for _ in range(rounds)]
    hand, as_tool, direct = map(statistics.median, zip(*times, strict=True))
    print(
        f"| {label}, {f'read of {count:,} rows' if is_read else 'write'} | {hand:.2f} ms | {as_tool:.2f} ms "
        f"| {direct:.2f} ms | {hand / as_tool:.1f}x | {len(their_text):,} | {len(message.content):,} |",
        flush=True,
    )


def main(only: list[str], rounds: int, clock: Callable[[], float]) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        descriptor_set = compile_protos(Path(folder, "shop.binpb"))
        broker_url = stack.enter_context(RabbitMQ()).url if "queue" in only else ""
        http_port, grpc_port = stack.enter_context(serving(descriptor_set, broker_url))
        with closing(sqlite3.connect(f"{folder}/shop.db")) as database:
            database.execute("PRAGMA journal_mode=WAL")
        groups = {
            "graphql": lambda: graphql_cases(http_port),
            "sqlite": lambda: sql_cases("SQLite", f"sqlite:///{folder}/shop.db"),
            "postgres": lambda: sql_cases("PostgreSQL", stack.enter_context(Postgres()).url),
            "grpc": lambda: grpc_cases(grpc_port, descriptor_set),
            "queue": lambda: queue_cases(broker_url),
        }
        print("| Call | Hand-written | Our tool | `invoke` | Tool faster by | Their characters | Ours |")
        print("|---" * 7 + "|")
        for name in only:
            for case in groups[name]():
                for count in SIZES if case[3] else SIZES[:1]:
                    compare(case, count, rounds, clock)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["graphql", "sqlite", "postgres", "grpc", "queue"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--cpu", action="store_true", help="count this process's CPU time, for a busy machine"
    )
    parser.add_argument("--serve", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
    else:
        main(options.only, options.rounds, time.process_time if options.cpu else time.perf_counter)
