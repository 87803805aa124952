"""What default tracing adds to a loopback call, and how fast a store of a million spans is read.

Tracing on and off take turns in short rounds. CPU time is this whole process's, and each round ends with a
flush, so the writer's work is in both figures.
"""

import argparse
import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import upstream

from agent_reach_lc import Reach, ReachToolkit, Tracing
from agent_reach_lc.caller import Caller
from agent_reach_lc.tracing.spans import OpenSpan

ARGUMENTS = {"city": "Hangzhou", "days": 3}
CALL = {"type": "tool_call", "id": "call_1", "name": "rows", "args": ARGUMENTS}
TOOLS, DAYS = 200, 7
Round = Callable[[], Awaitable[None]]


def round_of(url: str, way: str, calls: int, **options: Any) -> Round:
    entry = {"tool_id": "rows", "description": "Fetch rows.", "endpoint": url}
    reach = Reach.from_registry(
        {"tools": [{**entry, "parameters": {"city": "string", "days": "integer"}}]}, **options
    )
    tool = ReachToolkit(reach).get_tool("rows") if way == "LangChain tool" else None
    assert reach.invoke("rows", ARGUMENTS).status == "success"

    async def run() -> None:
        for _ in range(calls):
            if tool:
                tool.invoke(CALL)
            elif way == "invoke":
                reach.invoke("rows", ARGUMENTS)
            else:
                await reach.ainvoke("rows", ARGUMENTS)
        await reach.recorder.flush()
        assert reach.recorder.dropped == 0

    return run


async def overhead(base: str, folder: str, rounds: int) -> None:
    print(
        "| Call | Off: time | CPU | Tracing adds: time | CPU | CPU, of the call's time |\n|---|---|---|---|---|---|"
    )
    for way, size, calls, in_file in (
        ("ainvoke", 200, 500, False),
        ("invoke", 200, 500, False),
        ("invoke", 200, 500, True),
        ("LangChain tool", 200, 500, False),
        ("invoke", 200_000, 20, False),
    ):
        store = f"sqlite:///{folder}/calls.db" if in_file else None
        sides = [
            round_of(f"{base}/rows/{size}", way, calls, tracing=is_on, store=store) for is_on in (False, True)
        ]
        spent: list[list[tuple[float, float]]] = [[], []]
        for number in range(rounds + 1):
            for side in (0, 1) if number % 2 else (1, 0):
                wall, cpu = time.perf_counter(), time.process_time()
                await sides[side]()
                spent[side].append(
                    ((time.perf_counter() - wall) / calls, (time.process_time() - cpu) / calls)
                )
        off, on = (rows[1:] for rows in spent)
        wall, cpu = (statistics.median(row[n] for row in off) for n in (0, 1))
        more_wall, more_cpu = (
            statistics.median(b[n] - a[n] for a, b in zip(off, on, strict=True)) for n in (0, 1)
        )
        label = f"{way}, {size:,} B{', file store' if in_file else ''}"
        print(
            f"| {label} | {wall * 1e6:.0f} µs | {cpu * 1e6:.0f} µs | {more_wall / wall:+.1%} "
            f"| {more_cpu * 1e6:+.0f} µs, {more_cpu / cpu:+.1%} | {more_cpu / wall:+.1%} |",
            flush=True,
        )


def fill(reach: Reach, spans: int) -> str:
    """The worst case for a listing: each call is a trace of its own. They go through the real writer."""
    pick, now, oldest = random.Random(1), time.time(), ""
    for n in range(spans):
        caller = Caller.of(principal="rare" if n == 0 else f"user{pick.randrange(1000)}")
        span = OpenSpan(reach.recorder, "call", f"tool{pick.randrange(TOOLS)}", caller, None)
        span.started, span.duration_ms = (
            now - (1 - n / spans) * (DAYS - 1) * 86_400,
            pick.lognormvariate(4, 1),
        )
        span.status = "failed" if pick.random() < 0.02 else "success"
        span.facts = {"target": "GET https://example.com/rows", "upstream_status": 200, "tokens_saved": 90}
        span.content, span.weight, span.run.is_over = (
            {"input": ARGUMENTS, "output": "lorem ipsum " * 16},
            220,
            True,
        )
        span.submit()
        oldest = oldest or span.trace_id
        if n % 5000 == 4999:
            reach.recorder.drain()
    assert sum(tool.calls for tool in reach.traces.stats()) == spans
    return oldest


def reading(folder: str, spans: int) -> None:
    store = f"sqlite:///{folder}/million.db"
    with Reach.from_registry({}, store=store, tracing=Tracing(max_mb=4096)) as writer:
        oldest = fill(writer, spans)
    size = sum(file.stat().st_size for file in Path(folder).glob("million.db-traces*"))
    print(f"\n| {spans:,} spans, {TOOLS} tools, {size >> 20} MB | Time |\n|---|---|")
    traces = Reach.from_registry({}, store=store).traces

    def command(*words: str) -> Callable[[], Any]:
        whole = [sys.executable, "-m", "agent_reach_lc", *words, "--store", store]
        return lambda: subprocess.run(whole, check=True, capture_output=True).stdout

    for label, read in {
        "List the latest": traces.list,
        "List one tool's failures": lambda: traces.list(tool="tool7", failed=True),
        "List a principal who has only the oldest": lambda: traces.list(principal="rare"),
        "List a tool that has none": lambda: not traces.list(tool="tool7x"),
        "Get the oldest": lambda: traces.get(oldest),
        "Stats": traces.stats,
        "`reach traces`, with Python's start": command("traces"),
        "`reach stats`, with Python's start": command("stats"),
    }.items():
        times = []
        for _ in range(3):
            started = time.perf_counter()
            assert read()
            times.append(time.perf_counter() - started)
        print(f"| {label} | {statistics.median(times) * 1000:.0f} ms |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--spans", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.rounds:
            with upstream.running() as running:
                asyncio.run(overhead(running, scratch, given.rounds))
        if given.spans:
            reading(scratch, given.spans)
