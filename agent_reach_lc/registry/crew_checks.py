"""Finds what is wrong with a crew's wiring."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import PureWindowsPath
from typing import Any

from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import Mistakes
from agent_reach_lc.registry.crew_inputs import has_default, problem_of, unmet
from agent_reach_lc.registry.crews import INPUTS, CrewPlan, Flow, TaskEntry, fields_of, required_of
from agent_reach_lc.registry.entries import ToolEntry, admits_agent, matches
from agent_reach_lc.schemas.alternatives import Alternatives, is_open

_NO_TOOLS = " No tools are loaded. If they are in another file, give it too (-r, or a list of files)."


def check_crew(
    plan: CrewPlan, tools: Mapping[str, ToolEntry], named: Mapping[str, Collection[str]]
) -> Iterator[Problem]:
    """`named` holds the ids of tools and agents, those of broken entries too, so that one mistake is one error."""
    checks = _Checks(plan, tools, named)
    for name, task in plan.tasks.items():
        for path, message in checks.of_task(task):
            yield plan.problem("task", name, path, message)
    if plan.stages and len(last := plan.stages[-1]) > 1:
        message = "a crew may end with one async task at most, as its last output is the crew's."
        yield plan.problem("task", last[-1], ("async_execution",), message)
    if checks.cycle:
        message = f"the tasks wait for each other in a cycle: {' -> '.join(checks.cycle)}."
        yield plan.problem("task", checks.cycle[0], ("context", "input_from"), message)
    for path, message in checks.of_settings():
        yield plan.problem("crew", "", path, message)
    if plan.settings.inputs is not None and checks.is_whole:
        declared = fields_of(plan.settings.inputs)
        yield from (problem_of(plan, need, declared) for need in unmet(plan, declared))


def unknown_tools(patterns: Collection[str], known: Collection[str]) -> Mistakes:
    for pattern in patterns:
        if pattern not in known and not any(matches(tool_id, [pattern]) for tool_id in known):
            hint = did_you_mean(pattern, known) if known else _NO_TOOLS
            yield ("tools",), f"no tool matches {pattern!r}.{hint}"


def unfit_fallback(given: dict[str, Any] | None, fallback: AgentEntry) -> Mistakes:
    """A fallback has the first agent's fields alone. All of them together may fill one text field."""
    wanted, fields = fallback.input_schema, fields_of(fallback.input_schema)
    if given is None or is_open(Alternatives(given).object_form(given)):
        return
    missing = [
        name for name in required_of(wanted) if name not in fields_of(given) and not has_default(wanted, name)
    ]
    kinds = _types(wanted, fields.get(missing[0], {})) if missing else set()
    if len(missing) > 1 or (kinds and "string" not in kinds):
        needs = ", ".join(map(repr, missing))
        yield (
            ("fallback",),
            f"its fallback {fallback.agent_id!r} needs {needs}, which its own input_schema lacks.",
        )


def leaves_folder(path: str) -> bool:
    parsed = PureWindowsPath(path)  # It knows both kinds of slash.
    return bool(parsed.anchor) or ".." in parsed.parts or path.startswith("~")


