"""The one way to run a registry agent on LangChain: for the router, a crew, a stand-in and a handoff."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.tools import BaseTool

from agent_reach_lc import jsontext, run_config
from agent_reach_lc.caller import Caller, current_caller
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import messages
from agent_reach_lc.langchain.ordering import OrderedCalls
from agent_reach_lc.langchain.tools import ReachTool
from agent_reach_lc.offers.agents import Do, agent_offers
from agent_reach_lc.offers.kits import agent_kit
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.selection import Offers
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.contracts import as_text
from agent_reach_lc.teams.crew_models import langchain_name
from agent_reach_lc.teams.outcome import Outcome
from agent_reach_lc.teams.roster import agents_matching
from agent_reach_lc.teams.targets import answer_in, invoke, is_cut_short, request_of, run_target
from agent_reach_lc.teams.trouble import Declined, Stopped, out_of_turns
from agent_reach_lc.teams.window import DEFAULT_WINDOW
from agent_reach_lc.teams.work import Work

DECLINE_TOOL = "decline_task"
_DECLINE = {
    "type": "function",
    "function": {
        "name": DECLINE_TOOL,
        "description": "Give the task back, if it is not your kind of work.",
        "parameters": {
            "type": "object",
            "properties": {"reason": {"type": "string"}},
            "required": ["reason"],
        },
    },
}
_MAX_GRAPH_STEPS = 10_000  # Turns are what is limited. Each ordered write takes steps of its own.
_MAX_GRAPHS = 256
_GARBLED_TURNS = 3
_CALL_AGAIN = (
    "Your last tool calls were cut off or were not valid JSON, so none of them was run. Make them again."
)


class AgentRunner:
    """Runs attempts for `Work`.

    Args:
        model: A chat model or its name, for agents that name no `llm`.
        response_format: As for `create_agent`.
        choose_model: Gives an agent's model or its name, in place of its `llm` and `model`.
        hand_over: Runs the work that an agent hands to another, in place of this runner.
    """

    def __init__(
        self,
        reach: ReachLike,
        model: Any = None,
        config: RunnableConfig | None = None,
        *,
        response_format: Any = None,
        choose_model: Callable[[AgentEntry], Any] | None = None,
        hand_over: Do | None = None,
    ) -> None:
        self._reach, self._config, self._response_format = reach, config, response_format
        self._choose_model = choose_model or (lambda agent: agent.llm or model)
        self._hand_over = hand_over or self._run_delegate
        self._models: dict[str, Any] = {}
        self._graphs: dict[tuple[str, bool], tuple[tuple[Any, ...], Runnable[Any, Any]]] = {}

    def with_config(self, config: RunnableConfig | None) -> Self:
        """A runner for one run, which shares the agents that this one has built."""
        twin = copy.copy(self)
        twin._config = config
        return twin

    def among(self, agents: Mapping[str, AgentEntry]) -> Self:
        """Likewise, with these agents in place of the registry's."""
        twin = copy.copy(self)
        view: Any = _WithAgents(self._reach, agents)
        twin._reach = view
        return twin

    def work(self, **options: Any) -> Work:
        return Work(self._reach, self.run, repair=self.repair, **options)

    async def run(self, attempt: Attempt) -> Any:
        if attempt.agent.target is not None:
            return await run_target(attempt, self._config)
        given = {"messages": [HumanMessage(request_of(attempt))]}
        config = {**(self._config or {}), "recursion_limit": _MAX_GRAPH_STEPS}
        attempt.state = await invoke(self._graph(attempt.agent, attempt.may_decline), given, config)
        attempt.usage += sum(map(_tokens_of, attempt.state["messages"]))
        attempt.is_cut_short = is_cut_short(attempt.state)
        return answer_in(attempt.state)

    async def repair(self, attempt: Attempt, answer: Any, request: str) -> Any:
        # As text, because some providers refuse tool messages in a request that has no tools.
        seen = [f"{m.name}: {m.text}" for m in attempt.state["messages"] if isinstance(m, ToolMessage)]
        facts = "\n".join(["\n\nYour tools returned:", *seen[-DEFAULT_WINDOW:]]) if seen else ""
        conversation = [
            SystemMessage(attempt.agent.system_prompt),
            HumanMessage(attempt.prompt + facts),
            AIMessage(as_text(answer).strip() or "(nothing)"),
            HumanMessage(request),
        ]
        reply = await invoke(self.model_of(attempt.agent), conversation, self._config)
        attempt.usage += _tokens_of(reply)
        attempt.is_cut_short = is_cut_short(reply)
        return answer_in(reply)

    def as_offers(self, offers: Offers, ids: str | Iterable[str] | None) -> list[Offer]:
        """Agents as tools. Raises `ValueError` for an id or glob that matches none, or an agent with no model."""
        chosen = agents_matching(self._reach.agents, ids)
        self.check_models(self._reach.agents[name] for name in chosen)
        return agent_offers(offers, chosen, self._hand_over)

    def check_models(self, agents: Iterable[AgentEntry]) -> None:
        """Refuse a missing or unusable model now, and not in the middle of a task."""
        for agent in agents:
            if agent.target is None:
                self.model_of(agent)

    def model_of(self, agent: AgentEntry) -> Any:
        model = self._choose_model(agent)
        if model is None:
            raise ValueError(f"The agent {agent.agent_id!r} has no model. Give it an llm, or pass a model.")
        if not isinstance(model, str):
            if not hasattr(model, "invoke"):
                raise ValueError(f"LangChain takes a chat model or its name, not {type(model).__name__}.")
            return model
        if model not in self._models:
            try:
                self._models[model] = init_chat_model(langchain_name(model))
            except Exception as error:  # Each provider has its own errors for a missing package or key.
                raise ValueError(
                    f"Cannot use the model {model!r}: {jsontext.shorten(str(error), 200)}"
                ) from error
        return self._models[model]

    async def _run_delegate(self, agent_id: str, inputs: dict[str, Any], caller: Caller) -> Outcome:
        # With no config of its own, it takes that of the tool call.
        return await self.with_config(None).work(caller=caller).ado(agent_id, inputs, may_decline=True)

    def _graph(self, agent: AgentEntry, may_decline: bool) -> Runnable[Any, Any]:
        reach, key = self._reach, (agent.agent_id, may_decline)
        delegates = [reach.agents[name] for name in agent.delegates]
        made_from, graph = self._graphs.get(key, ((), None))
        if graph is None or made_from != (agent, reach.tools, delegates):
            offered = agent_kit(Offers(reach, agent=agent.agent_id), agent, self._hand_over)
            ordering = [] if all(offer.is_read for offer in offered) else [OrderedCalls()]
            graph = create_agent(
                self.model_of(agent),
                [ReachTool.of(offer) for offer in offered],
                system_prompt=agent.system_prompt,
                middleware=[_Turns(agent.max_iterations, may_decline), *ordering],
                response_format=self._response_format,
            ).with_config(run_name=agent.agent_id)
            if len(self._graphs) >= _MAX_GRAPHS:
                self._graphs.clear()
            self._graphs[key] = (agent, dict(reach.tools), delegates), graph
        return graph


