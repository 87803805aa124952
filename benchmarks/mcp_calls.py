"""MCP calls: the gateway beside FastMCP's server, and the connector beside LangChain's own MCP adapter.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install "langchain[mcp]" fastmcp "uvicorn[standard]" aiohttp
    python benchmarks/mcp_calls.py --peer-python /tmp/peers/bin/python

Both servers put one tool in front of the same upstream, and get the same requests from a bare HTTP client.
Both clients call the same server as LangChain tools, each in a process of its own. Contenders take turns in
short rounds, and each figure is the median round. CPU time is the contender's own process's.
"""

import argparse
import asyncio
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import upstream

PEERS = str(Path(__file__).with_name("mcp_contenders.py"))
TOKEN = "benchmark-token-0123456789"
MODERN, OLDER = "2026-07-28", "2025-11-25"
Round = Callable[[int, int], Awaitable[Any]]
Contender = tuple[Round, psutil.Process]


@contextlib.contextmanager
def started(*command: str) -> Iterator[subprocess.Popen[str]]:
    env = {**os.environ, "REACH_TOKEN": TOKEN}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


async def url_when_up(port: str, server: subprocess.Popen[str]) -> str:
    async with asyncio.timeout(60):
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", int(port))):
                return f"http://127.0.0.1:{port}/mcp"
            await asyncio.sleep(0.1)
    raise SystemExit(f"It did not start: {server.args}")


async def bare_client(http: aiohttp.ClientSession, url: str, version: str, tool: str, size: int) -> Round:
    headers = {"accept": "application/json, text/event-stream", "authorization": f"Bearer {TOKEN}"}
    params: dict[str, Any] = {"name": tool}
    if version == MODERN:
        prefix = "io.modelcontextprotocol/"
        params["_meta"] = {f"{prefix}protocolVersion": version, f"{prefix}clientCapabilities": {}}
        headers |= {"mcp-method": "tools/call", "mcp-name": tool}
    headers["mcp-protocol-version"] = version

    async def calls(count: int, worker: int) -> None:
        for number in range(count):
            identity = f"{worker}-{number}"
            own = {**params, "arguments": {"size": size, "order": identity}}
            call = {"jsonrpc": "2.0", "id": identity, "method": "tools/call", "params": own}
            async with http.post(url, json=call, headers=headers) as reply:
                body = await reply.read()
            assert b"lorem" in body and b'"isError":true' not in body, body[:300]

    return lambda count, width: asyncio.gather(*(calls(count // width, worker) for worker in range(width)))


async def compare(label: str, contenders: list[Contender], count: int, width: int, rounds: int) -> None:
    rates: list[list[float]] = [[], []]
    cpu_ms = [0.0, 0.0]
    for number in range(rounds + 1):
        for index, (run, process) in enumerate(contenders):
            cpu, clock = sum(process.cpu_times()[:2]), time.perf_counter()
            await run(count, width)
            if number:
                rates[index].append(count / (time.perf_counter() - clock))
                cpu_ms[index] += (sum(process.cpu_times()[:2]) - cpu) / (count * rounds) * 1000
    theirs, ours = map(statistics.median, rates)
    print(
        f"| {label}, {width} in flight | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.1f}x "
        f"| {cpu_ms[0]:.2f} | {cpu_ms[1]:.2f} |",
        flush=True,
    )


def heading(subject: str, peer: str) -> None:
    print(
        f"\n| {subject} | {peer}, calls/s | Agent-Reach, calls/s | Ratio | {peer}, CPU ms | Agent-Reach, CPU ms |"
    )
    print("|---|---|---|---|---|---|")


async def servers(peer_python: str, base: str, folder: str, rounds: int) -> None:
    parameters = {"size": "integer", "order": "string"}
    tools = [
        {
            "tool_id": name,
            "description": "Rows.",
            "parameters": parameters,
            "endpoint": f"{method} {base}/rows/{{size}}",
        }
        for name, method in (("read", "GET"), ("read_many", "GET"), ("write", "POST"))
    ]
    Path(folder, "r.json").write_text(json.dumps({"tools": tools}))
    ports = free_port(), free_port()
    serve = ["-m", "agent_reach_lc", "serve", "-r", f"{folder}/r.json", "--port", ports[1]]
    with (
        started(peer_python, PEERS, "fastmcp", ports[0], base) as theirs,
        started(sys.executable, *serve) as ours,
    ):
        urls = await url_when_up(ports[0], theirs), await url_when_up(ports[1], ours)
        heading("Server", "FastMCP")
        async with aiohttp.ClientSession() as http:
            for label, version, tool, size, count, width in (
                ("Read, 200 B", MODERN, "read", 200, 60, 1),
                ("Read, 200 B", MODERN, "read", 200, 256, 32),
                ("Write, 200 B", MODERN, "write", 200, 256, 32),
                (f"Read, 200 B, {OLDER}", OLDER, "read", 200, 256, 32),
                ("Read, 200 KB", MODERN, "read_many", 200_000, 32, 8),
            ):
                contenders = [
                    (await bare_client(http, url, version, tool, size), psutil.Process(child.pid))
                    for url, child in zip(urls, (theirs, ours), strict=True)
                ]
                await compare(label, contenders, count, width, rounds)


def remote(child: Any, size: int) -> Contender:
    async def run(count: int, width: int) -> None:
        print(count, width, size, file=child.stdin, flush=True)
        assert child.stdout.readline() == "done\n"

    return run, psutil.Process(child.pid)


async def clients(peer_python: str, rounds: int) -> None:
    port = free_port()
    with started(sys.executable, PEERS, "sdk", port) as server:
        heading("Client", "langchain.mcp")
        for transport, target in (("stdio", "stdio"), ("HTTP", await url_when_up(port, server))):
            with (
                started(peer_python, PEERS, "adapter", target) as theirs,
                started(sys.executable, PEERS, "reach", target) as ours,
            ):
                for label, size, count, width in (
                    ("200 B", 200, 60, 1),
                    ("200 B", 200, 160, 32),
                    ("200 KB", 200_000, 10, 1),
                ):
                    contenders = [remote(theirs, size), remote(ours, size)]
                    await compare(f"{transport}, {label}", contenders, count, width, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--peer-python", required=True, help="An interpreter that has FastMCP and langchain[mcp]."
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("servers", "clients"))
    given = parser.parse_args()
    if given.only != "clients":
        with upstream.running() as base_url, tempfile.TemporaryDirectory() as scratch:
            asyncio.run(servers(given.peer_python, base_url, scratch, given.rounds))
    if given.only != "servers":
        asyncio.run(clients(given.peer_python, given.rounds))
