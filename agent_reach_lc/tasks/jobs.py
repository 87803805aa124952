"""Work that is not a tool, such as a routed task or a crew, run by a function that the worker has registered."""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.caller import calling_as
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.pipeline import present
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.trace_secrets import DeclaredSecrets
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.redaction import outline_of, redactor_for
from agent_reach_lc.registry.endpoints.python import PythonEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import TaskPolicy

logger = logging.getLogger("agent_reach_lc")
Handler: TypeAlias = Callable[[Any], Any]


def entry_of(name: str, policy: TaskPolicy | None = None) -> ToolEntry:
    """An entry with every default, for the stages that a job shares with tools."""
    settings: dict[str, Any] = {"tool_id": name, "description": name, "task": policy or TaskPolicy()}
    return ToolEntry(endpoint=PythonEndpoint(type="python", target=run_job), read_only=False, **settings)


async def run_job(services: Services, handler: Handler, request: ReachRequest) -> ReachResponse:
    async def run(request: ReachRequest) -> ReachResponse:
        try:
            with calling_as(request.caller):
                result = await call_user(handler, request.arguments)
            response = result if isinstance(result, ReachResponse) else ReachResponse(data=result)
            response.data = jsontext.plain(response.data)
        except (Exception, SystemExit) as error:
            logger.info("The job %s raised %s", request.tool_id, outline_of(error))
            secrets = await DeclaredSecrets(services.options.secrets).of(services.registry)
            said = jsontext.shorten(redactor_for(secrets).text(str(error)), 300)
            message = f"The job raised {type(error).__name__}: {said}"
            response = ReachResponse.failure("job_raised", message, no_effect=False)
        writes = [call for journal in request.caller.watchers for call in journal.writes]
        if tools := sorted({call.tool_id for call in writes if call.status == "unknown"}):
            response.status = "partial" if response.ok else response.status
            response.warn("write_unknown", f"A write to {', '.join(tools)} may or may not have happened.")
        return response

    return await present.build(entry_of(request.tool_id), services)(request, run)
