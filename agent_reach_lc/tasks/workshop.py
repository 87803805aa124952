"""Gets accepted tasks run: through Redis to workers, or else in this process."""

import asyncio
import atexit
import functools
import logging
import sys
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from agent_reach_lc.concurrency import bridge, forks
from agent_reach_lc.concurrency.slots import Slots
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import MissingExtra, StoreError
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.task import current_task
from agent_reach_lc.protocol import Next
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.tasks.board import Board, TaskRecord
from agent_reach_lc.tasks.delivery import Delivery
from agent_reach_lc.tasks.endings import Endings
from agent_reach_lc.tasks.jobs import Handler, run_job

if TYPE_CHECKING:
    from agent_reach_lc.tasks.queues import Queues

logger = logging.getLogger("agent_reach_lc")

CONCURRENCY = 50
LEASE_S = 15.0
_MOST_ANNOUNCED = 200
_BRIEFLY_S = 5.0
_in_process: "weakref.WeakSet[Workshop]" = weakref.WeakSet()


class Workshop:
    def __init__(self, services: Services) -> None:
        self._services, self.broker = services, services.store.broker
        self.board = Board(services.store)
        self.endings = Endings(services, self.board)
        self.handlers: dict[str, Handler] = {}
        self.concurrency, self.lease_s = CONCURRENCY, LEASE_S
        self._queues: Queues | None = None
        self.after_fork()
        forks.watch(self)
        if self.broker is None:
            _in_process.add(self)

    def after_fork(self) -> None:
        forks.inherited.append(self._queues)
        self._queues = None
        self.started: dict[str, Future[None]] = {}
        """By task, what this process has set going: its run, or with Redis, its way into the queue."""

    def announce(self, record: TaskRecord) -> None:
        """See that a task gets a worker. Its record is saved, so a sweep makes up for any failure here."""
        if not record.needs_worker or record.id in self.started:
            return
        if self.broker:
            self._start(record, self._enqueue(record))
        elif self._performer(record):
            self._start(record, self._run_here(record))

    def resume(self, record: TaskRecord) -> None:
        """Take over a task whose process has died, if no queue will."""
        if self.broker is None:
            self.announce(record)

    def _start(self, record: TaskRecord, work: Coroutine[Any, Any, None]) -> None:
        started = self.started[record.id] = bridge.start(work)
        started.add_done_callback(lambda _: self.started.pop(record.id, None))

    async def _run_here(self, record: TaskRecord) -> None:
        # By queue, so that jobs which wait for tools' tasks cannot crowd those out.
        cap = self.concurrency
        slots = self._services.shared("task slots", record.queue, cap, make=lambda: Slots(cap))
        await slots.acquire()
        try:
            await self.deliver(record.id, lambda: None)
        finally:
            slots.release()

    async def _enqueue(self, record: TaskRecord) -> None:
        try:
            if self._queues is None:
                opened = await in_thread(self.open_queues)  # Importing Docket takes a while.
                self._queues = self._queues or opened
            self._queues.close_when_idle()
            await self._queues.add(record)
        except (StoreError, MissingExtra) as error:
            logger.warning("Task %s is left for a worker's sweep to find. %s", record.id, error)

    def open_queues(self, on_delivery: Callable[[str], Awaitable[None]] | None = None) -> "Queues":
        from agent_reach_lc.tasks.queues import Queues

        assert self.broker is not None
        return Queues(self.broker, on_delivery)

    def _performer(self, record: TaskRecord) -> Next | None:
        if record.is_job:
            handler = self.handlers.get(record.name)
            return functools.partial(run_job, self._services, handler) if handler else None
        return self._services.call if record.name in self._services.registry.tools else None

    async def deliver(self, task_id: str, on_outage: Callable[[], None]) -> None:
        while True:
            try:
                record = await self.endings.current(task_id)
                if record and record.needs_worker and (perform := self._performer(record)):
                    await Delivery(self._services, self.board, record, self.lease_s, on_outage).run(perform)
                return None
            except StoreError as error:
                logger.warning("Task %s cannot begin yet: %s", task_id, error)
                if self.broker:
                    return None
                await asyncio.sleep(1)
            except Exception as error:
                return logger.error(
                    "Task %s broke, and will be delivered again: %s", task_id, outline_of(error)
                )

    async def sweep(self) -> list[TaskRecord]:
        """End what is overdue, and return the oldest tasks that lack a worker and could run here."""
        due: list[TaskRecord] = []
        for task_id in await self.board.open_ids():
            await asyncio.sleep(0)
            if (record := await self.endings.current(task_id)) is None:
                await self.board.drop_work(task_id)
            elif record.has_ended:
                await self.endings.wind_up(record)
            elif record.needs_worker and self._performer(record) and len(due) < _MOST_ANNOUNCED:
                due.append(record)
        await self.board.prune()
        return due

    async def until_run_ends(self, task_id: str, seconds: float) -> bool:
        """Wait at most this long for a task that runs in this process, and say whether it is one."""
        if self.broker or (run := self.started.get(task_id)) is None:
            return False
        await asyncio.wait([asyncio.wrap_future(run)], timeout=seconds)
        return True

    async def aclose(self) -> None:
        """Tasks that run in this process are waited for, as nothing else would finish them."""
        if (started := list(self.started.values())) and current_task() is None:
            await asyncio.wait(map(asyncio.wrap_future, started), timeout=_BRIEFLY_S if self.broker else None)
        if self._queues:
            await bridge.on_bridge(self._queues.aclose())


@atexit.register
def _tell_of_unfinished() -> None:
    if count := sum(len(workshop.started) for workshop in _in_process):
        print(
            f"agent_reach_lc: the program ended with {count} task(s) unfinished. "
            "Wait for their results, or close the Reach, first.",
            file=sys.stderr,
        )
