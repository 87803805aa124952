"""When a tool is down: the fallback tool, the stale result, the fallback agent's name, the message."""

from agent_reach_lc.pipeline import result_validation
from agent_reach_lc.pipeline.adapters import compile_adapter, sees_principal
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.checks import declared_arguments
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import Fallback
from agent_reach_lc.shaping.fields import parsed
from agent_reach_lc.shaping.stripping import Stripper


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.fallback is None and not (tool.cache and tool.cache.stale_if_error_s):
        return None
    plan = tool.fallback or Fallback()
    other = services.registry.tools[plan.tool] if plan.tool else None
    adapt = compile_adapter(plan.arguments) if plan.arguments else None
    # A path that the other tool has applied would match nothing here, and so pass for a slip.
    applied = other.return_schema.strip_fields if other else []
    paths = [path for path in tool.return_schema.strip_fields if path not in applied]
    hidden = Stripper(paths, tool.return_schema.keep_fields)
    # A mirror that knows nothing of the user must not get round the check that a row is theirs.
    is_unguarded = other and not (other.bind or sees_principal(other.result_validation))
    guard = (
        result_validation.build(tool, services)
        if is_unguarded and sees_principal(tool.result_validation)
        else None
    )

    async def call_other(request: ReachRequest, other: ToolEntry) -> ReachResponse:
        try:
            arguments = await adapt(request.arguments, request) if adapt else request.given_arguments
        except ValueError as error:
            return ReachResponse.failure("adapter_failed", str(error))
        if isinstance(arguments, dict):
            own = {name for name, source in tool.bind.items() if source in other.bind.values()}
            arguments = {
                name: value
                for name, value in arguments.items()
                if name not in other.bind and (name not in own or name in declared_arguments(other))
            }
        stand_in = ReachRequest(
            other.tool_id, arguments, request.caller, trace_id=request.trace_id, stands_in_for=request
        )
        try:
            return await (guard(stand_in, services.call) if guard else services.call(stand_in))
        finally:
            request.may_have_landed |= stand_in.may_have_landed
            request.untrimmed_tokens = stand_in.untrimmed_tokens

    async def fallback(request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if response.error is None or not response.error.is_outage:
            return response
        cause = response.error.code
        if other and not request.may_have_landed:
            second = await call_other(request, other)
            if second.status != "failed" or request.may_have_landed:
                reply, second.data = second.data, hidden.strip(second.data)
                hidden.finish(second, parsed(reply))
                second.retries += response.retries
                second.source = "fallback"
                second.warn(
                    "fallback", f"{tool.tool_id} was down ({cause}), so the call went to {other.tool_id}."
                )
                return second
            assert second.error is not None
            response.warn("fallback", f"Its fallback {other.tool_id} failed too ({second.error.code}).")
            response.fallback_agent = second.fallback_agent
        if stale := request.stale:
            stale.retries, stale.upstream = response.retries, response.upstream
            return stale
        response.fallback_agent = plan.agent or response.fallback_agent
        if plan.message:
            response.warn("fallback", plan.message)
            if not request.may_have_landed:
                response.source = "fallback"
        return response

    return fallback
