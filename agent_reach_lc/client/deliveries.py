"""Delivers a call so that a lost reply never doubles a write.

Each call has an id, which the gateway treats as a unit of work whose attempts are its deliveries, so the ledger
answers a resend. That holds only while the ledger is the same, so each delivery names the one it expects. A write
whose reply never comes is `unknown`, and is remembered, so that a repeat of it is one more delivery of the same call.
"""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, new_id
from agent_reach_lc.client.connection import (
    LEDGER_HEADER,
    PAUSES_S,
    Connection,
    as_type,
    context_of,
    encoded,
    error_in,
    json_in,
)
from agent_reach_lc.errors import GatewayError
from agent_reach_lc.pipeline import replay
from agent_reach_lc.pipeline.unknown_writes import UnknownWrite
from agent_reach_lc.protocol import Attempt, CallError, ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import Idempotency
from agent_reach_lc.shaping.text import explain, refusal
from agent_reach_lc.wire import WireError

OTHER_LEDGER = "other_ledger"
MAX_LOST_NAMED = 50
_LEAST_WAIT_S = 120
# Failures that come only once the ledger has found no such write, or that any delivery would have met.
_CONCLUSIVE = frozenset(
    {
        *("dry_run", "approval_required", "task_pending", "held", "key_conflict"),
        *("rejected", "not_found", "unauthorized", "forbidden"),
    }
)


@dataclass(slots=True, eq=False, repr=False)
class _Call:
    """`subject` is the tool's id, or the intent. `ledger` and `catalog` are those that it may have reached."""

    subject: str
    body: dict[str, Any]
    caller: Caller
    ledger: str
    catalog: str
    sent_at: float
    id: str = field(default_factory=new_id)
    may_have_arrived: bool = False
    units: set[str] = field(default_factory=set)
    digest: str = ""
    held_until: float = 0.0

    @property
    def write_id(self) -> str:
        return f"g{self.id[:15]}"


