"""Runs the fallback agents, of whatever kind, of an executor or a `create_agent` graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import coerce_to_runnable

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import tracing
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.contracts import checked_output, format_note
from agent_reach_lc.teams.fallback import Handover
from agent_reach_lc.teams.targets import answer_in, invoke, is_model, takes_messages
from agent_reach_lc.teams.trouble import Stopped
from agent_reach_lc.teams.work import Work

RUN_NAME = "reach_fallback_agent"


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
    output_schema: dict[str, Any] | None = None

    def run(self, handover: Handover, config: RunnableConfig | None) -> Answer | None:
        for agent in handover:
            with tracing.under(config and config.get("callbacks")), handover.attempt(agent, self.reach):
                handover.answer = self._runnable(agent, handover).invoke(handover.brief, config)
        answer: Answer | None = handover.answer
        return answer

    async def arun(self, handover: Handover, config: RunnableConfig | None) -> Answer | None:
        for agent in handover:
            with tracing.under(config and config.get("callbacks")), handover.attempt(agent, self.reach):
                handover.answer = await self._runnable(agent, handover).ainvoke(handover.brief, config)
        answer: Answer | None = handover.answer
        return answer

    def _runnable(self, agent: Any, handover: Handover) -> Runnable[str, Answer]:
        async def answer(brief: str, config: RunnableConfig) -> Answer:
            if isinstance(agent, AgentEntry):
                return await self._from_registry(agent, handover, config)
            schema = self.output_schema
            given = self._input_for(agent, f"{brief}\n\n{format_note(schema)}" if schema else brief)
            said = _answer_in(await invoke(coerce_to_runnable(agent), given, config))
            return Answer(jsontext.dumps(checked_output(schema, said.text))) if schema else said

        return RunnableLambda(lambda brief, config: run_sync(answer(brief, config)), answer, name=RUN_NAME)

    def _input_for(self, agent: Any, brief: str) -> Any:
        if not isinstance(agent, Runnable) or is_model(agent):
            return brief
        return (
            {"messages": [("user", brief)]}
            if takes_messages(agent)
            else {**self.inputs, self.input_key: brief}
        )

    async def _from_registry(self, entry: AgentEntry, handover: Handover, config: RunnableConfig) -> Answer:
        from agent_reach_lc.langchain.agents import AgentRunner

        assert self.reach
        runner = AgentRunner(self.reach, self.model, config, response_format=self.response_format)
        runner.check_models([entry])
        attempts: list[Attempt] = []

        async def run(attempt: Attempt) -> Any:
            attempts.append(attempt)
            return await runner.run(attempt)

        # The handover has lined up this agent's fallbacks already.
        alone = entry.model_copy(update={"fallback": None})
        work = Work(self.reach, run, repair=runner.repair, takes_over=(handover.trouble, handover.steps))
        outcome = await work.ado(
            alone,
            self.inputs if entry.input_schema else {},
            text=handover.task,
            output_schema=self.output_schema,
        )
        if not outcome.ok:
            raise Stopped(outcome.setbacks[-1].reason, outcome.failure)
        handover.agent_name, handover.warnings = outcome.agent or entry.agent_id, outcome.warnings
        text = jsontext.dumps(outcome.output) if self.output_schema else outcome.text
        return Answer(text, (attempts[-1].state or {}).get("structured_response"))


def _answer_in(output: Any) -> Answer:
    structured = output.get("structured_response") if isinstance(output, Mapping) else None
    text = answer_in(output) if structured is None else jsontext.dumps(structured)
    if not isinstance(text, str) or not text.strip():
        raise TypeError(f"A fallback agent must answer with text, not {type(text).__name__} or nothing.")
    return Answer(text, structured)
