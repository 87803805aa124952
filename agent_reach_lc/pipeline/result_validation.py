"""Fails a reply that arrived well but that the entry's `result_validation` calls false."""

from agent_reach_lc.pipeline.adapters import compile_adapter
from agent_reach_lc.pipeline.faults import without_result
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry

_INVALID = CallError("invalid_result", "The service answered, but did not report success.", no_effect=False)


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.result_validation is None:
        return None
    judge = compile_adapter(tool.result_validation)

    async def result_validation(request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        # A partial response here is an accepted write whose reply could not be read.
        if response.status != "success":
            return response
        try:
            is_valid = await judge(response.data, request)
        except ValueError as error:
            message = f"The result could not be checked: {error}."
            return without_result(response, "invalid_result", message, is_read=tool.is_read)
        if not is_valid:
            response.status, response.error = "failed", _INVALID
        return response

    return result_validation
