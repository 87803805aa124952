"""Fails a reply that arrived well but that the entry's `result_validation` calls false."""

from agent_reach_lc.pipeline.adapters import compile_adapter, sees_principal
from agent_reach_lc.pipeline.faults import without_result
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry

_INVALID = CallError("invalid_result", "The service answered, but did not report success.", no_effect=False)
_NOT_YOURS = CallError("access_denied", "The result did not pass the check for this user.", no_effect=False)


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.result_validation is None:
        return None
    judge, guards_rows = compile_adapter(tool.result_validation), sees_principal(tool.result_validation)

    async def result_validation(request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        # A partial response is an accepted write whose reply could not be read, or else a fallback tool's.
        if response.status != "success" and not (response.ok and guards_rows and response.data is not None):
            return response
        try:
            is_valid = await judge(response.data, request)
        except ValueError as error:
            message = f"The result could not be checked: {error}."
            return without_result(response, "invalid_result", message, is_read=tool.is_read)
        if not is_valid and guards_rows:
            # It may be someone else's row: nothing of it is quoted, and no other tool is asked for it.
            response.status, response.data, response.error = "failed", None, _NOT_YOURS
        elif not is_valid:
            response.status, response.error = "failed", _INVALID
        return response

    return result_validation
