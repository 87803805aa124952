"""What each store adds to a call, and how quickly tasks run. It needs `redis-server`.

The tools are async functions that do nothing, so the figures are the pipeline and the store alone. Bare Docket,
which neither records writes nor checks calls, is the floor for tasks on Redis.
"""

import argparse
import asyncio
import contextlib
import itertools
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from docket import Docket, Worker

from agent_reach_lc import Reach

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.redis import RedisServer

IN_FLIGHT = 64
Call = Callable[[], Awaitable[Any]]
_numbers = itertools.count()


async def nothing(n: int = 0) -> int:
    return n


def open_reach(store: str | None) -> Reach:
    kinds: dict[str, dict[str, Any]] = {
        "read": {"read_only": True},
        "cached": {"read_only": True, "cache": {"ttl_s": 600}, "upstream": "other"},
        "limited": {"read_only": True, "rate_limit": "100000000/s"},
        "write": {},
        "task": {"mode": "task"},
    }
    tools = [
        {"tool_id": name, "description": name, "endpoint": nothing, **keys} for name, keys in kinds.items()
    ]
    return Reach.from_registry({"tools": tools}, store=store)


def cases(reach: Reach) -> dict[str, Call]:
    async def call(tool: str, n: int = 0, key: str | None = None) -> None:
        response = await reach.ainvoke(tool, {"n": n}, idempotency_key=key)
        if response.task_id:
            response = await reach.tasks.aresult(response.task_id)
        assert response.ok, response.text

    return {
        "Read": lambda: call("read"),
        "Read from the cache": lambda: call("cached"),
        "Read under one rate limit": lambda: call("limited"),
        "Write": lambda: call("write", next(_numbers)),
        "The same write, with no key": lambda: call("write"),
        "Write with a new key": lambda: call("write", key=str(next(_numbers))),
        "Repeat of a key": lambda: call("write", key="same"),
        "Task, from call to result": lambda: call("task", next(_numbers)),
    }


async def measure(call: Call, seconds: float) -> str:
    """The median time of one call alone, and the calls a second with many in flight."""

    async def repeat(until: float) -> list[float]:
        times = []
        while (began := time.perf_counter()) < until:
            await call()
            times.append(time.perf_counter() - began)
        return times

    await call()
    alone = statistics.median(await repeat(time.perf_counter() + seconds))
    began = time.perf_counter()
    together = await asyncio.gather(*[repeat(began + seconds) for _ in range(IN_FLIGHT)])
    return f"{alone * 1000:.2f} ms, {sum(map(len, together)) / (time.perf_counter() - began):,.0f}/s"


async def column(store: str | None, seconds: float) -> dict[str, str]:
    async with open_reach(store) as reach:
        working = asyncio.create_task(reach.tasks.awork())
        figures = {name: await measure(call, seconds) for name, call in cases(reach).items()}
        working.cancel()
        await asyncio.wait([working])
    return figures


async def bare_docket(url: str, seconds: float) -> str:
    async with Docket(url=url) as docket, Worker(docket, concurrency=50) as worker:
        docket.register(nothing)
        working = asyncio.create_task(worker.run_forever())

        async def call() -> None:
            await (await docket.add(nothing)(1)).get_result()

        figure = await measure(call, seconds)
        working.cancel()
        await asyncio.wait([working])
    return figure


async def main(seconds: float) -> None:
    warnings.filterwarnings("ignore", "Redis at")
    with contextlib.ExitStack() as stack:
        durable = stack.enter_context(RedisServer())
        stores = {
            "Memory": None,
            "File": f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/reach.db",
            "Redis": durable.url,
            "Redis, appendfsync everysec": stack.enter_context(RedisServer(appendfsync="everysec")).url,
        }
        columns = [await column(store, seconds) for store in stores.values()]
        print(f"Each cell: one call alone, and calls a second with {IN_FLIGHT} in flight.\n")
        print(f"| Call | {' | '.join(stores)} |\n|{'---|' * (len(stores) + 1)}")
        for name in columns[0]:
            print(f"| {name} | {' | '.join(figures[name] for figures in columns)} |")
        print(f"\nA task on bare Docket, on the same Redis: {await bare_docket(durable.url, seconds)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    asyncio.run(main(parser.parse_args().seconds))
