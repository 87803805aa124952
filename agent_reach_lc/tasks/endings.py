"""Ends a task, and brings the ledger in line with how it ended.

A task has two records in the ledger. One is of its acceptance, and gives the same task to a repeat of the call.
The other is of the write that its worker sends, and keeps a second delivery from sending it again.
"""

import time
from collections.abc import Callable
from typing import Any, Literal

from agent_reach_lc.pipeline.ledger import doubted, finished
from agent_reach_lc.pipeline.records import to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, ReachResponse
from agent_reach_lc.shaping.text import age
from agent_reach_lc.store.interfaces import WriteRecord
from agent_reach_lc.tasks.board import Board, TaskRecord
from agent_reach_lc.tasks.model import TaskState
from agent_reach_lc.tasks.responses import to_outcome

ACCEPTANCE = ".task"
"""Added to a write's id. Ids that extend one another so are resolved together."""
Stop = Literal["cancelled", "expired"]


def acceptance_of(task_id: str) -> ReachResponse:
    """What the ledger records of an acceptance."""
    return ReachResponse(data={ACCEPTANCE: task_id})


def conclude(record: TaskRecord, state: TaskState, outcome: dict[str, Any]) -> None:
    record.state, record.status, record.outcome = state, outcome["status"], outcome
    record.ended_at = record.ended_at or time.time()


def cut_short(record: TaskRecord, code: str, message: str, *, has_begun: bool) -> ReachResponse:
    if has_begun and record.is_write:
        return ReachResponse(
            "unknown", error=CallError(code, message, no_effect=False), write_id=record.write_id
        )
    if has_begun and record.is_job:
        return ReachResponse.failure(code, f"{message} The writes that it had made stand.", no_effect=False)
    return ReachResponse.failure(code, f"{message} Nothing was changed.")


def stopped(record: TaskRecord, why: Stop, *, has_begun: bool) -> ReachResponse:
    if why == "cancelled":
        return cut_short(record, "cancelled", "The task was cancelled.", has_begun=has_begun)
    message = f"The task did not finish within its deadline of {age(record.deadline - record.created_at)}."
    return cut_short(record, "deadline_exceeded", message, has_begun=has_begun)


class Endings:
    """Any method may raise `StoreError`."""

    def __init__(self, services: Services, board: Board) -> None:
        self._services, self._board = services, board

    async def current(self, task_id: str) -> TaskRecord | None:
        """Whoever looks at a task after its deadline ends it, so that no timer need survive."""
        record = await self._board.get(task_id)
        return await self.stop(record, "expired") if record and record.is_overdue else record

    async def stop(self, record: TaskRecord, why: Stop) -> TaskRecord:
        """It ends at once. A worker that has it then stops, and corrects an `unknown` if it knows better."""
        outcomes = [
            await to_outcome(self._services, record, stopped(record, why, has_begun=has_begun))
            for has_begun in (False, True)
        ]

        def change(current: TaskRecord) -> bool:
            if is_open := not current.has_ended:
                conclude(current, why, outcomes[current.deliveries > 0])
            return is_open

        return await self.change(record, change)

    async def change(self, record: TaskRecord, change: Callable[[TaskRecord], bool]) -> TaskRecord:
        """Make a change that may end the task."""
        is_changed = False

        def noted(current: TaskRecord) -> bool:
            nonlocal is_changed
            return (is_changed := change(current))

        record = await self._board.change(record, noted)
        if is_changed:
            await self.wind_up(record)
        return record

    async def wind_up(self, record: TaskRecord) -> None:
        """Done by the last to let go of the task; or by a sweep, which finds that its work is still there."""
        if record.outcome is None or record.has_worker:
            return
        ledger, acceptance = self._services.store.ledger, record.write_id + ACCEPTANCE
        error, is_own = record.outcome["error"], record.outcome["write_id"] == record.write_id
        if record.status == "unknown":
            await ledger.change(record.write_id, lambda write: _in_doubt(write, record))
        elif record.closed_by:
            await ledger.change(record.write_id, lambda write: _confirmed(write, ReachResponse("pending")))
        elif record.deliveries > 1:  # It may have been given up as unknown before its first worker spoke.
            await ledger.change(acceptance, lambda accepted: _confirmed(accepted, acceptance_of(record.id)))
        if record.status == "unknown" and is_own and not record.is_repeatable:
            await ledger.change(acceptance, lambda accepted: _held(accepted, record))
        elif record.status == "unknown" or (error and error["no_effect"]):
            # The same call starts a new task, and the ledger judges its write.
            await ledger.forget(acceptance)
        await self._board.drop_work(record.id)


def _in_doubt(write: WriteRecord, task: TaskRecord) -> WriteRecord:
    """A provider that took the work and never called back may have done it."""
    is_open = write.state == "sending" or (write.result or {}).get("status") == "pending"
    return _held(write, task) if is_open else write


def _held(write: WriteRecord, task: TaskRecord) -> WriteRecord:
    write.hold_until = max(write.hold_until, time.time() + task.hold_s)
    return doubted(write, resendable=task.is_repeatable and write.resendable)


def _confirmed(write: WriteRecord, response: ReachResponse) -> WriteRecord | None:
    return write if write.state == "done" else finished(write, to_record(response))
