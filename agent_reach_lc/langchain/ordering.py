"""Makes `create_agent` run a turn's writes in order, where it would run all calls at once.

A call that must wait gives no result in this step, and the graph is sent back to the tools for it. So nothing
blocks, and the order holds across an interrupt or a restart.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from agent_reach_lc.caller import new_id
from agent_reach_lc.langchain.tools import is_read
from agent_reach_lc.teams.steps import batches

ToolResult = ToolMessage | Command[Any]


class OrderedCalls(AgentMiddleware[Any, Any, Any]):
    @hook_config(can_jump_to=["tools"])
    def before_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        _, waiting, answered = _last_turn(state["messages"])
        return {"jump_to": "tools"} if waiting and answered else None

    @hook_config(can_jump_to=["tools"])
    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return _with_distinct_ids(handler(request))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return _with_distinct_ids(await handler(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return Command(update={}) if _must_wait(request) else handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return Command(update={}) if _must_wait(request) else await handler(request)


def _with_distinct_ids(response: Any) -> Any:
    """Some models give all calls of a turn one id, and a result for the first would then pass for the rest."""
    for message in response.result:
        seen = set()
        for call in getattr(message, "tool_calls", ()):
            if call["id"] in seen:
                call["id"] = new_id()[:9]  # The one form that every provider takes.
            seen.add(call["id"])
    return response


def _last_turn(messages: Sequence[BaseMessage]) -> tuple[list[ToolCall], list[ToolCall], bool]:
    """The calls of the turn that the messages end on, those with no result, and whether any has one."""
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            calls = message.tool_calls
            return calls, [call for call in calls if call["id"] not in answered], bool(answered)
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return [], [], False


def _must_wait(request: ToolCallRequest) -> bool:
    calls, waiting, _ = _last_turn(request.state["messages"])
    if len(waiting) < 2:
        return False
    tools: Mapping[str, BaseTool] = {tool.name: tool for tool in request.runtime.tools}
    # After such a turn the graph ends and never comes back, so a call that waited would be dropped.
    if any(call["name"] not in tools for call in calls if call not in waiting) or all(
        tools[call["name"]].return_direct for call in calls if call["name"] in tools
    ):
        return False
    later = batches(waiting, lambda call: is_read(tools.get(call["name"])))[1:]
    return any(call["id"] == request.tool_call["id"] for batch in later for call in batch)