class _WithAgents:
    def __init__(self, reach: ReachLike, agents: Mapping[str, AgentEntry]) -> None:
        self._reach, self.agents = reach, agents

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reach, name)


class _Turns(AgentMiddleware[Any, Any, Any]):
    """Keeps the window, ends an attempt that is over or out of turns, and hears a decline or a garbled call."""

    def __init__(self, limit: int, may_decline: bool) -> None:
        self._limit, self._extra_tools = limit, [_DECLINE] if may_decline else []

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        for asking in self._askings(request):
            if self._is_heard(response := handler(asking)):
                break
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        for asking in self._askings(request):
            if self._is_heard(response := await handler(asking)):
                break
        return response

    def _askings(self, request: ModelRequest[Any]) -> Iterator[ModelRequest[Any]]:
        yield self._prepared(request)
        for _ in range(_GARBLED_TURNS - 1):
            again = self._prepared(request)
            yield again.override(messages=[*again.messages, HumanMessage(_CALL_AGAIN)])
        raise Stopped("model_failed", "Its model kept writing tool calls that are not valid JSON.")

    def _prepared(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        if any(journal.is_closed for journal in current_caller.get().watchers):
            raise Stopped("lease_ended", "Its lease on the task ended.")
        if len(messages.turns_of(request.messages)) >= self._limit:
            raise Stopped(*out_of_turns(self._limit))
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        shown = messages.windowed(request.messages, DEFAULT_WINDOW, tools)
        return request.override(messages=shown, tools=[*request.tools, *self._extra_tools])

    def _is_heard(self, response: Any) -> bool:
        """LangChain drops a call that it cannot parse, and completes one that was cut off."""
        message = response.result[0]
        if message.invalid_tool_calls or (message.tool_calls and is_cut_short(message)):
            return False
        for call in message.tool_calls if self._extra_tools else ():
            if call["name"] == DECLINE_TOOL:
                raise Declined(str(call["args"].get("reason", "")))
        return True


def taken_from(config: RunnableConfig | None) -> tuple[Caller, RunnableConfig]:
    """A config's caller, and the config without it, so that each agent's calls are made as that agent."""
    config = ensure_config(config)
    caller = run_config.with_units(run_config.caller_of(config), config, None)
    return caller, {**config, "configurable": {**config.get("configurable", {}), "reach": None}}


def _tokens_of(message: Any) -> int:
    return int((getattr(message, "usage_metadata", None) or {}).get("total_tokens", 0))
