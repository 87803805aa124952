"""Records a write before it is sent and after, so that a repeat gets the record instead of a second effect."""

import asyncio
import logging
import time
import uuid
from copy import copy
from dataclasses import replace
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.errors import StoreError, is_pause
from agent_reach_lc.pipeline import write_rules
from agent_reach_lc.pipeline.approval import APPROVAL_REQUIRED
from agent_reach_lc.pipeline.backlog import Backlog
from agent_reach_lc.pipeline.records import from_record, to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.unsettled import Change, Unsettled
from agent_reach_lc.pipeline.write_rules import Verdict
from agent_reach_lc.protocol import CallError, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.text import age
from agent_reach_lc.store.interfaces import UnconfirmedChange, WriteRecord
from agent_reach_lc.store.senders import this_process

logger = logging.getLogger("agent_reach_lc")

MAX_KEY_LENGTH = 1024
MAX_RECORDED_RESULT = 1 << 20
NOT_RECORDED = "The store is down or full. The write cannot be recorded, so it was not sent."
_LEASE_SLACK_S = 15.0
_CUT_SHORT = CallError("interrupted", "The call was cut short after it was sent.", no_effect=False)


def build(tool: ToolEntry, services: Services) -> Stage | None:
    return None if tool.is_read else LedgerStage(tool, services)


