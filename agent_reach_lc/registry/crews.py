"""A crew as plain data: its tasks, who does each, and what flows between them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, StringConstraints

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import Folded, Name, Section, Several
from agent_reach_lc.registry.nodes import MapNode, Place, place_of
from agent_reach_lc.schemas.alternatives import Alternatives
from agent_reach_lc.viewable import Viewable

INPUTS = "inputs"
"""Stands for the crew's own inputs, where a task's id could stand."""
MANAGER = "crew_manager"
"""The id of the manager, where a crew names none."""
_BRACED = re.compile(r"\{([^\s{}]+)\}")


class TaskEntry(Section):
    """One task of a crew."""

    task_id: Name
    description: Annotated[str, StringConstraints(pattern=r"\S")]
    """What to do. `{name}` is filled from the crew's inputs."""
    expected_output: str = ""
    agent: Name | None = None
    """Who does it. With none it is routed, or left to the manager."""
    context: Several[Name] | None = None
    """The earlier tasks that it draws on. By default all."""
    tools: Several[Name] = Field(default_factory=list)
    """Ids or globs: only these of its agent's tools."""
    input_schema: dict[str, JsonValue] | None = None
    """In place of its agent's."""
    input_from: dict[str, Name] = Field(default_factory=dict)
    """Where a field comes from, if its name does not say: `task`, `task.field` or `inputs.name`."""
    output_schema: dict[str, JsonValue] | None = None
    """In place of its agent's."""
    fallback: Name | None = None
    """The agent that takes over, in place of its agent's fallback."""
    timeout_ms: Annotated[PositiveFloat, Field(le=86_400_000)] | None = None
    """The time that each agent has for it."""
    async_execution: bool = False
    """Run beside the neighbouring tasks that say so too."""
    guardrail: Several[str] = Field(default_factory=list)
    """Rules in words, which the agent's model applies to the output."""
    guardrail_max_retries: NonNegativeInt = 3
    markdown: bool = False
    output_file: Name | None = None
    crewai: dict[str, Any] = Field(default_factory=dict)
    """Other keys of CrewAI's `Task`."""


class CrewSettings(Section):
    """What holds for a whole crew."""

    name: Name = "crew"
    process: Annotated[Literal["sequential", "hierarchical"], Folded] = "sequential"
    manager: Name | None = None
    """The agent that leads a hierarchical crew. By default CrewAI's own manager."""
    llm: Name | None = None
    """The model of agents that name none."""
    inputs: dict[str, JsonValue] | None = None
    """A schema of what the crew is given. With it, a field that nothing produces is found on loading."""
    route: bool = True
    """Whether a task with no agent goes to the one whose capability fits it best."""
    crewai: dict[str, Any] = Field(default_factory=dict)
    """Other keys of CrewAI's `Crew`."""


@dataclass(frozen=True, slots=True)
class Flow:
    """Something that a task is given. `source` is a task's id or `inputs`.

    Attributes:
        field: The name under which the task sees it. None for a whole output, given as context.
        source_field: The part of the source that is taken. None for all of it.
    """

    source: str
    task: str
    field: str | None = None
    source_field: str | None = None


def placeholders(text: str) -> list[str]:
    """CrewAI's rule for a name, in any script."""
    return [
        name for name in _BRACED.findall(text) if name[0] != "-" and name.replace("-", "_").isidentifier()
    ]


def filled(text: str, values: Mapping[str, Any]) -> str:
    """In one pass, so that braces in a value stay as they are."""
    names = set(placeholders(text)) & values.keys()
    return _BRACED.sub(lambda found: str(values[found[1]]) if found[1] in names else found[0], text)


def fields_of(schema: Mapping[str, Any] | None) -> dict[str, Any]:
    return dict(_object_form(schema).get("properties", {}))


def required_of(schema: Mapping[str, Any] | None) -> list[str]:
    return list(_object_form(schema).get("required", ()))


def _object_form(schema: Any) -> dict[str, Any]:
    return Alternatives(schema).object_form(schema) if schema else {}


