"""CrewAI's `Agent` and `Task`, which hand each piece of work to `teams` before CrewAI runs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from crewai import Agent, Task, TaskOutput
from crewai.task import validate_interpolated_path
from crewai.utilities.i18n import I18N_DEFAULT
from crewai.utilities.string_utils import interpolate_only
from pydantic import Field, SkipValidation

from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.crewai import attempts, kickoff
from agent_reach_lc.registry.crews import filled

if TYPE_CHECKING:
    from crewai.tools import BaseTool

ANY_OUTPUT = "(any)"


class ReachAgent(Agent):
    """An `Agent` that keeps to its entry's schemas, and has its fallback."""

    agent_id: str = ""
    cast: SkipValidation[Any] = Field(default=None, exclude=True, repr=False)

    def execute_task(
        self, task: Task, context: str | None = None, tools: "list[BaseTool] | None" = None
    ) -> Any:
        if self.cast is None or attempts.is_running(task):
            return super().execute_task(task, context, tools)
        return kickoff.answer(self, task, context or "", tools)

    async def aexecute_task(
        self, task: Task, context: str | None = None, tools: "list[BaseTool] | None" = None
    ) -> Any:
        return await in_thread(self.execute_task, task, context, tools)

    def interpolate_inputs(self, inputs: dict[str, Any]) -> None:
        super().interpolate_inputs({})  # It keeps the templates.
        self.role = filled(self._original_role or "", inputs)
        self.goal = filled(self._original_goal or "", inputs)
        self.backstory = filled(self._original_backstory or "", inputs)

    def copy(self) -> Self:  # type: ignore[override]
        twin = super().copy()
        twin.cast = self.cast
        return twin


class ReachTask(Task):
    """A `Task` whose placeholders may be in any script, and whose work is on the run's record."""

    task_id: str = ""

    def prompt(self) -> str:
        """With no expected output, CrewAI's two sentences about it are left out."""
        about_nothing = I18N_DEFAULT.slice("expected_output").format(expected_output=ANY_OUTPUT)
        return super().prompt().replace(f"\n{about_nothing}", "")

    def interpolate_inputs_and_add_conversation_history(self, inputs: dict[str, Any]) -> None:
        inputs = {name: str(value) for name, value in inputs.items()}  # CrewAI refuses a date or a Decimal.
        path, self.output_file = self._original_output_file or self.output_file, None
        self._original_output_file = path
        super().interpolate_inputs_and_add_conversation_history(inputs)
        if inputs:
            # CrewAI fills ASCII names alone, and fills them inside the values too.
            template = self._original_description or ""
            history = self.description.removeprefix(interpolate_only(template, inputs))
            self.description = filled(template, inputs) + ("" if history == self.description else history)
            self.expected_output = filled(self._original_expected_output or "", inputs)
        self.output_file = path and validate_interpolated_path(filled(path, inputs), path, "output_file")

    def _execute_core(self, agent: Any, context: str | None, tools: list[Any] | None) -> TaskOutput:
        with self._on_record(agent, tools) as (agent, tools):
            return super()._execute_core(agent, context, tools)

    async def _aexecute_core(self, agent: Any, context: str | None, tools: list[Any] | None) -> TaskOutput:
        with self._on_record(agent, tools) as (agent, tools):
            return await super()._aexecute_core(agent, context, tools)

    @contextmanager
    def _on_record(self, agent: Any, tools: list[Any] | None) -> Iterator[tuple[Any, list[Any] | None]]:
        current = kickoff.current.get()
        if current is None or self.task_id not in current.run.plan.tasks:
            yield agent, tools
            return
        with current.doing(self):
            yield current.routed(self, agent or self.agent, tools)