class LedgerStage:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        self._tool, self._events, self._ledger = tool, services.events, services.store.ledger
        self._lease_s = _longest_call_s(tool, services) + _LEASE_SLACK_S
        self._unsettled = services.shared("unsettled", make=lambda: Unsettled(self._ledger))
        self._backlog = Backlog()

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        key = request.idempotency_key
        if key is not None and not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH):
            return ReachResponse.failure(
                "bad_key", f"An idempotency key is text of 1 to {MAX_KEY_LENGTH} characters."
            )
        try:
            action, record = await self._claim(request)
        except StoreError as error:
            await self._events.emit("store_down", request, str(error))
            return ReachResponse.failure("store_down", NOT_RECORDED)
        if action != "send":
            return self._answer(action, record, request)
        if request.awaits_approval:
            return ReachResponse("pending", error=APPROVAL_REQUIRED)
        request.write_id, request.upstream_key = record.id, record.upstream_key
        request.may_have_landed = was_in_doubt = record.may_have_landed
        try:
            response = await call(request)
        except GeneratorExit:  # The loop is gone, so the lease must run out instead.
            raise
        except BaseException as error:
            # A function that pauses its graph is run again from its start, so it must be free to.
            in_doubt = was_in_doubt if is_pause(error) else request.may_have_landed
            await self._settle(
                record, ReachResponse("unknown" if in_doubt else "failed", error=_CUT_SHORT), in_doubt
            )
            raise
        if response.status == "failed" and was_in_doubt and not request.attempt.accepted:
            response.status = "unknown"
        if response.status == "unknown" and response.error:
            resendable = self._tool.is_repeatable and response.source != "fallback"
            response.error, response.write_id = replace(response.error, retryable=resendable), record.id
            await self._events.emit("write_unknown", request, f"Write {record.id}: {response.error.message}")
        await self._settle(record, response, request.may_have_landed)
        return response

    async def _claim(self, request: ReachRequest) -> Verdict:
        await self._unsettled.catch_up()
        pause = 0.005
        while (verdict := await self._try_claim(request)).action == "wait":
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.2)
        return verdict

    async def _try_claim(self, request: ReachRequest) -> Verdict:
        write, is_abandoned = self._record_of(request), False
        changes: list[tuple[WriteRecord | None, WriteRecord]] = []

        def decide(earlier: list[WriteRecord]) -> tuple[Verdict, list[WriteRecord]]:
            before = {record.id: copy(record) for record in earlier}
            verdict, changed = write_rules.decide(write, earlier)
            self._backlog.note(write, earlier)
            changes[:] = [(before.get(record.id), record) for record in changed]
            if is_abandoned or (request.awaits_approval and verdict.action == "send"):
                changes.clear()
            return verdict, [record for _, record in changes]

        replays: list[Verdict] = []

        def replay(record: WriteRecord) -> WriteRecord:
            is_due = record.state == "done" and write_rules.is_of_another_attempt(record, write)
            replays[:] = [decide([record])[0]] if is_due and not is_abandoned else []
            return record

        try:
            if (guess := self._backlog.take(write)) and await self._ledger.change(guess, replay) and replays:
                return replays[0]
            return await self._ledger.claim(write, decide)
        except (UnconfirmedChange, asyncio.CancelledError):
            # The claim may have been saved all the same, and nothing will come of it.
            is_abandoned = True
            for before, after in list(changes):
                self._unsettled.add(after.id, _undoing(before, after))
            raise

    def _record_of(self, request: ReachRequest) -> WriteRecord:
        tool, now, parent = self._tool, time.time(), request.stands_in_for
        principal, key, arguments = request.caller.principal_id, request.idempotency_key, request.arguments
        compared = _with_whole_numbers(arguments)
        digest = jsontext.digest(compared)
        # Calls that leave out what identifies them are alike only if all their arguments are.
        identity = [compared.get(name) for name in (tool.dedupe and tool.dedupe.by) or ()]
        is_identified = any(value not in (None, "") for value in identity)
        dedupe_until = now + tool.dedupe.for_s if tool.dedupe else 0.0
        return WriteRecord(
            # A stand-in's id extends that of the write it stands in for, so that they are resolved together.
            id=f"{parent.write_id}.{new_id()[:4]}" if parent else request.write_id or f"w{new_id()[:15]}",
            principal=principal,
            tool_id=tool.tool_id,
            arguments={name: _abridged(value) for name, value in arguments.items()},
            arguments_digest=digest,
            fingerprint=jsontext.digest(identity) if is_identified else digest,
            upstream_key=self._upstream_key(request),
            started=now,
            key=key,
            attempts={} if parent else dict(request.caller.attempts),
            sender=this_process(),
            trace_id=request.trace_id,
            # After a crash nobody knows whether a fallback tool had the write, which knows another key.
            resendable=tool.is_repeatable and not (tool.fallback and tool.fallback.tool),
            lease_until=now + self._lease_s,
            hold_until=max(now + tool.idempotency.hold_unknown_s, dedupe_until),
            dedupe_until=dedupe_until,
            keep_until=max(now + tool.idempotency.remember_s, dedupe_until),
        )

    def _upstream_key(self, request: ReachRequest) -> str:
        """The same for one key, and for each delivery of one call to a gateway."""
        scope, key = (request.caller.principal_id, self._tool.tool_id), request.idempotency_key
        if key:
            identity = jsontext.digest(*scope, key)
        elif not request.stands_in_for and (call := write_rules.own_call(request.caller.attempts)):
            identity = jsontext.digest(*scope, request.arguments, call)
        else:
            identity = new_id()
        return str(uuid.UUID(identity, version=4))

    async def _settle(self, record: WriteRecord, response: ReachResponse, may_have_landed: bool) -> None:
        change = _settlement(record, response, may_have_landed)
        try:
            await (self._ledger.change(record.id, change) if change else self._ledger.forget(record.id))
        except StoreError as error:
            logger.error("Write %s is not yet settled: %s", record.id, error)
            self._unsettled.add(record.id, change or (lambda record: None))

    def _answer(self, action: str, record: WriteRecord, request: ReachRequest) -> ReachResponse:
        if action == "conflict":
            message = "This idempotency key was already used with other arguments. Nothing was sent."
            return ReachResponse.failure("key_conflict", message)
        when = f"{age(time.time() - record.started)} ago"
        if action == "hold":
            return self._held(record, when)
        # A task that went to another worker, or a call that a client resent, finds its own record.
        resent = write_rules.own_call(request.caller.attempts)
        is_own = record.id == request.write_id or (resent and resent == write_rules.own_call(record.attempts))
        if record.state == "unknown":
            fate = "This write was sent" if is_own else "Nothing was sent: the same write was made"
            message = f"{fate} {when} ({record.id.partition('.')[0]}), and was never confirmed."
            error = CallError("held", message, no_effect=False)
            return ReachResponse("unknown", source="duplicate", error=error, write_id=record.id)
        assert record.result is not None
        response = from_record(record.result, "duplicate")
        if is_own:
            fate = "The first reply to this call was lost. The write was made once"
        elif record.arguments_digest != jsontext.digest(_with_whole_numbers(request.arguments)):
            fate = (
                f"Nothing was sent: this action was taken {when} with other arguments, {self._shown(record)}"
            )
        else:
            fate = f"Nothing was sent: the same write was made {when}"
        response.warn("duplicate", f"{fate}, and this is its result.")
        return response

    def _shown(self, record: WriteRecord) -> str:
        shown = {name: value for name, value in record.arguments.items() if name not in self._tool.bind}
        return jsontext.shorten(jsontext.dumps(shown), 600)

    def _held(self, record: WriteRecord, when: str) -> ReachResponse:
        fate = "went through" if record.state == "done" else "may have gone through"
        if_same = (
            "repeat that call exactly"
            if record.resendable or record.state == "done"
            else "do not send it again"
        )
        message = (
            f"Nothing was sent. A call to this tool {when} {fate}: {self._shown(record)}. "
            f"If you mean that same action, {if_same}. If this is a different action, make this call again, unchanged."
        )
        response = ReachResponse.failure("held", message)
        response.write_id = record.id
        return response


