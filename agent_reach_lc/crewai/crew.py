"""`ReachCrew`: a crew from YAML, on CrewAI."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from crewai import Agent, Crew, CrewOutput, Process
from pydantic import Field, SkipValidation

from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.crewai.cast import Cast
from agent_reach_lc.crewai.kickoff import Kickoff, current
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.registry.crew_changes import Changes
from agent_reach_lc.registry.crews import CrewPlan, CrewSettings
from agent_reach_lc.teams.crew_base import CrewBase
from agent_reach_lc.teams.crew_models import ModelChoice
from agent_reach_lc.teams.crew_record import Write
from agent_reach_lc.teams.crew_run import CrewRun
from agent_reach_lc.teams.crew_source import OpenedCrew
from agent_reach_lc.teams.lookup import agent_named


class ReachCrewOutput(CrewOutput):
    """CrewAI's output, with the record of what the run really did."""

    run: SkipValidation[Any] = Field(default=None, exclude=True, repr=False)

    @property
    def writes(self) -> list[Write]:
        return list(self.run.writes)

    @property
    def degraded(self) -> bool:
        return bool(self.run.degraded)

    def _repr_html_(self) -> str:
        return str(self.run._repr_html_())


class ReachCrew(CrewBase[ReachCrewOutput]):
    """A crew that is defined in YAML, on CrewAI. Make one with `from_yaml`."""

    @property
    def crew(self) -> Crew:
        """The real `Crew`. Once you have taken it, every kickoff uses it, and so they take turns."""
        self._is_handed_out = True
        return self._crew

    def _prepare(self, choice: ModelChoice) -> None:
        self._cast = Cast(self._opened, choice)
        self._crew, self._turn = self._build(), threading.Lock()
        self._is_new, self._is_handed_out = True, False
        self._choosing = threading.Lock()

    async def _run(self, run: CrewRun, inputs: dict[str, Any]) -> ReachCrewOutput:
        # CrewAI's own async kickoff blocks its loop in guardrails, callbacks and planning.
        output: ReachCrewOutput = await in_thread(self._kickoff, run, inputs)
        return output

    def _kickoff(self, run: CrewRun, inputs: dict[str, Any]) -> Any:
        outer = current.get()
        if outer and outer.cast is self._cast and self._is_handed_out and outer.run.is_held:
            raise RuntimeError("A crew cannot be kicked off from inside its own run.")
        current.set(Kickoff(run, self._cast))
        # A `Crew` holds its run's inputs and outputs, so no two runs may be in one at a time.
        with self._choosing:
            if not (self._is_new or self._is_handed_out):
                self._crew, self._turn = self._build(), threading.Lock()
            crew, turn, self._is_new = self._crew, self._turn, False
        with turn, nullcontext() if self._is_handed_out else _unlogged(crew):
            output = crew.kickoff(inputs)
        with self._choosing:
            self._is_new |= crew is self._crew and run.record.status == "success" and _is_as_new(crew)
        is_usual = type(output) is CrewOutput  # A callback may have put anything in its place.
        return ReachCrewOutput.model_construct(**vars(output), run=run.record) if is_usual else output

    def _build(self) -> Crew:
        crew = self._cast.crew()
        crew.before_kickoff_callbacks.append(self._begin)
        return crew

    def _begin(self, inputs: dict[str, Any] | None) -> dict[str, Any]:
        """After the user's own callbacks, which may add inputs. It serves `crew.kickoff()` too."""
        kickoff = current.get()
        if kickoff is None or kickoff.run.has_begun:
            current.set(kickoff := Kickoff(CrewRun(self._opened), self._cast))
            self.last_run = kickoff.run.record
        run_sync(kickoff.run.begin(inputs or {}))
        return kickoff.run.inputs


@contextmanager
def _unlogged(crew: Crew) -> Iterator[None]:
    """CrewAI writes every conversation to one file for `Crew.replay`, which only the holder of the crew can call."""
    log = crew._task_output_handler
    nowhere: Any = SimpleNamespace(reset=lambda: None, update=lambda index, entry: None)
    crew._task_output_handler = nowhere
    try:
        yield
    finally:
        crew._task_output_handler = log


def _is_as_new(crew: Any) -> bool:
    """CrewAI carries spent retries, a plan, a manager's tasks and cached results over to the next run."""
    return not (
        crew.process is Process.hierarchical
        or crew.planning
        or any(agent._times_executed or agent.cache_handler for agent in crew.agents)
        or any(task.retry_count or task._guardrail_retry_counts for task in crew.tasks)
    )


def registry_agent(reach: ReachLike, agent_id: str, llm: Any, keys: Mapping[str, Any]) -> Agent:
    """One registry agent for a crew of your own. Raises `ValueError` or `RegistryError`."""
    agent_named(agent_id, reach.agents)
    opened = OpenedCrew(reach, CrewPlan({}, reach.agents, CrewSettings()), changes=Changes({agent_id: keys}))
    opened.plan = opened.changes.applied(opened.plan, opened.problems)
    agent: Agent = Cast(opened, ModelChoice(opened.plan, llm, {})).agent(opened.plan.agents[agent_id])
    opened.raise_problems()
    return agent
