"""One turn of an executor's run, as the shared logic in `teams` needs to see it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.agents import AgentAction, AgentFinish, AgentStep
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig, RunnableSequence
from langchain_core.tools import BaseTool

from agent_reach_lc.caller import Caller
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import tracing
from agent_reach_lc.langchain.messages import recent_exchanges, requests_of
from agent_reach_lc.langchain.rebinding import Rebinder
from agent_reach_lc.langchain.stand_ins import StandIns
from agent_reach_lc.langchain.tools import ReachTool, is_read, response_of
from agent_reach_lc.offers.searching import names_met
from agent_reach_lc.teams import fallback
from agent_reach_lc.teams.fallback import Handover
from agent_reach_lc.teams.steps import Step, batches
from agent_reach_lc.teams.trouble import Trouble
from agent_reach_lc.teams.window import note_for_calls

Pair = tuple[AgentAction, Any]
_HISTORY = "chat_history"


@dataclass
class _RunState:
    turn_starts: list[int] = field(default_factory=list)
    shortlist: list[str] | None = None


# A run's manager lives exactly as long as the run.
_states: WeakKeyDictionary[Any, _RunState] = WeakKeyDictionary()


def reach_of(tools: Iterable[BaseTool]) -> ReachLike | None:
    return next((tool.offer.reach for tool in tools if isinstance(tool, ReachTool)), None)


class ExecutorRun:
    def __init__(
        self,
        executor: Any,
        tools: Mapping[str, BaseTool],
        inputs: dict[str, Any],
        steps: list[Pair],
        run_manager: Any,
    ) -> None:
        self._executor, self._tools, self._inputs, self._manager = executor, tools, inputs, run_manager
        self._earlier, self._turn = steps, list[Pair]()
        self._state = _states.setdefault(run_manager, _RunState())
        self._starts = self._state.turn_starts
        self._starts.append(len(steps))
        texts = [key for key, value in inputs.items() if isinstance(value, str) and key != _HISTORY]
        self._task_key = "input" if "input" in inputs or not texts else texts[0]
        self._task = str(inputs.get(self._task_key, ""))
        offers = [tool.offer for tool in tools.values() if isinstance(tool, ReachTool)]
        self._reach: ReachLike | None = offers[0].reach if offers else None
        self._agent_id = executor.agent_id or (offers[0].owner.agent if offers else None)
        tracing.join(self._reach, run_manager and run_manager.run_id)

    def windowed(self) -> tuple[dict[str, Any], list[Pair]]:
        """The inputs and the steps that the model sees."""
        trim, inputs, steps = self._executor.trim_intermediate_steps, self._inputs, self._earlier
        size = trim if isinstance(trim, int) and trim > 0 else self._executor.window
        if size is None:
            return inputs, steps
        if isinstance(inputs.get(_HISTORY), list) and len(inputs[_HISTORY]) > size:
            inputs = {**inputs, _HISTORY: recent_exchanges(convert_to_messages(inputs[_HISTORY]), size)}
        if len(self._starts) > size + 1:
            cut = self._starts[-size - 1]
            (action, observation), *rest = steps[cut:]
            steps = [(action, f"{note_for_calls(self._as_steps(steps[:cut]))}{observation}"), *rest]
        return inputs, steps

    async def planner(self, rebinder: Rebinder) -> Any:
        """A copy of the executor whose model is shown a shortlist, and the tools met since."""
        if self._state.shortlist is None:
            history = self._inputs.get(_HISTORY)
            earlier = requests_of(convert_to_messages(history)) if isinstance(history, list) else []
            caller = Caller(agent=self._agent_id, intent=self._task)
            with tracing.under(self._manager.get_child()):
                self._state.shortlist = await rebinder.search.shortlist([*earlier, self._task], caller)
        names = rebinder.search.visible(self._state.shortlist, names_met(self._as_steps(self._earlier)))
        return self._executor.model_copy(update={"agent": rebinder.agent_with(names)})

    def batches(self, plan: Sequence[Any]) -> list[list[AgentAction]]:
        actions = [output for output in plan if isinstance(output, AgentAction)]
        return batches(actions, lambda action: is_read(self._tools.get(action.tool)))

    def as_first_attempt(self) -> AbstractContextManager[Caller]:
        return fallback.first_attempt(str(self._manager.run_id), agent=self._agent_id, intent=self._task)

    def record(self, steps: Sequence[AgentStep]) -> Sequence[AgentStep]:
        self._turn += [(step.action, step.observation) for step in steps]
        return steps

    def end_turn(self, plan: Sequence[Any]) -> Trouble | None:
        if any(isinstance(output, AgentFinish) for output in plan):
            return None
        turn = self._as_steps(self._turn)
        is_direct = len(turn) == 1 and self._executor._get_tool_return(self._turn[0]) is not None
        limit = None if is_direct else self._executor.max_iterations
        return fallback.trouble_after(turn, turns=len(self._starts), limit=limit)

    def handover(self, trouble: Trouble | None) -> Handover | None:
        registered = self._reach.agents if self._reach else {}
        agents = trouble and fallback.stand_ins(
            trouble, self._executor.fallback_agent, self._agent_id, registered
        )
        if not trouble or not agents:
            return None
        steps = self._as_steps([*self._earlier, *self._turn])
        return Handover(
            str(self._manager.run_id), self._task, trouble, steps, [self._runnable(agent) for agent in agents]
        )

    def stand_ins(self) -> StandIns:
        model = self._executor.fallback_model or _model_in(getattr(self._executor.agent, "runnable", None))
        # Another executor's prompt may need the same variables, but it gets none of the history.
        inputs = {key: type(value)() if key == _HISTORY else value for key, value in self._inputs.items()}
        return StandIns(self._reach, model, self._task_key, inputs)

    def config(self) -> RunnableConfig:
        return {"callbacks": self._manager.get_child()}

    def finish(self, handover: Handover) -> AgentFinish:
        self._earlier += self._turn  # The executor keeps the steps only of a turn that does not end the run.
        key = next(iter(self._executor.agent.return_values), "output")
        return AgentFinish(
            {key: handover.answer.text, "reach_fallback": handover.record}, handover.answer.text
        )

    def _runnable(self, agent: Any) -> Any:
        """A bare agent, as `create_tool_calling_agent` gives, runs with this executor's tools."""
        if isinstance(agent, RunnableSequence) and "AgentFinish" in str(agent.OutputType):
            added = self._executor._rebinder and self._executor._rebinder.search_tool
            return type(self._executor)(
                agent=agent, tools=[tool for tool in self._executor.tools if tool is not added]
            )
        return agent

    def _as_steps(self, pairs: Sequence[Pair]) -> list[Step]:
        return [
            Step(
                action.tool,
                action.tool_input,
                str(seen),
                is_read(self._tools.get(action.tool)),
                response_of(seen),
            )
            for action, seen in pairs
        ]


def _model_in(runnable: Any) -> BaseChatModel | None:
    for step in getattr(runnable, "steps", ()):
        while hasattr(step, "bound"):
            step = step.bound
        if isinstance(step, BaseChatModel):
            return step
    return None
