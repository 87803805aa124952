"""`ReachClient` and one `reach serve` process beside FastMCP's HTTP server, on the same upstream.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install fastmcp "uvicorn[standard]" aiohttp
    python benchmarks/gateway.py --peer-python /tmp/peers/bin/python

FastMCP runs at its fastest: stateless, with JSON replies, no log and no token. The gateway runs with its defaults,
so it also checks a token, traces each call and records each write. The two take turns in short rounds, and each
figure is the median round. CPU time is the server's, for one call. MCP against MCP is in `mcp_calls.py`.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import aiohttp
import httpx2
import psutil
import upstream
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_calls import (
    MODERN,
    PEERS,
    TOKEN,
    Round,
    bare_client,
    compare,
    free_port,
    heading,
    started,
    url_when_up,
)

from agent_reach_lc import ReachClient

CASES = (
    ("Read, 200 B", "read", 200, 64, 1),
    ("Read, 200 B", "read", 200, 256, 32),
    ("Write, 200 B", "write", 200, 256, 32),
    ("Read, 200 KB", "read", 200_000, 16, 8),
)
ORDERS = map(str, itertools.count())
Driver = Callable[[str, int], Awaitable[Round]]


def rounds_of(call: Callable[[], Awaitable[None]]) -> Round:
    async def calls(count: int) -> None:
        for _ in range(count):
            await call()

    return lambda count, width: asyncio.gather(*(calls(count // width) for _ in range(width)))


@contextlib.asynccontextmanager
async def bare(url: str) -> AsyncIterator[Driver]:
    async with aiohttp.ClientSession() as http:
        yield lambda tool, size: bare_client(http, url, MODERN, tool, size)


@contextlib.asynccontextmanager
async def official(url: str) -> AsyncIterator[Driver]:
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {TOKEN}"}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):

        async def driver(tool: str, size: int) -> Round:
            async def call() -> None:
                assert not (await client.call_tool(tool, {"size": size, "order": next(ORDERS)})).is_error

            return rounds_of(call)

        await client.list_tools()
        yield driver


@contextlib.asynccontextmanager
async def reach_client(url: str) -> AsyncIterator[Driver]:
    async with ReachClient(url.removesuffix("/mcp"), TOKEN) as client:

        async def driver(tool: str, size: int) -> Round:
            async def call() -> None:
                response = await client.ainvoke(tool, {"size": size, "order": next(ORDERS)})
                assert (response.status, response.source) == ("success", "live"), response

            return rounds_of(call)

        yield driver


COMPARISONS = {
    "client": ("ReachClient against the official MCP client", official),
    "client-bare": ("ReachClient against a bare HTTP client", bare),
}


def write_registry(path: Path, base: str, tools: int) -> Path:
    named = [("read", "GET"), ("write", "POST"), *((f"other{n}", "GET") for n in range(tools - 2))]
    shared = {"description": "Rows.", "parameters": {"size": "integer", "order": "string"}}
    entries = [
        {**shared, "tool_id": name, "endpoint": f"{method} {base}/rows/{{size}}"} for name, method in named
    ]
    path.write_text(json.dumps({"tools": entries}))
    return path


async def main(options: argparse.Namespace, base: str, folder: str) -> None:
    registry, ports = write_registry(Path(folder, "r.json"), base, options.tools), (free_port(), free_port())
    serve = [
        "serve",
        "-r",
        str(registry),
        "--port",
        ports[1],
        *(["--store", options.store] if options.store else []),
    ]
    with (
        started(options.peer_python, PEERS, "fastmcp", ports[0], base) as theirs,
        started(sys.executable, "-m", "agent_reach_lc", *serve) as ours,
    ):
        urls = await url_when_up(ports[0], theirs), await url_when_up(ports[1], ours)
        servers = psutil.Process(theirs.pid), psutil.Process(ours.pid)
        for name in options.only or COMPARISONS:
            title, to_theirs = COMPARISONS[name]
            heading(title, "FastMCP")
            async with to_theirs(urls[0]) as first, reach_client(urls[1]) as second:
                for label, tool, size, count, width in CASES:
                    contenders = [
                        (await first(tool, size), servers[0]),
                        (await second(tool, size), servers[1]),
                    ]
                    await compare(label, contenders, count, width, options.rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer-python", required=True, help="An interpreter that has FastMCP.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=COMPARISONS, action="append")
    parser.add_argument("--store", help="The gateway's store. By default it is in memory.")
    parser.add_argument("--tools", type=int, default=2, help="The size of the gateway's registry.")
    with upstream.running() as base_url, tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), base_url, scratch))
