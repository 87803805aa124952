"""`Reach.tasks`: see, wait for and cancel long tasks, finish them by callback, and run them."""

import asyncio
import functools
import re
import time
from collections.abc import Callable
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY, Caller, PrincipalLike, new_id
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline import replay
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import TaskPolicy
from agent_reach_lc.shaping.text import explain, refusal
from agent_reach_lc.tasks import callbacks, jobs
from agent_reach_lc.tasks.board import TaskRecord
from agent_reach_lc.tasks.intake import Intake
from agent_reach_lc.tasks.model import WAIT_TOOL, Listener, Task, follow
from agent_reach_lc.tasks.responses import response_of, store_down
from agent_reach_lc.tasks.worker import Worker
from agent_reach_lc.tasks.workshop import CONCURRENCY, LEASE_S, Workshop

_ID = re.compile(r"t[0-9a-f]{21}")
_JOB_NAME = re.compile(r"[\w:.-]{1,100}")
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.25
_WORKER_ANSWERS_S = 2.0


class Tasks:
    """A task is seen only by the principal that started it. To any other it does not exist.

    Attributes:
        callback_url: Where providers call back, with a token appended. A gateway sets its own.
    """

    def __init__(
        self, services: Services, caller_of: Callable[[Caller, PrincipalLike | None], Caller]
    ) -> None:
        self._services, self._caller_of = services, caller_of
        self._workshop = Workshop(services)
        self._intake = Intake(services, self._workshop)
        self.callback_url: str | None = None
        services.accept_task = self._accept

    @property
    def has_workers(self) -> bool:
        """Whether tasks go to workers, and so outlive this process."""
        return self._services.store.broker is not None

    async def _accept(self, tool: ToolEntry, request: ReachRequest) -> ReachResponse:
        return await self._intake.accept(tool, request, callback_base=self.callback_url)

    async def aget(
        self,
        task_id: str,
        *,
        after: int | None = None,
        wait_s: float = 0,
        everyone: bool = False,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> Task | None:
        """A task as it is now. With `wait_s`, once it has ended or has an event numbered above `after`."""
        owner = None if everyone else self._owner(caller, principal)
        record = await self._watch(owner, task_id, after=after, wait_s=wait_s)
        return record and record.shown()

    get = sync_twin(aget)

    async def alist(
        self,
        *,
        limit: int = 100,
        everyone: bool = False,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> list[Task]:
        """This caller's tasks or, for the owner, everyone's. Newest first."""
        scope = None if everyone else self._owner(caller, principal)
        ids = await self._workshop.board.latest_ids(scope, limit)
        return [record.shown() for id_ in ids if (record := await self._workshop.endings.current(id_))]

    async def aresult(
        self,
        task_id: str,
        *,
        wait_s: float | None = None,
        on_progress: Listener | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Wait for a task's response. If `wait_s` runs out first it is `pending`, and the task goes on.

        Args:
            wait_s: With None, until the task ends, which its deadline makes sure of.
            on_progress: Given each event in turn.
        """
        if replay.is_replaying():
            return replay.refuse(f"waiting for the task {task_id}")
        watch = functools.partial(self._watch, self._owner(caller, principal), is_patient=True)
        try:
            record = await follow(watch, task_id, wait_s, on_progress)
            return await self._response(task_id, record if isinstance(record, TaskRecord) else None)
        except StoreError:
            return store_down(task_id)

    result = sync_twin(aresult)

    async def acancel(
        self, task_id: str, *, principal: PrincipalLike | None = None, caller: Caller = NOBODY
    ) -> ReachResponse:
        """Stop a task, and say how it ended. A write that had been sent is `unknown`."""
        if replay.is_replaying():
            return replay.refuse(f"cancelling the task {task_id}")
        try:
            record = await self._watch(self._owner(caller, principal), task_id)
            if record and not record.has_ended:
                record = await self._settled(await self._workshop.endings.stop(record, "cancelled"))
            return await self._response(task_id, record)
        except StoreError:
            return store_down(task_id)

    cancel = sync_twin(acancel)

    async def acall_back(self, token: str, body: Any) -> Task:
        """Take a provider's `{"result": ...}`, `{"error": ...}` or `{"progress": ...}`. Other JSON is the result.

        Raises:
            LookupError: If the token is of no task.
            TaskEnded: If the task has ended, unless by this same callback.
            ValueError: If the body is malformed.
        """
        return (await callbacks.call_back(self._services, self._workshop, token, body)).shown()

    call_back = sync_twin(acall_back)

    def register(self, name: str, handler: jobs.Handler) -> None:
        """Let this process run the job `name`. The handler, sync or async, turns its inputs into JSON."""
        if not _JOB_NAME.fullmatch(name):
            raise ValueError("A job's name is up to 100 letters, digits, and any of _ : . -")
        self._workshop.handlers[name] = handler

    async def asubmit(
        self,
        name: str,
        inputs: Any = None,
        *,
        idempotency_key: str | None = None,
        deadline_s: float = 3600,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Start a job as a task. If a worker dies, the job runs again, and its writes are not sent again."""
        if replay.is_replaying():
            return replay.refuse(f"{name}, a job")
        caller = self._caller_of(caller, principal)
        if not (name in self._workshop.handlers or (self.has_workers and _JOB_NAME.fullmatch(name))):
            return refusal("unknown_job", f"No job {jsontext.shorten(name, 100)!r} is registered.")
        if self._services.options.require_principal and caller.principal is None:
            return refusal("access_denied", "A job acts for a user, and the call names none (no principal).")
        try:
            inputs = jsontext.plain(inputs)
        except ValueError as error:
            return refusal("invalid_arguments", f"A job's inputs must be JSON: {error}.")
        request = ReachRequest(name, {"inputs": inputs}, caller, idempotency_key, caller.trace_id or new_id())
        request.given_arguments = inputs
        entry = jobs.entry_of(name, TaskPolicy(deadline_s=deadline_s))
        response = await self._intake.accept(entry, request, is_job=True)
        response.tool_id, response.trace_id = name, response.trace_id or request.trace_id
        response.text = response.text or (
            explain(response) if response.error else " ".join(response.warnings)
        )
        return response

    submit = sync_twin(asubmit)

    async def awork(self, *, concurrency: int = CONCURRENCY, lease_s: float = LEASE_S) -> None:
        """Run the store's tasks until cancelled. It then finishes those it has; cancelled again, it hands them back.

        Args:
            concurrency: The most tool tasks at once, and as many of each job.
            lease_s: How long after a worker's death its tasks go to another.
        """
        if concurrency < 1 or not lease_s >= 1:
            raise ValueError("concurrency and lease_s must each be at least 1.")
        self._workshop.concurrency, self._workshop.lease_s = concurrency, lease_s
        await Worker(self._workshop).work()

    work = sync_twin(awork)

    async def aclose(self) -> None:
        await self._workshop.aclose()

    def _owner(self, caller: Caller, principal: PrincipalLike | None) -> str:
        return self._caller_of(caller, principal).principal_id

    async def _watch(
        self,
        owner: str | None,
        task_id: str,
        *,
        after: int | None = None,
        wait_s: float = 0,
        is_patient: bool = False,
    ) -> TaskRecord | None:
        """One that `is_patient` sits out a store that is down, and takes over a task whose process has died."""
        if not isinstance(task_id, str) or not _ID.fullmatch(task_id := task_id.strip()):
            return None
        began = time.monotonic()
        while True:
            left = began + wait_s - time.monotonic()
            try:
                record = await self._workshop.endings.current(task_id)
            except StoreError:
                if not (is_patient and left > 0):
                    raise
            else:
                if record is None or owner not in (None, record.principal or ""):
                    return None
                if record.has_ended:
                    return await self._settled(record) if wait_s else record
                if is_patient:
                    self._workshop.resume(record)
                if not left > 0 or (after is not None and record.last_event > after):
                    return record
            pause = min(max((time.monotonic() - began) / 3, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S, left)
            # Only for a short task, as each such wait leaves a callback on its run.
            if pause >= _LONGEST_PAUSE_S or not await self._workshop.until_run_ends(task_id, pause):
                await asyncio.sleep(pause)

    async def _settled(self, record: TaskRecord) -> TaskRecord:
        """Give the worker of a stopped task a moment to say what had been sent."""
        until = time.monotonic() + _WORKER_ANSWERS_S
        while record.has_worker and record.status == "unknown" and time.monotonic() < until:
            await asyncio.sleep(0.02)
            record = await self._workshop.board.get(record.id) or record
        return record

    async def _response(self, task_id: str, record: TaskRecord | None) -> ReachResponse:
        if record:
            if record.has_ended:  # Let its run tidy up, so that a program may exit at once.
                await self._workshop.until_run_ends(record.id, _WORKER_ANSWERS_S)
            # Its owner may call again at once, and the ledger must know by then.
            if record.status in ("failed", "unknown") and await self._workshop.board.is_open(record.id):
                await self._workshop.endings.wind_up(record)
            return await response_of(self._services, record)
        message = (
            f"There is no task {jsontext.shorten(str(task_id), 40)!r}, or it is not yours, or it is too old."
        )
        return refusal("unknown_task", message, tool_id=WAIT_TOOL)

    list = sync_twin(alist)