class Deliveries:
    def __init__(self, connection: Connection, timeout_s: float | None) -> None:
        self._connection, self._timeout_s = connection, timeout_s
        self._lost: dict[str, _Call] = {}

    async def deliver(
        self, path: str, subject: str, body: dict[str, Any], caller: Caller, tool: ToolEntry | None
    ) -> ReachResponse:
        """A call whose tool is not known counts as a write."""
        if replay.is_replaying():
            return replay.refuse(f"{subject}, through a gateway")
        is_write = tool is None or (not tool.is_read and caller.writes == "allow")
        try:
            if not self._connection.ledger:
                await self._connection.ask("GET", "/health")
        except GatewayError as error:
            return refusal(error.code, str(error))
        try:
            fresh = _Call(
                subject, body, caller, self._connection.ledger, self._connection.catalog, time.time()
            )
            call, others = self._among_lost(fresh)
            message = {**body, "context": context_of(caller)}
            content = encoded(message)
        except ValueError as error:
            return refusal("invalid_arguments", f"The call is not made of JSON values: {error}.")
        wait_s = self._timeout_s or _longest_wait_s(tool)
        try:
            async with asyncio.timeout(wait_s):
                response, is_answer = await self._until_answered(path, content, call, others)
        except TimeoutError:
            late = f"The gateway did not answer within {wait_s:g} s."
            response, is_answer = ReachResponse.failure("timeout", late, retryable=True), False
        except BaseException:
            if is_write and call.may_have_arrived:
                self._remember(call, caller, tool)
            raise
        if is_answer:
            self.release(call.write_id)
            return response
        assert response.error is not None
        if is_write and call.may_have_arrived:
            self._remember(call, caller, tool)
            # A refusal's own words would say that nothing was sent, which is true only of the resend.
            code, why = response.error.code, response.error.message
            why = why if code in ("unreachable", "timeout") else f"Asking again did not settle it ({code})."
            lost = CallError("connection_lost", f"Its reply was lost. {why}", no_effect=False)
            response = ReachResponse("unknown", error=lost, write_id=call.write_id)
        response.text, response.trace_id = explain(response), message["context"].get("trace_id", "")
        return response

    async def _until_answered(
        self, path: str, content: bytes, call: _Call, others: list[str]
    ) -> tuple[ReachResponse, bool]:
        """The response, and whether it settles what became of the call."""
        connection, fault = self._connection, ReachResponse()
        for pause_s in PAUSES_S:
            if pause_s:
                await asyncio.sleep(pause_s)
            is_resend, attempt = call.may_have_arrived, Attempt()
            age_s = max(time.time() - call.sent_at, 0) if is_resend else None
            delivery = {"id": call.id, "ledger": call.ledger, "age_s": age_s, "lost": others}
            if is_resend:
                delivery["catalog"] = call.catalog
            try:
                body = b'%s,"delivery":%s}' % (content[:-1], encoded(delivery))
                reply = await connection.send("POST", path, body, attempt)
            except BaseException as error:
                call.may_have_arrived |= attempt.sent
                if not isinstance(error, WireError):
                    raise
                fault = ReachResponse.failure(
                    "unreachable", str(connection.unreachable(str(error))), retryable=True
                )
                if error.passing:
                    continue
                break
            if reply.status == 200:
                call.may_have_arrived = True
                try:
                    response = as_type(ReachResponse, await json_in(reply))
                except ValueError:
                    return ReachResponse.failure("bad_reply", "The gateway's reply cannot be read."), False
                return response, not is_resend or _is_conclusive(response, call.catalog == connection.catalog)
            refused = error_in(reply)
            fault = ReachResponse.failure(getattr(refused, "code", "rejected"), str(refused))
            if not (fault.error and fault.error.code == OTHER_LEDGER):
                break
            if not is_resend:
                call.ledger = reply.headers[LEDGER_HEADER]
        return fault, False

    def _among_lost(self, call: _Call) -> tuple[_Call, list[str]]:
        """The lost call that this one repeats, or else itself; and the other lost calls of its run."""
        if not self._lost:
            return call, []
        digest, others = _digest(call), []
        for lost in self._still_held():
            if (lost.subject, lost.caller.principal_id) != (call.subject, call.caller.principal_id):
                continue
            if lost.digest == digest and call.caller.writes == "allow":
                call = lost
            elif not lost.units.isdisjoint(call.caller.attempts):
                others.append(lost.id)
        return call, others[-MAX_LOST_NAMED:]

    def _remember(self, call: _Call, caller: Caller, tool: ToolEntry | None) -> None:
        call.digest = call.digest or _digest(call)
        call.held_until = time.time() + (tool.idempotency if tool else Idempotency()).hold_unknown_s
        call.units.update(caller.attempts)
        self._lost[call.write_id] = call

    def _still_held(self) -> list[_Call]:
        for call in list(self._lost.values()):
            if call.held_until <= time.time():
                self.release(call.write_id)
        return list(self._lost.values())

    def unknown(self) -> list[UnknownWrite]:
        return [
            UnknownWrite(
                call.write_id,
                call.subject,
                call.body.get("arguments") or {},
                call.caller.principal_id or None,
                call.body.get("idempotency_key"),
                "",
                call.caller.trace_id or "",
                call.sent_at,
            )
            for call in self._still_held()
        ]

    def release(self, write_id: str) -> bool:
        """Stop holding back a write whose reply was lost. Says whether there was one."""
        return self._lost.pop(write_id, None) is not None


def _digest(call: _Call) -> str:
    return jsontext.digest(
        jsontext.loads(encoded([call.body.get(key) for key in ("arguments", "idempotency_key")]).decode())
    )


def _is_conclusive(response: ReachResponse, is_same_catalog: bool) -> bool:
    """A resend may be turned away before the ledger, which says nothing of the delivery before it."""
    error = response.error
    if error is None or response.source == "duplicate" or response.status == "unknown":
        return True
    if error.code == "invalid_arguments":
        return is_same_catalog
    return error.is_outage or error.code in _CONCLUSIVE


def _longest_wait_s(tool: ToolEntry | None) -> float:
    """Twice the tool's own longest call, which leaves room for pages and a fallback."""
    if tool is None:
        return _LEAST_WAIT_S
    policy = tool.retry_policy
    return max(_LEAST_WAIT_S, 2 * (policy.max_retries + 1) * (tool.timeout_ms + policy.max_wait_ms) / 1000)