def _undoing(before: WriteRecord | None, after: WriteRecord) -> Change:
    return lambda record: before if record == after else record


def _settlement(claimed: WriteRecord, response: ReachResponse, may_have_landed: bool) -> Change | None:
    """How the record changes; None if it is of no further use."""
    if response.status == "unknown":
        resendable = claimed.resendable or bool(response.error and response.error.retryable)
        return lambda record: doubted(record, resendable=resendable)
    is_asked_for = claimed.key or claimed.attempts or claimed.dedupe_until
    if not is_asked_for or not (may_have_landed or response.ok):
        return None
    result = to_record(response)
    if rough_length(response.data, MAX_RECORDED_RESULT) > MAX_RECORDED_RESULT:
        result.update(
            status="partial", data=None, warnings=["not_recorded: The result was too large to keep."]
        )
    return lambda record: finished(record, result)


def doubted(record: WriteRecord, *, resendable: bool) -> WriteRecord:
    return replace(record, state="unknown", may_have_landed=True, resendable=resendable)


def finished(record: WriteRecord, result: dict[str, Any]) -> WriteRecord | None:
    """The record of a write that has ended, or None if nothing could ever ask for it."""
    record.state, record.result = "done", result
    record.dedupe_until = record.hold_until = 0.0 if result["status"] == "failed" else record.dedupe_until
    return record if record.key or record.attempts or record.dedupe_until else None


def _with_whole_numbers(value: Any) -> Any:
    """A model writes 5 one time and 5.0 the next."""
    if type(value) is dict:
        return {key: _with_whole_numbers(inner) for key, inner in value.items()}
    if type(value) is list:
        return list(map(_with_whole_numbers, value))
    return int(value) if type(value) is float and value.is_integer() else value


def _abridged(value: Any) -> Any:
    return value if rough_length(value, 2000) <= 2000 else jsontext.shorten(jsontext.dumps(value), 2000)


def _longest_call_s(tool: ToolEntry, services: Services) -> float:
    policy = tool.retry_policy
    own = ((policy.max_retries + 1) * tool.timeout_ms + policy.max_retries * policy.max_wait_ms) / 1000
    other = tool.fallback and tool.fallback.tool
    return own + (_longest_call_s(services.registry.tools[other], services) if other else 0)
