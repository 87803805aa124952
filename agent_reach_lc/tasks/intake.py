"""Accepts a task. Accepting is itself a write in the ledger, so every rule on repeats holds for tasks too."""

import contextlib
import time
from dataclasses import replace
from typing import Any

from agent_reach_lc.caller import new_id
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.approval import approval_id
from agent_reach_lc.pipeline.ledger import LedgerStage
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, ReachRequest, ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import RetryPolicy
from agent_reach_lc.store.interfaces import UnconfirmedChange
from agent_reach_lc.tasks.board import TaskRecord, Work
from agent_reach_lc.tasks.endings import ACCEPTANCE, acceptance_of
from agent_reach_lc.tasks.responses import response_of, store_down
from agent_reach_lc.tasks.workshop import Workshop

MAX_OPEN = 10_000
_PRUNE_EVERY = 500
_TIDY_EVERY_S = 10
_NO_GATEWAY = (
    "This tool's provider calls back, and there is no address for it. "
    "Call it through a gateway, or set task.callback_url."
)


class Intake:
    def __init__(self, services: Services, workshop: Workshop) -> None:
        self._services, self._workshop, self._board = services, workshop, workshop.board
        self._accepted, self._tidy_at = 0, 0.0

    async def accept(
        self,
        tool: ToolEntry,
        request: ReachRequest,
        *,
        callback_base: str | None = None,
        is_job: bool = False,
    ) -> ReachResponse:
        """For a request whose access, arguments and approval have been checked."""
        callback_base = tool.task.callback_url or callback_base
        if tool.calls_back and not callback_base and tool.endpoint.type != "python":
            return ReachResponse.failure("no_callback_url", _NO_GATEWAY)
        approved = (approval_id(request),) if tool.requires_approval else ()
        caller = replace(request.caller, trace_id=request.trace_id, approved=approved)
        arguments: Any = request.given_arguments
        if tool.bind:  # The worker checks the call again, and binds these itself.
            arguments = {name: value for name, value in arguments.items() if name not in tool.bind}
        try:
            work = Work(arguments, caller, request.idempotency_key, callback_base).as_json()
        except ValueError as error:
            return ReachResponse.failure("bad_task", f"A task's inputs and principal must be JSON: {error}.")
        # Ids sort by time, which orders a listing.
        fresh = f"w{int(time.time() * 1000):011x}{new_id()[:10]}{ACCEPTANCE}"
        made: list[TaskRecord] = []

        async def create(offer: ReachRequest) -> ReachResponse:
            record = _record(tool, offer, is_job=is_job)
            response = await self._create(record, work, offer, is_repeat=offer.write_id != fresh)
            if response.ok and offer.write_id == fresh:
                made.append(record)
            return response

        offer = replace(request, write_id=fresh)
        if tool.is_read:
            offer.caller = replace(offer.caller, attempts={})
        if tool.is_read and request.idempotency_key is None:
            answer = await create(offer)
        else:
            answer = await LedgerStage(_entry_for_accepting(tool), self._services)(offer, create)
        return await self._respond(answer, made[0] if made else None)

    async def _create(
        self, record: TaskRecord, work: Any, offer: ReachRequest, *, is_repeat: bool
    ) -> ReachResponse:
        was_in_doubt = offer.may_have_landed
        try:
            if not (is_repeat and await self._board.get(record.id)):
                if not await self._has_room():
                    message = f"{MAX_OPEN} tasks are open already. Nothing was started."
                    return ReachResponse.failure("too_many_tasks", message, retryable=True)
                offer.may_have_landed = True
                await self._board.add(record, work)
        except StoreError as error:
            await self._services.events.emit("store_down", offer, str(error))
            if isinstance(error, UnconfirmedChange):
                doubt = CallError(
                    "store_down", "The store failed as it took the task.", True, no_effect=False
                )
                return ReachResponse("unknown", error=doubt, task_id=record.id)
            offer.may_have_landed = was_in_doubt
            return ReachResponse.failure("store_down", "The store is down or full, so no task was started.")
        return acceptance_of(record.id)

    async def _has_room(self) -> bool:
        self._accepted += 1
        if self._accepted % _PRUNE_EVERY == 0:
            bridge.start(self._board.prune())
        if await self._board.open_count() < MAX_OPEN:
            return True
        if time.monotonic() > self._tidy_at:
            # With no worker to sweep, tasks that nobody has looked at may be long overdue.
            self._tidy_at = time.monotonic() + _TIDY_EVERY_S
            bridge.start(self._workshop.sweep())
        return False

    async def _respond(self, answer: ReachResponse, record: TaskRecord | None) -> ReachResponse:
        if answer.write_id:
            answer.write_id = answer.write_id.removesuffix(ACCEPTANCE)
            answer.task_id = f"t{answer.write_id[1:]}"
        if not isinstance(answer.data, dict) or (task_id := answer.data.get(ACCEPTANCE)) is None:
            return answer
        response = store_down(task_id)
        with contextlib.suppress(StoreError):
            if (record := record or await self._workshop.endings.current(task_id)) is None:
                response = ReachResponse(task_id=task_id)
                response.doubt("not_kept", "This task was started before, and its result is no longer kept.")
            else:
                self._workshop.announce(record)
                response = await response_of(self._services, record)
        if answer.source == "duplicate":
            response.source = "duplicate"
            response.warn("duplicate", "This is the task that the same call started before; none was added.")
        return response


def _entry_for_accepting(tool: ToolEntry) -> ToolEntry:
    """Accepting one task twice does no harm, whatever its tool does."""
    quick = {"timeout_ms": 1000, "retry_policy": RetryPolicy(max_retries=0), "fallback": None}
    safe = {"tool_id": f"{tool.tool_id} (task)", "read_only": False, "idempotent": True}
    return tool.model_copy(update={**quick, **safe})


def _record(tool: ToolEntry, offer: ReachRequest, *, is_job: bool) -> TaskRecord:
    now = time.time()
    return TaskRecord(
        f"t{str(offer.write_id)[1:].removesuffix(ACCEPTANCE)}",
        tool.tool_id,
        offer.caller.principal_id or None,
        offer.trace_id,
        now,
        now + tool.task.deadline_s,
        keep_until=now + tool.task.deadline_s + tool.task.keep_s,
        hold_s=tool.idempotency.hold_unknown_s,
        is_job=is_job,
        is_write=not (is_job or tool.is_read),
        is_repeatable=not is_job and tool.is_repeatable,
    )
