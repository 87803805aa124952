"""Docket, which carries the ids of tasks through Redis to workers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import timedelta
from typing import Any

from agent_reach_lc.caller import new_id
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.errors import MissingExtra, StoreError
from agent_reach_lc.store.interfaces import Broker
from agent_reach_lc.tasks.board import TaskRecord

try:
    from docket import Docket, Worker
    from redis.exceptions import RedisError
except ImportError as error:
    raise MissingExtra("tasks") from error

_FUNCTION = "deliver"
_PATIENCE_S = 5.0
_IDLE_S = 30.0


class Queues:
    """For one event loop. It connects when used, also after closing."""

    def __init__(self, broker: Broker, deliver: Callable[[str], Awaitable[None]] | None) -> None:
        self._broker, self._deliver = broker, deliver or _for_workers
        self._idle: asyncio.TimerHandle | None = None
        self._dockets: dict[str, Docket] = {}
        self._opening, self._open = asyncio.Lock(), contextlib.AsyncExitStack()

    async def _docket(self, queue: str) -> Docket:
        async with self._opening:
            if queue not in self._dockets:
                name = f"{self._broker.prefix}:queue:{queue}"
                docket = Docket(name=name, url=self._broker.url, execution_ttl=timedelta(0))
                docket.register(self._deliver, names=[_FUNCTION])
                self._dockets[queue] = await self._open.enter_async_context(docket)
            return self._dockets[queue]

    async def add(self, record: TaskRecord) -> None:
        """Adding it again changes nothing while it is queued. Raises `StoreError`."""
        try:
            async with asyncio.timeout(_PATIENCE_S):
                docket = await self._docket(record.queue)
                await docket.add(_FUNCTION, key=f"{record.id}:{record.deliveries}")(record.id)
        except (RedisError, OSError) as error:
            raise StoreError(f"The queue in Redis cannot be used ({type(error).__name__}).") from None

    async def serve(
        self,
        queues: Sequence[str],
        concurrency: int,
        lease_s: float,
        beside: Callable[["Queues"], Coroutine[Any, Any, None]],
    ) -> None:
        """Take tasks until cancelled."""
        try:
            async with asyncio.TaskGroup() as group:
                for queue in queues:
                    group.create_task(self._serve_one(queue, concurrency, lease_s))
                group.create_task(beside(self))
        finally:
            await self.aclose()

    async def _serve_one(self, queue: str, concurrency: int, lease_s: float) -> None:
        worker = Worker(
            await self._docket(queue),
            name=f"reach-{new_id()[:12]}",
            concurrency=concurrency,
            redelivery_timeout=timedelta(seconds=lease_s),
            reconnection_delay=timedelta(seconds=1),
            schedule_automatic_tasks=False,
        )
        async with worker:
            await worker.run_forever()

    def close_when_idle(self) -> None:
        """An open Docket keeps listening to Redis, which a `Reach` that is never closed must not do for ever."""
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(_IDLE_S, lambda: bridge.start(self.aclose()))

    async def aclose(self) -> None:
        if self._idle:
            self._idle.cancel()
        async with self._opening:
            self._dockets.clear()
            await self._open.aclose()


async def _for_workers(task_id: str) -> None:
    """Docket wants a function even from a process that only adds tasks."""
