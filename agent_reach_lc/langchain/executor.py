"""`ReachAgentExecutor`: an `AgentExecutor` with a window, parallel reads, ordered writes and fallback agents."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

from langchain_classic.agents import AgentExecutor
from langchain_core.agents import AgentAction, AgentFinish, AgentStep
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import ContextThreadPoolExecutor, merge_configs
from pydantic import PositiveInt, PrivateAttr, model_validator

from agent_reach_lc import run_config
from agent_reach_lc.caller import Caller, calling_as
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.errors import is_pause
from agent_reach_lc.langchain.callbacks import ReachCallbackHandler
from agent_reach_lc.langchain.executor_run import ExecutorRun, reach_of
from agent_reach_lc.langchain.rebinding import Rebinder
from agent_reach_lc.offers.searching import MAX_TOOLS
from agent_reach_lc.teams import fallback
from agent_reach_lc.teams.trouble import model_failed
from agent_reach_lc.teams.window import DEFAULT_WINDOW

_MAX_PARALLEL_READS = 32
_PLANNED: Any = object()
_END: Any = object()
Output = AgentFinish | AgentAction | AgentStep


class ReachAgentExecutor(AgentExecutor):
    """Takes the place of `AgentExecutor`. A stand-in's answer comes with the output key `reach_fallback`."""

    window: PositiveInt | None = DEFAULT_WINDOW
    """The turns of this task, and the exchanges of `chat_history`, that the model sees. None for all."""
    max_tools: PositiveInt | None = MAX_TOOLS
    """Above this many registry tools, the model is shown a shortlist and a search tool. None for never."""
    fallback_agent: Any = None
    """A registry agent's id, an agent, a chat model, or a function from text to text."""
    fallback_model: Any = None
    """The model for registry agents that name none. By default this agent's."""
    agent_id: str | None = None
    """The registry agent that this one is. By default the one that its tools were made for."""

    _rebinder: Rebinder | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _check_setup(self) -> Self:
        if self._rebinder is None and (rebinder := Rebinder.of(self.agent, self.tools, self.max_tools)):
            self._rebinder, self.tools = rebinder, [*self.tools, rebinder.search_tool]
        if repeated := [
            name for name, count in Counter(tool.name for tool in self.tools).items() if count > 1
        ]:
            raise ValueError(f"Two tools have one name, so one could never be called: {', '.join(repeated)}.")
        reach = reach_of(self.tools)
        fallback.check_stand_in(self.fallback_agent, reach.agents if reach else {})
        return self

    # The base class gives its tools no config, so the caller travels in a context variable.

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        config, caller = self._prepared(config)
        with calling_as(caller):
            return super().invoke(input, config, **kwargs)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        config, caller = self._prepared(config)
        with calling_as(caller):
            return await super().ainvoke(input, config, **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        config, caller = self._prepared(config)
        chunks = super().stream(input, config, **kwargs)
        while True:
            with calling_as(caller):  # Never across a yield, or it would leak to the consumer.
                chunk = next(chunks, _END)
            if chunk is _END:
                return
            yield chunk

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        config, caller = self._prepared(config)
        chunks = super().astream(input, config, **kwargs)
        while True:
            with calling_as(caller):
                chunk = await anext(chunks, _END)
            if chunk is _END:
                return
            yield chunk

    def _prepared(self, config: RunnableConfig | None) -> tuple[RunnableConfig, Caller]:
        config = ensure_config(config)
        own = self.callbacks if isinstance(self.callbacks, list) else []
        # A handler given to the constructor would miss the tools' events.
        if handlers := [handler for handler in own if isinstance(handler, ReachCallbackHandler)]:
            config = merge_configs(config, {"callbacks": list(handlers)})
        return config, run_config.caller_of(config)

    # The base class plans a turn and performs it in one generator. Its performing is stubbed out here, so
    # that the generator only plans, and the real method is then called in the right order.

    def _perform_agent_action(self, *args: Any, **kwargs: Any) -> Any:
        return _PLANNED

    async def _aperform_agent_action(self, *args: Any, **kwargs: Any) -> Any:
        return _PLANNED

    def _iter_next_step(
        self,
        name_to_tool_map: Any,
        color_mapping: Any,
        inputs: Any,
        intermediate_steps: Any,
        run_manager: Any = None,
    ) -> Iterator[Output]:
        run = ExecutorRun(self, name_to_tool_map, inputs, intermediate_steps, run_manager)
        try:
            planner = run_sync(run.planner(self._rebinder)) if self._rebinder else self
            planning = AgentExecutor._iter_next_step(
                planner, name_to_tool_map, color_mapping, *run.windowed(), run_manager
            )
            plan = [output for output in planning if output is not _PLANNED]
        except Exception as error:
            handover = None if is_pause(error) else run.handover(model_failed(error))
            if handover and run.stand_ins().run(handover, run.config()):
                yield run.finish(handover)
                return
            raise
        yield from plan
        perform = super()._perform_agent_action

        def act(action: AgentAction) -> AgentStep:
            with run.as_first_attempt():
                return perform(name_to_tool_map, color_mapping, action, run_manager)

        for batch in run.batches(plan):
            if len(batch) == 1:
                yield from run.record([act(batch[0])])
                continue
            with ContextThreadPoolExecutor(min(len(batch), _MAX_PARALLEL_READS)) as pool:
                steps = list(pool.map(act, batch))
            yield from run.record(steps)
        if (handover := run.handover(run.end_turn(plan))) and run.stand_ins().run(handover, run.config()):
            yield run.finish(handover)

    async def _aiter_next_step(
        self,
        name_to_tool_map: Any,
        color_mapping: Any,
        inputs: Any,
        intermediate_steps: Any,
        run_manager: Any = None,
    ) -> AsyncIterator[Output]:
        run = ExecutorRun(self, name_to_tool_map, inputs, intermediate_steps, run_manager)
        try:
            planner = await run.planner(self._rebinder) if self._rebinder else self
            planning = AgentExecutor._aiter_next_step(
                planner, name_to_tool_map, color_mapping, *run.windowed(), run_manager
            )
            plan = [output async for output in planning if output is not _PLANNED]
        except Exception as error:
            handover = None if is_pause(error) else run.handover(model_failed(error))
            if handover and await run.stand_ins().arun(handover, run.config()):
                yield run.finish(handover)
                return
            raise
        for output in plan:
            yield output
        perform = super()._aperform_agent_action
        for batch in run.batches(plan):
            with run.as_first_attempt():
                steps = await asyncio.gather(
                    *[perform(name_to_tool_map, color_mapping, a, run_manager) for a in batch]
                )
            for step in run.record(steps):
                yield step
        if (handover := run.handover(run.end_turn(plan))) and await run.stand_ins().arun(
            handover, run.config()
        ):
            yield run.finish(handover)

    def _consume_next_step(self, values: Any) -> Any:
        # A stand-in's answer follows the steps of its turn, which the base class would refuse.
        return super()._consume_next_step(values[-1:] if isinstance(values[-1], AgentFinish) else values)

    def _prepare_intermediate_steps(self, intermediate_steps: Any) -> Any:
        # A number would cut a turn in two, so `ExecutorRun` takes it as the window instead.
        trim = self.trim_intermediate_steps
        return trim(intermediate_steps) if callable(trim) else intermediate_steps
