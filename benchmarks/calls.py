"""One call through a LangChain tool, beside a hand-written `@tool` on a pooled httpx client.

The two take turns in short rounds, so that a busy moment slows both. Each figure is the median round.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import Any

import httpx
import upstream
from langchain_core.tools import BaseTool, StructuredTool

from agent_reach_lc import Reach, ReachToolkit

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
CALL = {"type": "tool_call", "id": "call_1", "name": "rows", "args": {"city": "Hangzhou", "days": 3}}
IN_FLIGHT = 64


def hand_written(method: str, url: str) -> BaseTool:
    client, async_client = httpx.Client(timeout=60), httpx.AsyncClient(timeout=60)
    place = "params" if method == "GET" else "json"

    def rows(city: str, days: int = 1) -> Any:
        """Fetch rows."""
        options: dict[str, Any] = {place: {"city": city, "days": days}}
        return client.request(method, url, **options).raise_for_status().json()

    async def arows(city: str, days: int = 1) -> Any:
        options: dict[str, Any] = {place: {"city": city, "days": days}}
        return (await async_client.request(method, url, **options)).raise_for_status().json()

    return StructuredTool.from_function(rows, arows)


def ours(method: str, url: str, store: str | None) -> BaseTool:
    entry = {"tool_id": "rows", "description": "Fetch rows.", "parameters": PARAMETERS}
    reach = Reach.from_registry(
        {"tools": [{**entry, "endpoint": {"method": method, "url": url}}]}, store=store
    )
    tool = ReachToolkit(reach).get_tool("rows")
    assert tool.invoke(CALL).artifact.status == "success"
    return tool


async def sync_round(tool: BaseTool, calls: int) -> None:
    for _ in range(calls):
        tool.invoke(CALL)


async def async_round(tool: BaseTool, calls: int) -> None:
    for _ in range(calls):
        await tool.ainvoke(CALL)


async def parallel_round(tool: BaseTool, calls: int) -> None:
    await asyncio.gather(*[async_round(tool, calls // IN_FLIGHT) for _ in range(IN_FLIGHT)])


async def compare(
    label: str,
    run: Callable[[BaseTool, int], Awaitable[None]],
    tools: list[BaseTool],
    calls: int,
    rounds: int,
) -> None:
    times: list[list[float]] = [[], []]
    for _ in range(rounds + 1):
        for tool, spent in zip(tools, times, strict=True):
            started = time.perf_counter()
            await run(tool, calls)
            spent.append((time.perf_counter() - started) / calls * 1000)
    theirs, mine = (statistics.median(spent[1:]) for spent in times)
    print(f"| {label} | {theirs:.2f} ms | {mine:.2f} ms | {theirs / mine:.1f}x |", flush=True)


async def main(rounds: int) -> None:
    print("| Call | Hand-written | Agent-Reach | Faster by |\n|---|---|---|---|")
    with upstream.running() as base, tempfile.TemporaryDirectory() as folder:
        for label, method, size, store, calls in (
            ("Read, 200 B", "GET", 200, None, 100),
            ("Write, 200 B", "POST", 200, None, 100),
            ("Write, 200 B, file store", "POST", 200, f"sqlite:///{folder}/reach.db", 30),
            ("Read, 200 KB", "GET", 200_000, None, 10),
            ("Read, 20 MB", "GET", 20_000_000, None, 1),
        ):
            url = f"{base}/rows/{size}"
            tools = [hand_written(method, url), ours(method, url, store)]
            count = rounds if calls > 1 else 3
            await compare(f"{label}, sync", sync_round, tools, calls, count)
            await compare(f"{label}, async", async_round, tools, calls, count)
            if size == 200:
                await compare(f"{label}, {IN_FLIGHT} in flight", parallel_round, tools, 5 * IN_FLIGHT, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    asyncio.run(main(parser.parse_args().rounds))
