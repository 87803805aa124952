"""Warns of a deprecated tool, and refuses it from its sunset on."""

from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry


def build(tool: ToolEntry, services: Services) -> Stage | None:
    notice = tool.deprecated
    if notice is None:
        return None
    when = f"on {notice.sunset}" if notice.sunset else "soon"

    async def deprecation(request: ReachRequest, call: Next) -> ReachResponse:
        if notice.has_ended:
            return ReachResponse.failure("retired", f"This tool was retired {when}. {notice.advice}".strip())
        response = await call(request)
        response.warn("deprecated", f"This tool goes away {when}. {notice.advice}".strip())
        return response

    return deprecation
