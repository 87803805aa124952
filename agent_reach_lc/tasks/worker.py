"""A worker: takes tasks from the queues, and sweeps for any that the queues have missed."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import StoreError
from agent_reach_lc.tasks.workshop import Workshop

if TYPE_CHECKING:
    from agent_reach_lc.tasks.queues import Queues

logger = logging.getLogger("agent_reach_lc")


class Worker:
    """Docket takes no new work after losing Redis, and does not stop, until its tasks return. So at such a
    time they are released: they return to Docket and run on, and their leases alone see to redelivery.
    """

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._running: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._passed_over: set[str] = set()
        """The tasks that waited at the last sweep though there was room, unless any has been delivered since."""
        self._is_stopping = False

    async def work(self) -> None:
        """Until cancelled. It then lets its tasks finish, unless cancelled again."""
        workshop = self._workshop
        try:
            if workshop.broker is None:
                await self._keep_sweeping(None)
            else:
                queues = await in_thread(workshop.open_queues, self._on_delivery)
                names = ["tools", *(f"job:{name}" for name in workshop.handlers)]
                await queues.serve(names, workshop.concurrency, workshop.lease_s, self._keep_sweeping)
        finally:
            await self._drain()

    async def _on_delivery(self, task_id: str) -> None:
        self._passed_over = set()
        if task_id in self._running or self._is_stopping:
            return
        released = asyncio.Event()
        run = asyncio.create_task(self._workshop.deliver(task_id, released.set))
        self._running[task_id] = run, released
        run.add_done_callback(lambda _: self._running.pop(task_id)[1].set())
        await released.wait()

    async def _keep_sweeping(self, queues: "Queues | None") -> None:
        is_down = False
        try:
            while True:
                began = time.monotonic()
                was_down, is_down = is_down, not await self._sweep(queues, is_quiet=is_down)
                if was_down and not is_down:
                    logger.warning("The store is back.")
                # A long backlog takes long to sweep, and must not be all that a worker does.
                spent = 0 if is_down else time.monotonic() - began
                await asyncio.sleep(max(self._workshop.lease_s / 5, 10 * spent))
        finally:
            self._is_stopping = True
            self._release_all()

    async def _sweep(self, queues: "Queues | None", *, is_quiet: bool) -> bool:
        try:
            due = await self._workshop.sweep()
            self._release_if_stalled({record.id for record in due})
            for record in due:
                await queues.add(record) if queues else self._workshop.announce(record)
        except StoreError as error:
            self._release_all()
            if not is_quiet:
                logger.warning("%s Tasks wait until it is back.", error)
            return False
        return True

    def _release_if_stalled(self, due: set[str]) -> None:
        """Docket may have lost a connection while the store kept its own, and it does not say so."""
        if due & self._passed_over:
            self._release_all()
        held = sum(not released.is_set() for _, released in self._running.values())
        self._passed_over = due if held < self._workshop.concurrency else set()

    def _release_all(self) -> None:
        for _, released in self._running.values():
            released.set()

    async def _drain(self) -> None:
        runs: list[asyncio.Future[None]] = [run for run, _ in self._running.values()]
        runs += map(asyncio.wrap_future, list(self._workshop.started.values()))
        if (worker := asyncio.current_task()) and worker.cancelling() > 1:
            for run in runs:
                run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)
