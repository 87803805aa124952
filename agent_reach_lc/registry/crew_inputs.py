"""What a crew must be given to start, and where each need is written."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import INPUTS, CrewPlan, TaskEntry, fields_of, placeholders, required_of

TASK_TEXTS = ("description", "expected_output", "output_file")
AGENT_TEXTS = ("role", "goal", "backstory", "capability", "instructions")


@dataclass(frozen=True, slots=True)
class Need:
    """An input that the task or agent `owner` uses, under `key`."""

    name: str
    kind: str
    owner: str
    key: str

    @property
    def is_placeholder(self) -> bool:
        return not self.key.startswith("input_")


def needs_of(plan: CrewPlan) -> Iterator[Need]:
    for task in plan.tasks.values():
        yield from _placeholders_in(task, "task", task.task_id, TASK_TEXTS)
        schema = plan.input_schema(task)
        for name in required_of(schema):
            first = next(plan.origins(task, name))
            if first.source == INPUTS and first.source_field and not has_default(schema, name):
                key = "input_from" if name in task.input_from else "input_schema"
                yield Need(first.source_field, "task", task.task_id, key)
    for name in plan.members:
        yield from _placeholders_in(plan.agents[name], "agent", name, AGENT_TEXTS)


def input_names(plan: CrewPlan) -> list[str]:
    return list(dict.fromkeys(need.name for need in needs_of(plan)))


def unmet(plan: CrewPlan, given: Collection[str]) -> list[Need]:
    """A placeholder counts at its first use alone. What routed agents take and give is not known yet."""
    found: dict[object, Need] = {}
    for need in needs_of(plan):
        if need.name not in given and (need.is_placeholder or not plan.unassigned):
            found.setdefault(need.name if need.is_placeholder else need, need)
    return list(found.values())


def problem_of(plan: CrewPlan, need: Need, given: Collection[str]) -> Problem:
    return plan.problem(need.kind, need.owner, (need.key,), _explain(plan, need, given))


def _explain(plan: CrewPlan, need: Need, given: Collection[str]) -> str:
    producers = [name for name in plan.producers(need.name) if name != need.owner]
    if need.is_placeholder:
        hint = f" To take it from the task {producers[0]!r}, put it in an input_schema." if producers else ""
        hint = hint or did_you_mean(need.name, given)
        if not hint and plan.settings.inputs is None:
            hint = f" Give it in inputs= (--input {need.name}=VALUE)."
        return f"{{{need.name}}} is not among the crew's inputs.{hint}"
    if need.key == "input_from":
        return f"{need.name!r} is not among the crew's inputs.{did_you_mean(need.name, given)}"
    if producers:
        hint = f" The task {producers[0]!r} does, but it is not before this one, or not in its context."
    else:
        produced = [name for task in plan.tasks.values() for name in fields_of(plan.output_schema(task))]
        hint = did_you_mean(need.name, [*given, *produced, *plan.tasks.keys() - {need.owner}])
    return f"nothing produces its input {need.name!r}, and it is not among the crew's inputs.{hint}"


def has_default(schema: Mapping[str, object] | None, name: str) -> bool:
    part = fields_of(schema).get(name)
    return isinstance(part, dict) and "default" in part


def _placeholders_in(
    entry: TaskEntry | AgentEntry, kind: str, owner: str, keys: tuple[str, ...]
) -> Iterator[Need]:
    for key in keys:
        for name in placeholders(getattr(entry, key) or ""):
            yield Need(name, kind, owner, key)