@dataclass(frozen=True)
class CrewPlan(Viewable):
    """A crew's wiring. It needs no framework, and holds nothing that runs.

    Attributes:
        tasks: In the order in which they start.
        is_stock: Whether it was read from CrewAI's own `agents.yaml` and `tasks.yaml`.
    """

    tasks: Mapping[str, TaskEntry]
    agents: Mapping[str, AgentEntry]
    settings: CrewSettings
    is_stock: bool = False
    nodes: Mapping[tuple[str, str], MapNode] = field(default_factory=dict, repr=False, compare=False)

    @property
    def is_hierarchical(self) -> bool:
        return self.settings.process == "hierarchical"

    @property
    def manager(self) -> AgentEntry:
        named = self.agents.get(self.settings.manager or "")
        capability = "Hands each task to the right coworker, and gives the answer."
        return named or AgentEntry(agent_id=MANAGER, capability=capability)

    def needs_routing(self, task: TaskEntry) -> bool:
        return task.agent is None and not self.is_hierarchical

    @cached_property
    def unassigned(self) -> list[TaskEntry]:
        return list(filter(self.needs_routing, self.tasks.values()))

    def assigned(self, agents: Mapping[str, str]) -> "CrewPlan":
        changed = {name: self.tasks[name].model_copy(update={"agent": agents[name]}) for name in agents}
        return replace(self, tasks={**self.tasks, **changed}) if changed else self

    def input_schema(self, task: TaskEntry) -> dict[str, Any] | None:
        return self._own_or_agents(task, "input_schema")

    def output_schema(self, task: TaskEntry) -> dict[str, Any] | None:
        return self._own_or_agents(task, "output_schema")

    def _own_or_agents(self, task: TaskEntry, key: str) -> dict[str, Any] | None:
        own: dict[str, Any] | None = getattr(task, key)
        return getattr(self.agents.get(task.agent or ""), key, None) if own is None else own

    @cached_property
    def stages(self) -> list[list[str]]:
        """The ids of the tasks that run together, stage after stage."""
        stages: list[list[str]] = []
        for name, task in self.tasks.items():
            if task.async_execution and stages and self.tasks[stages[-1][0]].async_execution:
                stages[-1].append(name)
            else:
                stages.append([name])
        return stages

    @cached_property
    def stage_of(self) -> dict[str, int]:
        return {name: number for number, stage in enumerate(self.stages) for name in stage}

    @cached_property
    def _producers(self) -> dict[str, list[tuple[str, str | None]]]:
        """For each field, the tasks that give it, the latest first. A task gives its whole output by its id."""
        found: dict[str, list[tuple[str, str | None]]] = {}
        for name, task in reversed(list(self.tasks.items())):
            for produced, part in {
                name: None,
                **{key: key for key in fields_of(self.output_schema(task))},
            }.items():
                found.setdefault(produced, []).append((name, part))
        return found

    def producers(self, name: str) -> list[str]:
        return [source for source, _ in self._producers.get(name, ())]

    def origins(self, task: TaskEntry, name: str) -> Iterator[Flow]:
        """Where a field of a task's input is looked for, in order, up to a source that always has it."""
        if written := task.input_from.get(name):
            yield Flow(task=task.task_id, field=name, **self._split(written))
            return
        for source, part in self._producers.get(name, ()):
            is_earlier = self.stage_of[source] < self.stage_of[task.task_id]
            if is_earlier and (task.context is None or source in task.context):
                yield Flow(source, task.task_id, name, part)
                if part is None or part in required_of(self.output_schema(self.tasks[source])):
                    return
        yield Flow(INPUTS, task.task_id, name, name)

    def _split(self, written: str) -> dict[str, Any]:
        """Ids and fields may both hold dots, so the longest id wins."""
        source = written
        while source not in self.tasks and "." in source:
            source = source.rpartition(".")[0]
        return {"source": source, "source_field": written[len(source) + 1 :] or None}

    def context_of(self, task: TaskEntry) -> list[str]:
        """The tasks whose whole outputs a task with no input schema is given, as under CrewAI."""
        if task.context is not None:
            return task.context
        earlier = [name for stage in self.stages[: self.stage_of[task.task_id]] for name in stage]
        return earlier[-1:] if task.async_execution else earlier

    def flows_to(self, task: TaskEntry) -> list[Flow]:
        schema = self.input_schema(task)
        if schema is None:
            return [Flow(source, task.task_id) for source in self.context_of(task)]
        return [next(self.origins(task, name)) for name in fields_of(schema)]

    @property
    def flows(self) -> list[Flow]:
        """The edges of the crew's graph."""
        return [flow for task in self.tasks.values() for flow in self.flows_to(task)]

    @cached_property
    def members(self) -> list[str]:
        """The agents that may take part, those of the tasks first, as CrewAI lists them."""
        tasks = self.tasks.values()
        named = [*(task.agent for task in tasks), self.settings.manager, *(task.fallback for task in tasks)]
        found: dict[str, AgentEntry] = {}
        for name in named:
            if name and name in self.agents and name not in found:
                found[name] = agent = self.agents[name]
                named += [agent.fallback, *agent.delegates]
        delegates_freely = any(agent.crewai.get("allow_delegation") for agent in found.values())
        is_open = self.is_stock or self.is_hierarchical or self.unassigned or delegates_freely
        return list({**found, **self.agents} if is_open else found)

    def problem(self, kind: str, name: str, path: tuple[str | int, ...], message: str) -> Problem:
        """A mistake in a task, an agent or the crew, at the line where it was written."""
        node = self.nodes.get((kind, name)) or self.nodes.get(("crew", ""))
        place = Place("<crew>") if node is None else place_of(node, path)
        return place.problem(f"{kind} {name!r}: {message}" if name else f"crew: {message}")

    def as_dict(self) -> dict[str, Any]:
        """Tasks, agents and flows as JSON values."""
        return {
            "name": self.settings.name,
            "process": self.settings.process,
            "manager": self.settings.manager,
            "stages": self.stages,
            "tasks": [
                task.model_dump(exclude={"crewai"}, exclude_defaults=True) for task in self.tasks.values()
            ],
            "agents": [
                self.agents[name].model_dump(include={"agent_id", "capability", "tools", "fallback"})
                for name in self.members
            ],
            "flows": [{"source": flow.source, "task": flow.task, "field": flow.field} for flow in self.flows],
        }
