"""What default tracing adds to a loopback call, and how fast a store of a million spans is read.

Traced and untraced calls take turns, so that a busy moment slows both, and the writer's CPU time is added.
"Flat out" compares whole rounds of back-to-back calls, with the writer running; it needs a quiet machine.
"""

import argparse
import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import upstream

from agent_reach_lc import Reach, ReachToolkit, Tracing
from agent_reach_lc.caller import Caller
from agent_reach_lc.tracing.spans import OpenSpan

PARAMETERS = {"city": "string", "days": "integer"}
ARGUMENTS = {"city": "Hangzhou", "days": 3}
CALL = {"type": "tool_call", "id": "call_1", "name": "rows", "args": ARGUMENTS}
TOOLS, DAYS = 200, 7


class Side:
    """One way to make a call, with tracing on or off."""

    def __init__(self, url: str, way: str, **options: Any) -> None:
        entry = {"tool_id": "rows", "description": "Fetch rows.", "endpoint": url, "parameters": PARAMETERS}
        self.reach, self._way = Reach.from_registry({"tools": [entry]}, **options), way
        self._tool = ReachToolkit(self.reach).get_tool("rows") if way == "LangChain tool" else None
        assert self.reach.invoke("rows", ARGUMENTS).status == "success"

    async def call(self) -> float:
        started = time.perf_counter()
        if self._tool:
            self._tool.invoke(CALL)
        elif self._way == "invoke":
            self.reach.invoke("rows", ARGUMENTS)
        else:
            await self.reach.ainvoke("rows", ARGUMENTS)
        return time.perf_counter() - started

    async def flat_out(self, calls: int) -> float:
        started = time.perf_counter()
        for _ in range(calls):
            await self.call()
        await self.reach.recorder.flush()
        return time.perf_counter() - started


async def in_turns(off: Side, on: Side, calls: int) -> tuple[float, float, float]:
    """A call's time, what tracing adds to it, and the writer's CPU time for it."""
    with on.reach.recorder._writing:  # Or the writer would slow both sides, and so go unseen.
        pairs = [(await off.call(), await on.call()) for _ in range(calls // 2)]
        pairs += [(await on.call(), await off.call())[::-1] for _ in range(calls // 2)]
        started = time.process_time()
    await on.reach.recorder.flush()
    writing = (time.process_time() - started) / calls
    without, with_it = map(statistics.median, zip(*pairs, strict=True))
    return without, with_it - without, writing


async def overhead(base: str, folder: str, rounds: int) -> None:
    print(
        "| Call | Untraced | Added to the call | Writer's CPU | Both | Flat out |\n|---|---|---|---|---|---|"
    )
    for way, size, calls, in_file in (
        ("ainvoke", 200, 500, False),
        ("invoke", 200, 500, False),
        ("invoke", 200, 500, True),
        ("LangChain tool", 200, 500, False),
        ("invoke", 200_000, 20, False),
    ):
        store = f"sqlite:///{folder}/calls.db" if in_file else None
        off, on = (Side(f"{base}/rows/{size}", way, tracing=is_on, store=store) for is_on in (False, True))
        turns = [await in_turns(off, on, calls) for _ in range(rounds)]
        call, added, writing = map(statistics.median, zip(*turns, strict=True))
        slower = statistics.median(
            [await on.flat_out(calls) / await off.flat_out(calls) for _ in range(rounds)]
        )
        assert on.reach.traces.stats()[0].calls == 2 * rounds * calls + 1
        label = f"{way}, {size:,} B{', file store' if in_file else ''}"
        times = " | ".join(f"{seconds * 1e6:,.0f} µs" for seconds in (call, added, writing))
        print(f"| {label} | {times} | {(added + writing) / call:+.1%} | {slower - 1:+.1%} |", flush=True)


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
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--spans", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.rounds:
            with upstream.running() as running:
                asyncio.run(overhead(running, scratch, given.rounds))
        if given.spans:
            reading(scratch, given.spans)
