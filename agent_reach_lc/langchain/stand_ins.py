"""Runs a fallback agent, of whatever kind, on a briefing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import coerce_to_runnable

from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain.tools import ReachTool
from agent_reach_lc.offers.kits import every_tool, search_and_call
from agent_reach_lc.offers.searching import MAX_TOOLS
from agent_reach_lc.offers.selection import Offers, select
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.fallback import Handover

RUN_NAME = "reach_fallback_agent"
_MAX_GRAPH_STEPS = 80


@dataclass(frozen=True)
class Answer:
    text: str
    structured: Any = None


@dataclass(frozen=True)
class StandIns:
    """`inputs` are what an executor's prompt needs besides the task, which goes under `input_key`."""

    reach: ReachLike | None
    model: BaseChatModel | str | None
    input_key: str = "input"
    inputs: Mapping[str, Any] = field(default_factory=dict)
    response_format: Any = None

    def run(self, handover: Handover, config: RunnableConfig | None) -> Answer | None:
        for agent in handover:
            with handover.attempt(agent):
                handover.answer = self._runnable(agent).invoke(handover.brief, config)
        answer: Answer | None = handover.answer
        return answer

    async def arun(self, handover: Handover, config: RunnableConfig | None) -> Answer | None:
        for agent in handover:
            with handover.attempt(agent):
                handover.answer = await self._runnable(agent).ainvoke(handover.brief, config)
        answer: Answer | None = handover.answer
        return answer

    def _runnable(self, agent: Any) -> Runnable[Any, Answer]:
        if isinstance(agent, AgentEntry):
            agent = self._from_registry(agent)
        chain: Runnable[Any, Any]
        if not isinstance(agent, Runnable) or isinstance(getattr(agent, "bound", agent), BaseLanguageModel):
            chain = coerce_to_runnable(agent)
        elif "messages" in getattr(agent, "channels", ()):
            chain = RunnableLambda(lambda brief: {"messages": [HumanMessage(brief)]}) | agent
        else:
            chain = RunnableLambda(lambda brief: {**self.inputs, self.input_key: brief}) | agent
        return (chain | RunnableLambda(_answer_in)).with_config(run_name=RUN_NAME)

    def _from_registry(self, entry: AgentEntry) -> Runnable[Any, Any]:
        from langchain.agents import create_agent

        from agent_reach_lc.langchain.ordering import OrderedCalls

        model = entry.llm or self.model
        if model is None or self.reach is None:
            raise ValueError(
                f"The agent {entry.agent_id!r} has no model. Give it an llm, or pass fallback_model=."
            )
        tools = select(self.reach, None, agent=entry.agent_id)
        kit = every_tool if len(tools) <= MAX_TOOLS else search_and_call
        offered = kit(Offers(self.reach, agent=entry.agent_id), tools)
        graph: Runnable[Any, Any] = create_agent(
            model,
            [ReachTool.of(offer) for offer in offered],
            system_prompt=entry.system_prompt,
            middleware=[OrderedCalls()] if offered else [],
            response_format=self.response_format,
        )
        return graph.with_config(recursion_limit=_MAX_GRAPH_STEPS)


def _answer_in(output: Any) -> Answer:
    structured = None
    if isinstance(output, Mapping):
        structured = output.get("structured_response")
        output = output["output"] if "output" in output else output["messages"][-1]
    if isinstance(output, list):  # An executor on Anthropic gives content blocks.
        output = HumanMessage(output)
    text = str(output.text) if isinstance(output, BaseMessage) else output
    if not isinstance(text, str) or not (text.strip() or structured):
        raise TypeError(f"A fallback agent must answer with text, not {type(output).__name__} or nothing.")
    return Answer(text, structured)
