"""`ReachMiddleware`: the toolkit's tools, a window, ordered writes and fallback agents for `create_agent`."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired, Protocol

from langchain.agents.middleware import AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest

from agent_reach_lc import run_config
from agent_reach_lc.caller import Caller, new_id
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.errors import is_pause
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import messages, tracing
from agent_reach_lc.langchain.ordering import OrderedCalls, ToolResult
from agent_reach_lc.langchain.schemas import HeldToSchemas
from agent_reach_lc.langchain.stand_ins import Answer, StandIns
from agent_reach_lc.langchain.tools import ReachTool
from agent_reach_lc.offers.kits import every_tool
from agent_reach_lc.offers.searching import MAX_TOOLS, ToolSearch, names_met
from agent_reach_lc.offers.selection import Offers, select
from agent_reach_lc.teams import fallback
from agent_reach_lc.teams.fallback import Handover
from agent_reach_lc.teams.trouble import Trouble, model_failed
from agent_reach_lc.teams.window import DEFAULT_WINDOW


class Toolkit(Protocol):
    @property
    def reach(self) -> ReachLike: ...


class ReachState(AgentState[Any]):
    reach_task: NotRequired[Annotated[str, PrivateStateAttr]]
    reach_shortlist: NotRequired[Annotated[list[str], PrivateStateAttr]]


class ReachMiddleware(OrderedCalls):
    """Gives an agent the toolkit's tools, and what `ReachAgentExecutor` gives a classic one.

    Args:
        tools: Ids or globs of the tools to add. By default all, or all of `domain` or `agent_id`.
        agent_id: The registry agent that this one is: its tools, its rights, its schemas and its fallback.
        window: The turns of this task, and the exchanges before it, that the model sees. None for all.
        max_tools: Above this many tools, the model is shown a shortlist and a search tool. None for never.
        fallback_agent: A registry agent's id, an agent, a chat model, or a function from text to text.
        fallback_model: The model for registry agents that name none. By default this agent's.
        max_iterations: The turns after which a fallback agent, if there is one, takes over.
    """

    state_schema = ReachState

    def __init__(
        self,
        toolkit: Toolkit,
        *,
        tools: str | Iterable[str] | None = None,
        domain: str | None = None,
        agent_id: str | None = None,
        window: int | None = DEFAULT_WINDOW,
        max_tools: int | None = MAX_TOOLS,
        fallback_agent: Any = None,
        fallback_model: BaseChatModel | str | None = None,
        max_iterations: int = 15,
    ) -> None:
        if not hasattr(toolkit, "reach"):
            raise TypeError("ReachMiddleware takes a toolkit, as in ReachMiddleware(ReachToolkit(reach)).")
        if window is not None and window < 1:
            raise ValueError("window must be at least 1, or None.")
        chosen, style = (
            select(toolkit.reach, tools, domain=domain, agent=agent_id),
            Offers(toolkit.reach, agent=agent_id),
        )
        is_many = max_tools is not None and len(chosen) > max_tools
        self._search = ToolSearch(style, [tool.tool_id for tool in chosen]) if is_many else None
        searching = [self._search.search_offer(with_schemas=False)] if self._search else []
        self.tools = [ReachTool.of(offer) for offer in (*every_tool(style, chosen), *searching)]
        self._reach, self._agent_id, self._window = toolkit.reach, agent_id, window
        self._fallback_agent, self._fallback_model = fallback_agent, fallback_model
        self._max_iterations = max_iterations
        self._schemas = HeldToSchemas(self._reach.agents.get(agent_id or ""))
        fallback.check_stand_in(fallback_agent, self._reach.agents)

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return run_sync(self.abefore_agent(state, runtime)) if self._search else {"reach_task": new_id()}

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        if self._search is None:
            return {"reach_task": new_id()}
        requests = messages.requests_of(state["messages"])
        caller = replace(run_config.caller_of(get_config()), intent=messages.task_of(state["messages"]))
        shortlist = await self._search.shortlist(requests, caller, state.get("reach_shortlist", ()))
        return {"reach_task": new_id(), "reach_shortlist": shortlist}

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        with self._as_first_attempt(request.state):
            return super().wrap_tool_call(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        with self._as_first_attempt(request.state):
            return await super().awrap_tool_call(request, handler)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        stand_ins = self._stand_ins(request)
        handover = self._handover(request, self._trouble_so_far(request))
        if handover and (reply := _reply(handover, stand_ins.run(handover, None))):
            return reply
        try:
            ask = partial(self._ask, handler=handler)
            return self._schemas.wrap_model_call(self._narrowed(request), ask)
        except Exception as error:
            handover = None if is_pause(error) else self._handover(request, model_failed(error))
            if handover and (reply := _reply(handover, stand_ins.run(handover, None))):
                return reply
            raise

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        stand_ins = self._stand_ins(request)
        handover = self._handover(request, self._trouble_so_far(request))
        if handover and (reply := _reply(handover, await stand_ins.arun(handover, None))):
            return reply
        try:
            ask = partial(self._aask, handler=handler)
            return await self._schemas.awrap_model_call(self._narrowed(request), ask)
        except Exception as error:
            handover = None if is_pause(error) else self._handover(request, model_failed(error))
            if handover and (reply := _reply(handover, await stand_ins.arun(handover, None))):
                return reply
            raise

    def _ask(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        response = super().wrap_model_call(request, handler)
        again = _after_unreadable_calls(request, response)
        return super().wrap_model_call(again, handler) if again else response

    async def _aask(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        response = await super().awrap_model_call(request, handler)
        again = _after_unreadable_calls(request, response)
        return await super().awrap_model_call(again, handler) if again else response

    def _as_first_attempt(self, state: Any) -> AbstractContextManager[Caller]:
        intent = messages.task_of(state["messages"])
        return fallback.first_attempt(_task_id(state), agent=self._agent_id, intent=intent)

    def _narrowed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        tracing.join(self._reach)
        tools, search = _tools_of(request), self._search
        if search:
            met = names_met(messages.steps_of(messages.turns_of(request.messages), tools))
            shortlist: Any = request.state.get("reach_shortlist", ())
            always = [tool for tool in request.tools if getattr(tool, "name", None) not in search]
            shown = [tools[name] for name in search.visible(shortlist, met) if name in tools]
            request = request.override(tools=[*always, *shown])
        if self._window is None:
            return request
        return request.override(messages=messages.windowed(request.messages, self._window, tools))

    def _trouble_so_far(self, request: ModelRequest[Any]) -> Trouble | None:
        _, turns = messages.split_task(request.state["messages"])
        last_turn = messages.steps_of(turns[-1:], _tools_of(request))
        return fallback.trouble_after(last_turn, turns=len(turns), limit=self._max_iterations)

    def _handover(self, request: ModelRequest[Any], trouble: Trouble | None) -> Handover | None:
        agents = trouble and fallback.stand_ins(
            trouble, self._fallback_agent, self._agent_id, self._reach.agents
        )
        if not trouble or not agents:
            return None
        history = request.state["messages"]
        steps = messages.steps_of(messages.split_task(history)[1], _tools_of(request))
        return Handover(_task_id(request.state), messages.task_of(history), trouble, steps, agents)

    def _stand_ins(self, request: ModelRequest[Any]) -> StandIns:
        return StandIns(
            self._reach,
            self._fallback_model or request.model,
            response_format=request.response_format,
            output_schema=self._schemas.output_schema(request),
        )


def _after_unreadable_calls(request: ModelRequest[Any], response: Any) -> ModelRequest[Any] | None:
    """With no call that it can parse, the graph would end on the text beside them, such as "Paying it now"."""
    reply = response.result[0]
    if not getattr(reply, "invalid_tool_calls", None) or reply.tool_calls:
        return None
    text = "Not run: the arguments are not valid JSON. Make the call again."
    results = [
        ToolMessage(text, tool_call_id=call["id"] or "", status="error") for call in reply.invalid_tool_calls
    ]
    return request.override(messages=[*request.messages, reply, *results])


def _task_id(state: Any) -> str:
    # A thread that was paused before this middleware was added has none.
    return str(state.get("reach_task") or state["messages"][0].id)


def _tools_of(request: ModelRequest[Any]) -> dict[str, BaseTool]:
    return {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}


def _reply(handover: Handover, answer: Answer | None) -> ModelResponse[Any] | None:
    if answer is None and handover.trouble.kind != "max_iterations":
        return None
    answer = answer or Answer("Agent stopped due to max iterations.")
    message = AIMessage(answer.text, response_metadata={"reach_fallback": handover.record})
    return ModelResponse([message], answer.structured)
