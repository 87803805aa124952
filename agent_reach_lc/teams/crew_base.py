"""How a crew is loaded and started, on either framework."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

from agent_reach_lc.caller import Caller, PrincipalLike, WriteMode, current_caller
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.registry.crew_changes import Changes
from agent_reach_lc.registry.sources import Source
from agent_reach_lc.run_config import in_run
from agent_reach_lc.teams.crew_models import ModelChoice
from agent_reach_lc.teams.crew_record import Progress, RunRecord
from agent_reach_lc.teams.crew_run import CrewRun
from agent_reach_lc.teams.crew_source import OpenedCrew, open_crew
from agent_reach_lc.viewable import Viewable

Output = TypeVar("Output")


class CrewBase(ABC, Viewable, Generic[Output]):
    """A crew that is defined in YAML. Make one with `from_yaml`.

    Attributes:
        plan: Its tasks, agents and wiring, as plain data.
        warnings: The keys in its files that have no effect.
        last_run: The record of the run that began last.
    """

    def __init__(self, opened: OpenedCrew, choice: ModelChoice) -> None:
        self._opened, self.reach, self.plan = opened, opened.reach, opened.plan
        self.last_run: RunRecord | None = None
        self._prepare(choice)
        opened.raise_problems()
        opened.warnings.update(choice.unused())
        self.warnings = sorted(
            opened.warnings, key=lambda found: (found.file, found.line or 0, found.message)
        )

    @classmethod
    def from_yaml(
        cls,
        path: Source | None,
        reach: ReachLike | None = None,
        llm: Any = None,
        *,
        llms: Mapping[str, Any] | None = None,
        tools: Mapping[str, Any] | None = None,
        functions: Mapping[str, Any] | None = None,
        agents: Mapping[str, Mapping[str, Any]] | None = None,
        tasks: Mapping[str, Mapping[str, Any]] | None = None,
        only: Sequence[str] | None = None,
        **crew: Any,
    ) -> Self:
        """Load a crew, and check its wiring.

        Args:
            path: A registry with `tasks`, or a stock CrewAI folder. None for the crew that `reach` has loaded.
            reach: Has the tools that the crew names. A registry file's entries are added to it.
            llm: A model's name, a LangChain chat model or, on CrewAI, a CrewAI LLM.
            llms: Models by an agent's id, or by a name that the files use.
            tools: CrewAI tools of your own, by the names that a stock project's `tools:` use.
            functions: Callbacks, guardrails, output classes and Python tools, by the names that the files use.
            agents: Keys to set on agents, by id.
            tasks: Keys to set on tasks, by id.
            only: The tasks to run, in their order.
            crew: Keys to set on the crew: ours, such as `process`, or CrewAI's, such as `manager_llm`.

        Raises:
            RegistryError: With every mistake found.
        """
        opened = open_crew(path, reach, Changes(agents or {}, tasks or {}, crew, only), tools, functions)
        loaded = cls(opened, ModelChoice(opened.plan, llm, llms or {}))
        for warning in loaded.warnings:
            warnings.warn(str(warning), stacklevel=2)
        return loaded

    async def akickoff(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        principal: PrincipalLike | None = None,
        writes: WriteMode = "allow",
        trace_id: str | None = None,
        on_progress: Callable[[Progress], Any] | None = None,
    ) -> Output:
        """Run the crew. Once it is cancelled, it makes no further write or model call.

        Args:
            on_progress: Told, from any thread, as tasks start and end, calls end and agents give up.

        Raises:
            RegistryError: Before any model call, if an input is missing or a task fits no agent.
            CrewFailed: If a task gives no usable output.
        """
        if not isinstance(inputs, Mapping | None):
            raise TypeError(f"inputs must be a mapping of names to values, not {type(inputs).__name__}.")
        given = Caller.of(principal=principal, writes=writes, trace_id=trace_id)
        caller = in_run(given.within(current_caller.get()))
        run = CrewRun(self._opened, on_progress)
        self.last_run = run.record
        with run.running(inputs or {}, caller):
            return await self._run(run, dict(inputs or {}))

    kickoff = sync_twin(akickoff)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.plan.settings.name}: {', '.join(self.plan.tasks)}>"

    @abstractmethod
    def _prepare(self, choice: ModelChoice) -> None:
        """Build what the framework needs, and add the mistakes that only it can see."""

    @abstractmethod
    async def _run(self, run: CrewRun, inputs: dict[str, Any]) -> Output: ...
