"""Reads the `tasks` and `crew` sections of a registry."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry import layouts
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crew_checks import check_crew
from agent_reach_lc.registry.crews import CrewPlan, CrewSettings, TaskEntry
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.nodes import MapNode
from agent_reach_lc.registry.parameters import read_schema
from agent_reach_lc.registry.tools import label_of

AGENT = Shape(AgentEntry)
TASK = Shape(TaskEntry)
SETTINGS = Shape(CrewSettings)
MAX_TASKS = 1000


def read_crew(
    documents: Sequence[MapNode],
    registry: Registry,
    agent_nodes: Mapping[str, MapNode],
    named: Mapping[str, Collection[str]],
    problems: list[Problem],
) -> CrewPlan | None:
    """None if no document has tasks. `named` holds the ids of broken entries too."""
    listed = [
        node for sections in documents for node in layouts.listed(sections, "tasks", "task_id", problems)
    ]
    with_settings = [sections for sections in documents if "crew" in sections]
    for sections in with_settings[1 if listed else 0 :]:
        message = "There is another crew section." if listed else "A crew needs tasks."
        problems.append(sections.places["crew"].problem(message))
    if not listed:
        return None
    node = with_settings[0]["crew"] if with_settings else MapNode(listed[0].place)
    if not isinstance(node, MapNode):
        problems.append(with_settings[0].places["crew"].problem("crew must be a mapping of keys to values."))
        node = MapNode(listed[0].place)
    settings = validated(SETTINGS, node, "crew: ", problems) or CrewSettings()
    tasks, task_nodes = read_tasks(listed, problems)
    nodes = {("crew", ""): node, **task_nodes, **{("agent", name): at for name, at in agent_nodes.items()}}
    plan = CrewPlan(tasks, registry.agents, settings, nodes=nodes)
    problems.extend(check_crew(plan, registry.tools, named))
    return plan


def read_tasks(
    listed: Sequence[MapNode], problems: list[Problem]
) -> tuple[dict[str, TaskEntry], dict[tuple[str, str], MapNode]]:
    tasks: dict[str, TaskEntry] = {}
    nodes: dict[tuple[str, str], MapNode] = {}
    if len(listed) > MAX_TASKS:
        problems.append(listed[MAX_TASKS].place.problem(f"A crew has at most {MAX_TASKS:,} tasks."))
        return tasks, nodes
    for node in listed:
        if "guardrails" in node:  # As under CrewAI, the plural wins.
            node.take(node, "guardrails", "guardrail")
        if "task_id" not in node and "name" in node:
            node.take(node, "name", "task_id")
        layouts.to_milliseconds(node, "timeout", "timeout_ms", problems)
        entry = validated(TASK, node, label_of("task", node.get("task_id")), problems)
        name = str(node.get("task_id", "")).strip()
        first = nodes.setdefault(("task", name), node) if name else node
        if first is not node:
            problems.append(
                node.place.problem(f"Duplicate task {name!r}; it is declared at {first.place} too.")
            )
        elif entry is not None:
            tasks[name] = entry
    return tasks, nodes


def validated(shape: Shape, node: MapNode, label: str, problems: list[Problem]) -> Any:
    """The entry, or None if it or one of its schemas is unsound."""
    shape.check_keys(node, label, problems)
    known = len(problems)
    for key in ("input_schema", "output_schema", "inputs"):
        if isinstance(node.get(key), MapNode):
            node[key] = read_schema(node[key], f"{label}{key}: ", problems)
    entry = shape.validate(node, label, problems)
    return entry if len(problems) == known else None
