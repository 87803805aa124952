"""Applies to a plan what a program sets in Python: an agent for a task, tools, a guardrail, a manager."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import Section
from agent_reach_lc.registry.crew_loader import AGENT, SETTINGS, TASK, validated
from agent_reach_lc.registry.crews import CrewPlan, CrewSettings, TaskEntry
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.nodes import Place, from_python
from agent_reach_lc.registry.tools import label_of

Entry = TypeVar("Entry", AgentEntry, TaskEntry, CrewSettings)
_PYTHON = Place("<from_yaml>")
_SCHEMAS = ("input_schema", "output_schema", "inputs")


@dataclass(frozen=True)
class Changes:
    """Keys for agents and tasks, by id, and for the crew. Objects, and keys that are not ours, go under `crewai`."""

    agents: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    tasks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    crew: Mapping[str, Any] = field(default_factory=dict)
    only: Sequence[str] | None = None

    def applied(self, plan: CrewPlan, problems: list[Problem]) -> CrewPlan:
        agents = _all_changed(plan, "agent", plan.agents, self.agents, AGENT, problems)
        tasks = _all_changed(plan, "task", plan.tasks, self.tasks, TASK, problems)
        crew, nodes = dict(self.crew), plan.nodes
        if "process" in crew:
            crew["process"] = getattr(crew["process"], "value", crew["process"])
        if isinstance(crew.get("manager_agent"), str):
            crew["manager"] = crew.pop("manager_agent")
        if self.only is not None:
            only = [self.only] if isinstance(self.only, str) else self.only
            _check_names(plan, "task", only, tasks, "only", problems)
            if not only:
                problems.append(_PYTHON.problem("only= names no task."))
            tasks = {name: tasks[name] for name in only if name in tasks}
            nodes = {key: node for key, node in nodes.items() if key[0] != "task" or key[1] in only}
        settings = _changed(plan.settings, crew, SETTINGS, "crew: ", problems)
        return replace(plan, agents=agents, tasks=tasks, settings=settings, nodes=nodes)

    def names(self, kind: str, name: str, key: str) -> bool:
        return key in (self.crew if kind == "crew" else getattr(self, f"{kind}s").get(name, {}))


def _all_changed(
    plan: CrewPlan,
    kind: str,
    entries: Mapping[str, Entry],
    changes: Mapping[str, Mapping[str, Any]],
    shape: Shape,
    problems: list[Problem],
) -> dict[str, Entry]:
    _check_names(plan, kind, list(changes), entries, f"{kind}s", problems)
    return {
        name: _changed(entry, changes.get(name, {}), shape, label_of(kind, name), problems)
        for name, entry in entries.items()
    }


def _check_names(
    plan: CrewPlan,
    kind: str,
    names: Sequence[str],
    known: Mapping[str, Any],
    option: str,
    problems: list[Problem],
) -> None:
    for name in names:
        if name not in known and (kind, name) not in plan.nodes:
            problems.append(
                _PYTHON.problem(f"{option}=: there is no {kind} {name!r}.{did_you_mean(name, known)}")
            )


def _changed(entry: Entry, keys: Any, shape: Shape, label: str, problems: list[Problem]) -> Entry:
    if not isinstance(keys, Mapping):
        problems.append(
            _PYTHON.problem(f"{label}give a mapping of keys to values, not {type(keys).__name__}.")
        )
    if not keys or not isinstance(keys, Mapping):
        return entry
    ours: dict[str, Any] = {}
    others = {key: value for key, value in entry.crewai.items() if key not in keys}
    for key, value in keys.items():
        key = "guardrail" if key == "guardrails" else key
        if key not in type(entry).model_fields or (key == "guardrail" and isinstance(entry, AgentEntry)):
            others[key] = value
        elif key == "tools" and isinstance(value, list | tuple):
            ours[key] = [item for item in value if isinstance(item, str)]
            others[key] = [item for item in value if not isinstance(item, str)]
        elif key in ("llm", "guardrail") and not isinstance(value, str | None):
            ours[key], others[key] = (
                type(entry).model_fields[key].get_default(call_default_factory=True),
                value,
            )
        else:
            ours[key] = (
                value.model_json_schema()
                if key in _SCHEMAS and hasattr(value, "model_json_schema")
                else value
            )
    checked = _checked(entry, ours, shape, label, problems)
    return entry.model_copy(update={**checked, "crewai": {**others, **checked.get("crewai", {})}})


def _checked(
    entry: Section, keys: dict[str, Any], shape: Shape, label: str, problems: list[Problem]
) -> dict[str, Any]:
    fields = type(entry).model_fields
    needed = {key: getattr(entry, key) for key, info in fields.items() if info.is_required()}
    whole = validated(shape, from_python({**needed, **keys}, _PYTHON), label, problems)
    return {} if whole is None else {key: getattr(whole, key) for key in keys}
