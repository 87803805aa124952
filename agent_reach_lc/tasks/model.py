"""A long task as its owner sees it, here or through a gateway."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.errors import ReachError
from agent_reach_lc.protocol import ReachResponse, Status

WAIT_TOOL = "wait_for_task"
TaskState: TypeAlias = Literal["queued", "running", "waiting", "finished", "cancelled", "expired"]

_LONGEST_POLL_S = 20.0


class TaskEnded(ReachError):
    """A callback came for a task that had already ended in another way."""


@dataclass(frozen=True, slots=True)
class Progress:
    """One event of a task. They are numbered from 1."""

    number: int
    at: float
    message: str
    done: float | None = None
    total: float | None = None

    def __str__(self) -> str:
        amounts = "/".join(f"{amount:g}" for amount in (self.done, self.total) if amount is not None)
        return f"{self.message} ({amounts})" if self.message and amounts else self.message or amounts


@dataclass(slots=True)
class Task:
    """Times are seconds since 1970.

    Attributes:
        name: The tool's id, or the job's name.
        state: `waiting` is for a provider's callback.
        status: Its result's status, and `pending` until it has one.
        deliveries: How often a worker has taken it.
        progress: Its latest events.
    """

    id: str
    name: str
    principal: str | None
    trace_id: str
    created_at: float
    deadline: float
    state: TaskState = "queued"
    status: Status = "pending"
    ended_at: float | None = None
    deliveries: int = 0
    progress: list[Progress] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return self.ended_at is not None

    @property
    def last_event(self) -> int:
        return self.progress[-1].number if self.progress else 0


Listener: TypeAlias = Callable[[Progress], Any]


class TasksLike(Protocol):
    async def aget(
        self, task_id: str, *, after: int | None = None, wait_s: float = 0, caller: Caller = ...
    ) -> Task | None: ...

    async def alist(self, *, limit: int = 100, caller: Caller = ...) -> list[Task]: ...

    async def aresult(
        self,
        task_id: str,
        *,
        wait_s: float | None = None,
        on_progress: Listener | None = None,
        caller: Caller = ...,
    ) -> ReachResponse: ...

    async def acancel(self, task_id: str, *, caller: Caller = ...) -> ReachResponse: ...


async def follow(
    get: Callable[..., Awaitable[Task | None]],
    task_id: str,
    wait_s: float | None,
    on_progress: Listener | None,
) -> Task | None:
    """Wait until a task ends or the time is up. `get` is called as `get(task_id, after=n, wait_s=s)`."""
    until, seen = time.monotonic() + (float("inf") if wait_s is None else wait_s), 0
    while True:
        left = max(min(until - time.monotonic(), _LONGEST_POLL_S), 0)
        task = await get(task_id, after=seen if on_progress else None, wait_s=left)
        for event in task.progress if task else ():
            if on_progress and event.number > seen:
                seen = event.number
                await call_user(on_progress, event)
        if task is None or task.has_ended or not time.monotonic() < until:
            return task
