"""A task's response: as it is kept, and as its owner gets it."""

import time
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, Principal, new_id
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline import handles
from agent_reach_lc.pipeline.records import from_record, to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, ReachResponse
from agent_reach_lc.registry.policies import DEFAULT_TOKENS
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.text import age, explain
from agent_reach_lc.tasks.board import TaskRecord
from agent_reach_lc.tasks.model import WAIT_TOOL

_INLINE = 4000
_ALSO_KEPT = ("text", "handle", "usage", "retries", "tokens_saved", "write_id", "fallback_agent", "source")
_NOT_KEPT = "The store no longer holds the whole result."
_WORKER_EXPECTED_S = 10


async def to_outcome(services: Services, record: TaskRecord, response: ReachResponse) -> dict[str, Any]:
    """A large result goes where results are kept, so that a task's record stays small. Raises `StoreError`."""
    outcome = {**to_record(response), **{name: getattr(response, name) for name in _ALSO_KEPT}}
    if rough_length(response.data, _INLINE) <= _INLINE:
        return outcome
    place, text = f"task {new_id()}", await in_thread(jsontext.dumps_sharing_gil, response.data)
    for _ in range(2):
        try:
            await services.store.results.put(place, record.principal or "", text, record.keep_until)
            break
        except StoreError:
            # This raises if the store is down. If it is up, the result may be too large for it.
            await services.store.results.get(place, "")
    return {**outcome, "data": None, "data_at": place}


async def response_of(services: Services, record: TaskRecord) -> ReachResponse:
    """Raises `StoreError`."""
    response = _pending(record) if record.outcome is None else await _ended(services, record, record.outcome)
    response.task_id, response.tool_id, response.trace_id = record.id, record.name, record.trace_id
    response.duration_ms = ((record.ended_at or time.time()) - record.created_at) * 1000
    response.text = response.text or explain(response)
    return response


async def _ended(services: Services, record: TaskRecord, outcome: dict[str, Any]) -> ReachResponse:
    response = from_record(outcome, "live")
    for name in _ALSO_KEPT:
        setattr(response, name, outcome[name])
    if place := outcome.get("data_at"):
        text = await services.store.results.get(place, record.principal or "")
        if text is None:
            response.doubt("not_kept", _NOT_KEPT)
            response.text, response.handle = f"{_NOT_KEPT} This is what is left:\n{response.text}", None
            return response
        response.data = await in_thread(jsontext.loads, text)
    if response.handle and time.time() - (record.ended_at or 0) > handles.KEPT_S / 10:
        # The text names a handle, which does not last as long as a task does.
        tool = services.registry.tools.get(record.name)
        budget = tool.return_schema.max_tokens if tool else DEFAULT_TOKENS
        owner = Caller(Principal.of(record.principal))
        await handles.keep(services.store.results, response.handle, owner, response, budget, True)
    return response


def _pending(record: TaskRecord) -> ReachResponse:
    elapsed = time.time() - record.created_at
    if record.state == "queued":
        is_late = elapsed > _WORKER_EXPECTED_S
        stage = f"has waited {age(elapsed)} for a free worker" if is_late else "is accepted"
    else:
        stage = f"has been under way for {age(elapsed)}"
    latest = f" Latest: {str(record.progress[-1]).rstrip('.')}." if record.progress else ""
    message = (
        f"Task {record.id} {stage}, and has no result yet.{latest} "
        f"Call {WAIT_TOOL} with this task_id. Do not start it again."
    )
    error = CallError("task_pending", message, no_effect=False)
    return ReachResponse("pending", {"task_id": record.id}, error=error)


def store_down(task_id: str) -> ReachResponse:
    message = "The store is down, so the task cannot be reached just now. It is not lost: try again soon."
    response = ReachResponse(
        "pending", error=CallError("store_down", message, retryable=True), task_id=task_id
    )
    response.text = explain(response)
    return response
