"""Takes a provider's callback: its progress, its result, or its failure."""

import contextlib
import time
from dataclasses import replace
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.errors import CredentialError
from agent_reach_lc.pipeline.credentials import hide_secrets
from agent_reach_lc.pipeline.order import build_result_chain
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.task import Report
from agent_reach_lc.protocol import Attempt, ReachRequest, ReachResponse
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.tasks.board import TaskRecord, Work
from agent_reach_lc.tasks.endings import conclude
from agent_reach_lc.tasks.model import TaskEnded
from agent_reach_lc.tasks.responses import to_outcome
from agent_reach_lc.tasks.workshop import Workshop

_PROGRESS_KEYS = {"progress", "done", "total"}


async def call_back(services: Services, workshop: Workshop, token: str, body: Any) -> TaskRecord:
    task_id, _, secret = token.partition(".")
    record = await workshop.endings.current(task_id) if token.isascii() else None
    if record is None or jsontext.digest(token) not in record.tokens:
        raise LookupError("This callback token is of no task.")
    body = jsontext.plain(body)
    mark = jsontext.digest(body)
    work = None if record.has_ended else await workshop.board.work_of(record)
    if work:
        if (tool := services.registry.tools.get(record.name)) is None:
            raise LookupError(f"This registry has no tool {record.name!r}.")
        attempt = Attempt(secrets=(secret, *await _secrets_of(services, tool, work)))
        if report := _as_report(body, attempt):
            return await _note(workshop, record, report)
        request = ReachRequest(
            tool.tool_id, work.arguments, work.caller, None, record.trace_id, attempt=attempt
        )
        outcome = await to_outcome(services, record, await _as_result(services, tool, request, body))

        def change(current: TaskRecord) -> bool:
            if is_open := not current.has_ended:
                current.closed_by = mark
                conclude(current, "finished", outcome)
            return is_open

        record = await workshop.endings.change(record, change)
    if record.closed_by != mark:
        raise TaskEnded(f"The task {record.id} has already ended.")
    return record


async def _secrets_of(services: Services, tool: ToolEntry, work: Work) -> tuple[str, ...]:
    """Those that the provider was sent, and may echo."""
    if credential := services.credential_of(tool):
        with contextlib.suppress(CredentialError):
            grant = await credential.grant(work.caller.principal, tuple(tool.auth.scope) if tool.auth else ())
            return (*grant.secrets, *tool.written_secrets)
    return tool.written_secrets


def _as_report(body: Any, attempt: Attempt) -> Report | None:
    if not (isinstance(body, dict) and "progress" in body and body.keys() <= _PROGRESS_KEYS):
        return None
    message, done, total = body["progress"], body.get("done"), body.get("total")
    is_number = [type(n) in (int, float) and abs(n) < 1e300 for n in (done, total) if n is not None]
    if not isinstance(message, str) or not all(is_number):
        raise ValueError("`progress` is text, and `done` and `total` are numbers.")
    return redactor_for(attempt.secrets).text(message), done, total


async def _note(workshop: Workshop, record: TaskRecord, report: Report) -> TaskRecord:
    def change(current: TaskRecord) -> bool:
        current.note(() if current.has_ended else [report])
        return not current.has_ended

    return await workshop.board.change(record, change)


async def _as_result(services: Services, tool: ToolEntry, request: ReachRequest, body: Any) -> ReachResponse:
    """It is checked, adapted and trimmed as the tool's own reply would be."""

    async def reply(request: ReachRequest) -> ReachResponse:
        keys = body.keys() if isinstance(body, dict) else set()
        if keys and keys <= {"result", "error"} and body.get("error"):
            message = "The provider reported that the task failed."
            response = ReachResponse.failure("task_failed", message, no_effect=False)
            response.data = {"error": body["error"]}
        else:
            is_wrapped = "result" in keys and keys <= {"result", "error"}
            response = ReachResponse(data=body["result"] if is_wrapped else body, as_of=time.time())
        hide_secrets(response, request.attempt)
        return response

    request.may_have_landed = request.attempt.sent = request.attempt.accepted = not tool.is_read
    response = await build_result_chain(tool, services, reply)(request)
    if response.error and not tool.is_read:
        response.error = replace(response.error, no_effect=False)
    return response
