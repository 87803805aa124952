"""Tasks as the store keeps them. These records are the truth about a task; a queue only says when to look."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, Principal
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.task import KEPT_EVENTS, Report
from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.tasks.model import Progress, Task

T = TypeVar("T")

FORMAT = 1
MOST_KEPT = {False: 20_000, True: 200_000}
"""By whether the store is shared. Past it, the oldest tasks that have ended are forgotten early."""
_TASK, _WORK = "task", "task work"
_MAX_MESSAGE = 500
_CALLER_FIELDS = ("agent", "writes", "trace_id", "span_id", "intent", "chain", "approved")


@dataclass(slots=True, kw_only=True)
class TaskRecord(Task):
    """A task, with what its owner does not see.

    Attributes:
        hold_s: How long the same write is held back, if this one ends unknown.
        lease: The delivery that may run it, and its attempt in the ledger.
        tokens: The digests of its callback tokens, one for each delivery.
        closed_by: The digest of the callback that ended it.
        outcome: Its response, once it has ended.
    """

    keep_until: float
    hold_s: float
    is_job: bool
    is_write: bool
    is_repeatable: bool
    lease: str = ""
    lease_until: float = 0.0
    tokens: list[str] = field(default_factory=list)
    closed_by: str = ""
    outcome: dict[str, Any] | None = None
    version: int = FORMAT

    @property
    def write_id(self) -> str:
        return f"w{self.id[1:]}"

    @property
    def queue(self) -> str:
        """Each job has its own, as not every worker knows it."""
        return f"job:{self.name}" if self.is_job else "tools"

    @property
    def has_worker(self) -> bool:
        return self.lease_until > time.time()

    @property
    def needs_worker(self) -> bool:
        return self.state in ("queued", "running") and not self.has_worker

    @property
    def is_overdue(self) -> bool:
        return not self.has_ended and time.time() >= self.deadline

    def note(self, reports: Iterable[Report]) -> None:
        for message, *amounts in reports:
            done, total = (n if n is not None and math.isfinite(n) else None for n in amounts)
            text = jsontext.encodable(jsontext.shorten(message, _MAX_MESSAGE))
            self.progress.append(Progress(self.last_event + 1, time.time(), text, done, total))
        del self.progress[:-KEPT_EVENTS]

    def shown(self) -> Task:
        return Task(*(getattr(self, known.name) for known in fields(Task)))


@dataclass(frozen=True, slots=True, repr=False)
class Work:
    """What a worker needs. It is kept only until the task has ended."""

    arguments: Any
    caller: Caller
    key: str | None
    callback_base: str | None

    def as_json(self) -> Any:
        """Raises `ValueError`. The caller's attempts and leases end at acceptance, and are left out."""
        caller = {name: getattr(self.caller, name) for name in _CALLER_FIELDS}
        principal = self.caller.principal and self.caller.principal.as_dict()
        return jsontext.plain([self.arguments, principal, caller, self.key, self.callback_base])

    @classmethod
    def from_json(cls, kept: Any) -> "Work":
        arguments, principal, caller, key, callback_base = kept
        caller.update(chain=tuple(caller["chain"]), approved=tuple(caller["approved"]))
        return cls(arguments, Caller(Principal.of(principal), **caller), key, callback_base)


class Board:
    def __init__(self, store: Store) -> None:
        self._documents, self._is_shared = store.documents, store.is_shared

    async def add(self, record: TaskRecord, work: Any) -> None:
        documents = [(_WORK, record.id, work), (_listing(record.principal), record.id, 1)]
        await self._documents.put([*documents, (_TASK, record.id, record)], record.keep_until)

    async def get(self, task_id: str) -> TaskRecord | None:
        return _record(await self._documents.get(_TASK, task_id))

    async def change(self, record: TaskRecord, change: Callable[[TaskRecord], bool]) -> TaskRecord:
        """Atomically let `change` alter the current record, and say whether it did. Returns that record."""

        def step(kept: Any) -> tuple[TaskRecord, Any]:
            if (current := _record(kept)) is None:
                return record, ...
            return current, current if change(current) else ...

        return await self._documents.update(_TASK, record.id, step, record.keep_until)

    async def work_of(self, record: TaskRecord) -> Work | None:
        kept = await self._documents.get(_WORK, record.id)
        return None if kept is None else Work.from_json(kept)

    async def is_open(self, task_id: str) -> bool:
        return await self._documents.get(_WORK, task_id) is not None

    async def drop_work(self, task_id: str) -> None:
        await self._documents.put([(_WORK, task_id, None)])

    async def open_ids(self) -> list[str]:
        """Oldest first."""
        return await self._documents.keys(_WORK)

    async def open_count(self) -> int:
        return await self._documents.count(_WORK)

    async def latest_ids(self, principal: str | None, limit: int) -> list[str]:
        """Of everyone for None. Newest first."""
        kind = _TASK if principal is None else _listing(principal)
        return (await self._documents.keys(kind, last=max(limit, 0)))[::-1]

    async def prune(self) -> None:
        most = MOST_KEPT[self._is_shared]
        if await self._documents.count(_TASK) <= most:
            return
        still_open = set(await self.open_ids())
        for task_id in (await self._documents.keys(_TASK))[: -most * 9 // 10]:
            if task_id not in still_open and (record := await self.get(task_id)):
                await self._documents.put(
                    [(_TASK, task_id, None), (_listing(record.principal), task_id, None)]
                )


def _listing(principal: str | None) -> str:
    return f"tasks of {principal or ''}"


def _record(kept: Any) -> TaskRecord | None:
    if kept is None:
        return None
    if kept["version"] != FORMAT:
        raise StoreError(
            f"The task {kept['id']} is of format {kept['version']}; this release reads {FORMAT}."
        )
    return TaskRecord(**{**kept, "progress": [Progress(**event) for event in kept["progress"]]})
