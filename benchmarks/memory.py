"""Resident memory over many calls through one `Reach` with the default in-memory store. Needs Linux.

The store's tables are bounded by size, so calls that leave records raise memory until those tables are full.
Each workload runs in a new process.
"""

import argparse
import asyncio
import multiprocessing
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import upstream

from agent_reach_lc import Reach, ReachResponse

Workload = Callable[[Reach, int], Awaitable[ReachResponse]]
IN_FLIGHT = 16
SAMPLES = 10
CUT_EVERY = 100
CUT_BYTES = 200_000


def registry(base: str) -> dict[str, Any]:
    def entry(tool_id: str, method: str, size: int = 200, **keys: Any) -> dict[str, Any]:
        endpoint = f"{method} {base}/rows/{size}"
        return {
            "tool_id": tool_id,
            "description": "Rows.",
            "endpoint": endpoint,
            "parameters": {"n": "integer"},
            **keys,
        }

    return {
        "tools": [
            entry("read", "GET"),
            entry("write", "POST"),
            entry("cached", "GET", cache={"ttl_s": 3600}),
            # By the day, so that no bucket expires during the run.
            entry("limited", "GET", rate_limit={"rate": "100/day", "by": "principal"}),
            entry("large", "GET", CUT_BYTES),
        ]
    }


async def plain(reach: Reach, n: int) -> ReachResponse:
    return await reach.ainvoke("write" if n % 2 else "read", {"n": n})


async def mixed(reach: Reach, n: int) -> ReachResponse:
    """Every argument, key, job and principal is new, so each call leaves a record."""
    if n % CUT_EVERY == 0:
        response = await reach.ainvoke("large", {"n": n})
        assert response.handle, "The large result was not cut."
        return response
    match n % 4:
        case 0:
            return await reach.ainvoke("cached", {"n": n})
        case 1:
            return await reach.ainvoke("write", {"n": n}, idempotency_key=f"key-{n}")
        case 2:
            with reach.context(job=f"job-{n}"):
                return await reach.ainvoke("write", {"n": n})
        case _:
            return await reach.ainvoke("limited", {"n": n}, principal=f"user-{n}")


def resident_mb() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


async def sample(workload: Workload, base: str, marks: list[int]) -> list[float]:
    sizes = []
    async with Reach.from_registry(registry(base)) as reach:

        async def work(numbers: range) -> None:
            for n in numbers:
                response = await workload(reach, n)
                assert response.ok, response.text

        for start, end in zip([0, *marks], marks, strict=False):
            await asyncio.gather(*[work(range(start + lane, end, IN_FLIGHT)) for lane in range(IN_FLIGHT)])
            sizes.append(resident_mb())
    return sizes


def measure(workload: Workload, base: str, marks: list[int]) -> list[float]:
    return asyncio.run(sample(workload, base, marks))


def main(calls: int) -> None:
    started, step = time.monotonic(), calls // SAMPLES
    # The first mark comes once every tool's chain is built and its modules are loaded.
    marks = [step // 20, *range(step, calls + 1, step)]
    spawn = multiprocessing.get_context("spawn")
    with upstream.running() as base, ProcessPoolExecutor(2, spawn, max_tasks_per_child=1) as pool:
        runs = [pool.submit(measure, workload, base, marks) for workload in (plain, mixed)]
        columns = [run.result() for run in runs]
    print("| Calls | Plain reads and writes | Mix that leaves records |\n|---|---|---|")
    for mark, plain_mb, mixed_mb in zip(marks, *columns, strict=True):
        print(f"| {mark:,} | {plain_mb:.1f} MB | {mixed_mb:.1f} MB |")
    print(f"\n{time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200_000)
    options = parser.parse_args()
    if options.calls < SAMPLES:
        parser.error(f"--calls must be at least {SAMPLES}")
    main(options.calls)
