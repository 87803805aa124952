"""Asks the person at an MCP client to approve a call."""

from dataclasses import replace
from typing import Any

from mcp import MCPError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.mcp_server.results import sdk_result_of
from agent_reach_lc.mcp_server.service import CallHandler, Context, McpService
from agent_reach_lc.pipeline.approval import DENIED
from agent_reach_lc.shaping.text import refusal

# An empty form would be approved by a client that accepts every form unread.
_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["approve"],
}


def asking(service: McpService, caller: Caller) -> CallHandler:
    """A client that cannot ask, or gives no answer, is told that the call is pending."""

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Any:
        # An answer is filed under the approval's id, so it counts for those arguments alone.
        answers: dict[str, Any] = dict(params.input_responses or {})
        while True:
            agreed = replace(caller, approved=tuple(key for key in answers if _is_yes(answers[key])))
            response = await service.call(params.name, params.arguments, params.meta or {}, agreed)
            if (asked := response.approval) is None or not _can_ask(context):
                return sdk_result_of(response)
            if asked.id in answers:
                return sdk_result_of(refusal(*DENIED))
            question = f"Run {asked.tool_id} with {jsontext.dumps(asked.arguments)}?"
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                form = types.ElicitRequestFormParams(message=question, requested_schema=_FORM)
                return types.InputRequiredResult(input_requests={asked.id: types.ElicitRequest(params=form)})
            try:
                answers[asked.id] = await context.session.elicit_form(question, _FORM, context.request_id)
            except (MCPError, ValidationError):
                return sdk_result_of(response)

    return call_tool


def _can_ask(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    ways = capabilities.elicitation if capabilities else None
    return ways is not None and (ways.form is not None or ways.url is None)


def _is_yes(answer: Any) -> bool:
    is_accepted = isinstance(answer, types.ElicitResult) and answer.action == "accept"
    return is_accepted and (answer.content or {}).get("approve") is True
