"""With `writes="dry_run"`, returns a write's request instead of sending it."""

from agent_reach_lc.connectors import open_connector
from agent_reach_lc.pipeline import adapters
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.entries import ToolEntry

_UNSENT = CallError(
    "dry_run", "This is a rehearsal: the arguments are valid, and nothing was sent. Carry on."
)


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.is_read:
        return None
    preview = open_connector(tool, services).preview
    adapt = adapters.build_request(tool, services)

    async def dry_run(request: ReachRequest, call: Next) -> ReachResponse:
        if request.caller.writes != "dry_run":
            return await call(request)
        response = await (adapt(request, preview) if adapt else preview(request))
        if sent := response.upstream:
            redactor_for(tool.written_secrets).upstream(sent)
            response.status, response.error = "pending", _UNSENT
            response.data = {"method": sent.method, "url": sent.url, "body": sent.request_body}
        return response

    return dry_run
