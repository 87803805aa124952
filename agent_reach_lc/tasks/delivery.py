"""One worker's turn at one task: take its lease, run it, keep the lease alive, and record how it went."""

import asyncio
import contextlib
import contextvars
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.journal import Journal
from agent_reach_lc.pipeline.lease import StoredLeases
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.task import Report, RunningTask, running_task
from agent_reach_lc.pipeline.write_rules import DELIVERY_UNIT
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.tasks.board import Board, TaskRecord, Work
from agent_reach_lc.tasks.endings import Endings, Stop, conclude, cut_short, stopped
from agent_reach_lc.tasks.responses import to_outcome

logger = logging.getLogger("agent_reach_lc")

MAX_DELIVERIES = 5
_LOOK_EVERY_S = 0.25
_GRACE_S = 1.0
_WINDING_DOWN_S = 5.0
# Nobody is waiting on the line, so a task can wait out what turns a call away for the moment.
_PASSING = ("store_down", "rate_limited", "busy", "replay_running")


class Delivery:
    """`on_outage` is called whenever the store is found to be down."""

    def __init__(
        self,
        services: Services,
        board: Board,
        record: TaskRecord,
        lease_s: float,
        on_outage: Callable[[], None],
    ) -> None:
        self._services, self._board, self._endings = services, board, Endings(services, board)
        self._record, self._lease, self._lease_s, self._on_outage = record, new_id(), lease_s, on_outage
        tool = None if record.is_job else services.registry.tools.get(record.name)
        token = f"{record.id}.{secrets.token_urlsafe(24)}" if tool and tool.calls_back else None
        self._task, self._fence = RunningTask(record.id, token), Journal()
        self._unsaved: list[Report] = []

    async def run(self, perform: Next) -> None:
        """Raises `StoreError` if it could not begin."""
        if self._record.lease_until:
            # Its worker may be alive, and only have been cut off from the store as we were.
            await asyncio.sleep(_GRACE_S)
        if (work := await self._board.work_of(self._record)) is None:
            return
        self._record = await self._board.change(self._record, self._take)
        if self._record.lease != self._lease:
            return
        for earlier in range(1, self._record.deliveries) if self._record.is_job else ():
            # Its worker may only be stalled. Awake, it could take a record that is this delivery's to find.
            await StoredLeases(self._services.store.documents).hold(self._turn(earlier), "", 0, is_new=True)
        context = contextvars.Context()
        context.run(running_task.set, self._task)
        call = asyncio.create_task(self._perform(perform, work), context=context)
        try:
            await self._watch(call)
        except asyncio.CancelledError:
            await self._interrupt(call)
            with contextlib.suppress(StoreError):
                await self._finish(None if call.cancelled() or not call.done() else call.result())
            raise
        await self._interrupt(call)
        is_stop = call.cancelled() or not call.done()
        response = self._as_stopped() if is_stop else call.result()
        while time.time() < self._record.keep_until:
            with contextlib.suppress(StoreError):
                await self._finish(response, is_stop=is_stop)
                return
            self._on_outage()
            await asyncio.sleep(_LOOK_EVERY_S)

    def _turn(self, number: int) -> str:
        """The key under which a later delivery fences this one's writes."""
        return f"{DELIVERY_UNIT}{self._record.id} {number}"

    def _take(self, record: TaskRecord) -> bool:
        if not record.needs_worker:
            return False
        record.state, record.lease, record.lease_until = "running", self._lease, time.time() + self._lease_s
        record.deliveries += 1
        if self._task.callback_token:
            record.tokens.append(jsontext.digest(self._task.callback_token))
        return True

    async def _perform(self, perform: Next, work: Work) -> ReachResponse:
        record, task = self._record, self._task
        if record.deliveries > MAX_DELIVERIES:
            message = f"The task lost its worker {MAX_DELIVERIES} times, and was given up."
            return cut_short(record, "worker_lost", message, has_begun=True)
        if task.callback_token and work.callback_base:
            task.callback_url = f"{work.callback_base.rstrip('/')}/{task.callback_token}"
        caller = replace(
            work.caller,
            attempts={DELIVERY_UNIT + record.id: self._lease},
            leases={self._turn(record.deliveries): self._lease} if record.is_job else {},
            watchers=(self._fence,),
        )
        while True:
            task.request = ReachRequest(
                record.name, work.arguments, caller, work.key, record.trace_id, write_id=record.write_id
            )
            try:
                response = await perform(task.request)
            except Exception as fault:
                logger.error("Task %s broke with %s", record.id, outline_of(fault))
                message = f"The task broke with {type(fault).__name__}."
                return cut_short(record, "internal_error", message, has_begun=True)
            error = response.error
            if record.is_job or response.status != "failed" or not error or error.code not in _PASSING:
                return self._judged(response)
            self._fence.calls.clear()
            await asyncio.sleep(min(error.retry_after_s or 1.0, 60.0))

    def _judged(self, response: ReachResponse) -> ReachResponse:
        record, error = self._record, response.error
        if response.status == "pending" and not self._task.callback_token:
            response.status = "failed"  # Such as a call that has come to need approval since.
        if error is None or response.status != "failed":
            return response
        if record.is_write and error.no_effect and self._is_past_unknown():
            return cut_short(record, error.code, error.message, has_begun=True)
        if record.is_job or (self._task.request and self._task.request.may_have_landed):
            response.error = replace(error, no_effect=False)
        return response

    async def _watch(self, call: asyncio.Task[ReachResponse]) -> None:
        """Returns when the call is over, or is no longer wanted of this worker."""
        while self._is_wanted():
            await asyncio.wait(
                [call], timeout=min(_LOOK_EVERY_S, max(self._record.deadline - time.time(), 0))
            )
            if call.done() or time.time() >= self._record.deadline:
                return
            try:
                if self._reports() or self._record.lease_until - time.time() < self._lease_s * 2 / 3:
                    self._record = await self._board.change(self._record, self._renew)
                    self._unsaved.clear()
                else:
                    self._record = await self._board.get(self._record.id) or self._record
            except StoreError:
                self._on_outage()

    def _reports(self) -> list[Report]:
        while self._task.reports:
            self._unsaved.append(self._task.reports.popleft())
        del self._unsaved[: -(self._task.reports.maxlen or 0)]
        return self._unsaved

    def _renew(self, record: TaskRecord) -> bool:
        if is_ours := record.lease == self._lease:
            record.lease_until = time.time() + self._lease_s
            record.note(self._unsaved)
        return is_ours

    async def _interrupt(self, call: asyncio.Task[ReachResponse]) -> None:
        """A thread runs on regardless, so the fence refuses whatever it would still write."""
        if call.cancel():
            self._task.is_stopped = self._fence.is_closed = True
            await asyncio.wait([call], timeout=_WINDING_DOWN_S)

    def _has_sent(self) -> bool:
        request = self._task.request
        return bool(request and (request.may_have_landed or request.attempt.sent))

    def _is_past_unknown(self) -> bool:
        """Whether the ledger has yet to say what an earlier delivery sent."""
        return self._record.deliveries > 1 and not (self._task.request and self._task.request.upstream_key)

    def _is_wanted(self) -> bool:
        """A write that has left is seen through even without the lease, as nobody else will get its reply."""
        record = self._record
        if record.lease == self._lease:
            return not record.has_ended
        is_open = record.state == "running" or (record.state, record.status) == ("finished", "unknown")
        return is_open and record.is_write and self._has_sent()

    def _why_stopped(self) -> Stop:
        return "cancelled" if self._record.state == "cancelled" else "expired"

    def _as_stopped(self) -> ReachResponse:
        has_begun = self._has_sent() or self._record.is_job or self._is_past_unknown()
        return stopped(self._record, self._why_stopped(), has_begun=has_begun)

    async def _finish(self, response: ReachResponse | None, *, is_stop: bool = False) -> None:
        """With None, hand the task back for another worker."""
        self._reports()
        outcome = response and await to_outcome(self._services, self._record, response)
        # A provider that may have got the work can still call back.
        may_call_back = self._task.callback_token and response and response.status in ("pending", "unknown")

        def change(record: TaskRecord) -> bool:
            if record.lease != self._lease:
                # This worker was taken for dead, and yet it is the one that saw the reply.
                is_news = record.status in ("pending", "unknown") and record.is_write
                if not (is_news and outcome and response and response.ok):
                    return False
                conclude(record, "finished", outcome)
                return True
            record.note(self._unsaved if record.lease_until else ())
            record.lease_until = 0.0
            if not outcome or (record.has_ended and (record.status != "unknown" or may_call_back)):
                return True
            if is_stop:
                conclude(record, self._why_stopped(), outcome)
            elif may_call_back and not (outcome["source"] == "duplicate" and record.deliveries == 1):
                record.state = "waiting"
                if outcome["status"] == "unknown" and (error := outcome["error"]):
                    record.note([(f"The provider may not have got the work: {error['message']}", None, None)])
            else:
                conclude(record, "finished", outcome)
            return True

        await self._endings.change(self._record, change)
