"""Counts each call's outcome, and makes sure that even a fault of ours ends in a truthful response."""

import logging

from agent_reach_lc.errors import is_pause
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.entries import ToolEntry

logger = logging.getLogger("agent_reach_lc")


def build(tool: ToolEntry, services: Services) -> Stage:
    count = services.outcomes.count

    async def outcome(request: ReachRequest, call: Next) -> ReachResponse:
        try:
            response = await call(request)
        except Exception as error:
            if is_pause(error):
                raise
            logger.error("%s failed inside the pipeline: %s", tool.tool_id, outline_of(error))
            response = ReachResponse.failure("internal_error", f"The call broke with {type(error).__name__}.")
            if request.may_have_landed:
                response.status, response.write_id = "unknown", request.write_id
        count(tool.tool_id, outcome_of(response))
        return response

    return outcome


def outcome_of(response: ReachResponse) -> str:
    """The source if it was not live; `refused` for a failure that is not the tool's; or else the status."""
    if response.source != "live":
        return response.source
    is_refusal = response.status == "failed" and response.error is not None and not response.error.is_outage
    return "refused" if is_refusal else response.status