class _Checks:
    def __init__(
        self, plan: CrewPlan, tools: Mapping[str, ToolEntry], named: Mapping[str, Collection[str]]
    ) -> None:
        self.plan, self.tools, self.named = plan, tools, named
        self.task_ids = {*plan.tasks, *(name for kind, name in plan.nodes if kind == "task")}
        agents = {task.agent for task in plan.tasks.values() if task.agent}
        self.is_whole = self.task_ids <= plan.tasks.keys() and agents <= plan.agents.keys()
        self.cycle = self._cycle()

    def of_settings(self) -> Mistakes:
        manager = self.plan.settings.manager
        if manager and not self.plan.is_hierarchical:
            yield ("manager",), "a manager needs process: hierarchical."
        yield from self._agent_exists("manager", manager)
        if manager in self.plan.agents and manager and self.plan.agents[manager].tools:
            yield ("manager",), f"CrewAI gives a manager no tools, but {manager!r} has some."

    def of_task(self, task: TaskEntry) -> Mistakes:
        plan = self.plan
        yield from self._agent_exists("agent", task.agent)
        yield from self._agent_exists("fallback", task.fallback)
        if task.fallback and task.fallback == task.agent:
            yield ("fallback",), "its fallback is its own agent."
        if task.fallback in plan.agents and task.fallback:
            yield from unfit_fallback(plan.input_schema(task), plan.agents[task.fallback])
        can_be_routed = plan.settings.route and self.named["agents"]
        if plan.needs_routing(task) and not can_be_routed:
            given = f"tasks={{{task.task_id!r}: {{'agent': ID}}}}"
            names = ", ".join(list(plan.agents)[:20])
            advice = f" Add it, or pass {given} or route=True (reach crew run --route). The agents: {names}."
            hint = advice if plan.is_stock else ""
            yield (), f"the key 'agent' is missing.{hint}"
        yield from self._tools(task)
        for source in task.context or ():
            yield from self._comes_before(task, source, ("context",))
        yield from self._inputs(task)
        if task.output_file and not plan.is_stock and leaves_folder(task.output_file):
            yield ("output_file",), "output_file must be a relative path, with no '..' in it."

    def _agent_exists(self, key: str, name: str | None) -> Mistakes:
        if name and name not in (known := self.named["agents"]):
            role = "agent" if key == "agent" else f"{key} agent"
            yield (key,), f"the {role} {name!r} does not exist.{did_you_mean(name, known)}"

    def _tools(self, task: TaskEntry) -> Mistakes:
        yield from unknown_tools(task.tools, self.named["tools"])
        if task.tools and self.plan.is_hierarchical and not self.plan.is_stock:
            yield ("tools",), "under a manager, each agent works with its own tools. Set them there."
        if self.plan.is_stock or task.agent not in self.plan.agents:
            return  # Under CrewAI a task's tools need not be its agent's.
        for pattern in task.tools:
            found = [tool for tool_id, tool in self.tools.items() if matches(tool_id, [pattern])]
            if found and not any(admits_agent(tool, task.agent, self.plan.agents) for tool in found):
                yield ("tools",), f"its agent {task.agent!r} may not use {pattern!r}."

    def _comes_before(self, task: TaskEntry, source: str, path: tuple[str, ...]) -> Mistakes:
        stage_of = self.plan.stage_of
        if source not in self.task_ids:
            yield path, f"there is no task {source!r}.{did_you_mean(source, self.task_ids)}"
        elif source not in stage_of or {source, task.task_id} <= set(self.cycle):
            return
        elif stage_of[source] == stage_of[task.task_id]:
            yield path, f"it needs {source!r}, which runs beside it. Take async_execution off one of them."
        elif stage_of[source] > stage_of[task.task_id]:
            yield path, f"it needs {source!r}, which comes later. Tasks run in the order written."

    def _inputs(self, task: TaskEntry) -> Mistakes:
        if task.agent not in self.plan.agents and task.input_schema is None:
            return  # Its fields are known once it is routed.
        fields = fields_of(self.plan.input_schema(task))
        for name in task.input_from.keys() - fields.keys():
            yield ("input_from", name), f"{name!r} is not in its input_schema.{did_you_mean(name, fields)}"
        for name in fields:
            flow = next(self.plan.origins(task, name))
            path = ("input_from", name) if name in task.input_from else ("input_schema",)
            if flow.source == INPUTS and flow.source_field:
                continue
            if name in task.input_from:
                yield from self._comes_before(task, flow.source, path)
            elif rivals := self._rivals(task, flow):
                yield (
                    path,
                    f"{name!r} comes from both {rivals[0]!r} and {flow.source!r}. Choose in input_from.",
                )
            if flow.source in self.plan.tasks and (mistake := self._misfit(task, flow)):
                yield path, mistake

    def _rivals(self, task: TaskEntry, flow: Flow) -> list[str]:
        """Other tasks that give the same field at the same time, so that neither is the latest."""
        stage_of = self.plan.stage_of
        return [
            source
            for source in self.plan.producers(flow.field or "")
            if source != flow.source
            and stage_of[source] == stage_of[flow.source]
            and (task.context is None or source in task.context)
        ]

    def _misfit(self, task: TaskEntry, flow: Flow) -> str | None:
        source = self.plan.tasks[flow.source]
        if source.agent not in self.plan.agents and source.output_schema is None:
            return None
        output, wanted = self.plan.output_schema(source), self.plan.input_schema(task)
        offered, part = fields_of(output), flow.source_field
        if part and part not in offered:
            return f"the output_schema of {flow.source!r} has no {part!r}.{did_you_mean(part, offered)}"
        # A whole output is text, and an object too if it has a schema.
        gives = _types(output, offered[part]) if part else {"string", "object" if output else "string"}
        takes = _types(wanted, fields_of(wanted)[flow.field or ""])
        # Text that spells another type is unwrapped, so only the other direction is sure to fail.
        if gives and takes and not gives & takes and (part is None or "string" not in gives):
            kinds = " or ".join(sorted(takes)), " or ".join(sorted(gives))
            return f"it takes {flow.field!r} as {kinds[0]}, but {flow.source!r} gives {kinds[1]}."
        return None

    def _cycle(self) -> list[str]:
        waits_for = {
            name: [
                *(task.context or ()),
                *(next(self.plan.origins(task, key)).source for key in task.input_from),
            ]
            for name, task in self.plan.tasks.items()
        }
        try:
            TopologicalSorter(waits_for).prepare()
        except CycleError as error:
            return list(reversed(error.args[1]))
        return []


def _types(root: Any, part: Any) -> set[str]:
    """Empty if any type will do."""
    kinds = {str(form.get("type", "")).replace("integer", "number") for form in Alternatives(root).of(part)}
    return set() if "" in kinds else kinds - {"null"}
