"""All that is settled before a crew's first model call: its inputs, and an agent for each task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from agent_reach_lc.errors import Problem, RegistryError, did_you_mean
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.registry.crew_checks import check_crew, leaves_folder
from agent_reach_lc.registry.crew_inputs import AGENT_TEXTS, TASK_TEXTS, Need, problem_of, unmet
from agent_reach_lc.registry.crews import INPUTS, CrewPlan, TaskEntry, fields_of, filled
from agent_reach_lc.registry.entries import admits_agent, matches
from agent_reach_lc.teams.choice import candidates, on_duty
from agent_reach_lc.teams.contracts import Contract
from agent_reach_lc.teams.trouble import Stopped
from agent_reach_lc.tracing.spans import note

_OFFERED_TO = 2


@dataclass(frozen=True)
class Start:
    """`plan` has its placeholders filled and its tasks routed.

    Attributes:
        next_in_line: For each routed task, who gets it if its agent declines.
    """

    plan: CrewPlan
    inputs: dict[str, Any]
    next_in_line: dict[str, list[str]]


async def prepare(reach: ReachLike, plan: CrewPlan, given: Mapping[str, Any]) -> Start:
    """Raises `RegistryError`, with everything that is missing or wrong."""
    problems: list[Problem] = []
    inputs = _checked_inputs(plan, given, problems)
    ready = _filled(plan, inputs)
    lines = {task.task_id: await _route(reach, ready, task, problems) for task in ready.unassigned}
    chosen = {name: line[0] for name, line in lines.items() if line}
    plan, ready = plan.assigned(chosen), ready.assigned(chosen)
    if chosen:
        own_tools = [name for task in plan.tasks.values() for name in task.tools]
        undeclared = replace(plan, settings=plan.settings.model_copy(update={"inputs": None}))
        problems += check_crew(undeclared, reach.tools, {"tools": own_tools, "agents": plan.agents})
    missing = [need for need in unmet(plan, inputs) if not _is_the_task_itself(plan, need, chosen, inputs)]
    if not (missing and problems and plan.settings.inputs is not None):  # Or one gap would be told twice.
        problems += [problem_of(plan, need, inputs) for need in missing]
    for name, task in ready.tasks.items():
        path, template = task.output_file, plan.tasks[name].output_file
        if path and template and leaves_folder(path) and not leaves_folder(template):
            problems.append(plan.problem("task", name, ("output_file",), f"{path!r} is outside this folder."))
        problems += _unfit_inputs(ready, task, inputs)
    if problems:
        raise RegistryError(problems)
    return Start(ready, inputs, {name: line[1:] for name, line in lines.items()})


def _checked_inputs(plan: CrewPlan, given: Mapping[str, Any], problems: list[Problem]) -> dict[str, Any]:
    if plan.settings.inputs is None:
        return dict(given)
    contract = Contract.of(plan.settings.inputs)
    mistakes = [
        f"it has no input {name!r}.{did_you_mean(str(name), contract.fields)}"
        for name in given.keys() - contract.declared(given).keys()
    ]
    try:
        given = contract.checked(given, "invalid_input", "the inputs do not fit")
    except Stopped as stop:
        mistakes.append(str(stop))
    problems += [plan.problem("crew", "", (INPUTS,), mistake) for mistake in mistakes]
    return dict(given)


def _unfit_inputs(plan: CrewPlan, task: TaskEntry, inputs: Mapping[str, Any]) -> list[Problem]:
    """Values of the wrong form, found now and not when their task's turn comes."""
    schema = plan.input_schema(task)
    values = {
        flow.field: inputs[flow.source_field]
        for flow in (plan.flows_to(task) if schema else ())
        if flow.source == INPUTS and flow.field and flow.source_field in inputs and flow.source_field
    }
    if not values or schema is None or "properties" not in schema:
        return []
    try:
        part: dict[str, Any] = {
            key: schema[key] for key in ("type", "properties", "$defs", "definitions") if key in schema
        }
        Contract.of(part).checked(values, "invalid_input", "an input of the crew does not fit")
    except Stopped as stop:
        return [plan.problem("task", task.task_id, ("input_schema",), str(stop))]
    return []


def _filled(plan: CrewPlan, inputs: Mapping[str, Any]) -> CrewPlan:
    def fill(entry: Any, keys: tuple[str, ...]) -> Any:
        texts = {key: text for key in keys if (text := getattr(entry, key)) and "{" in text}
        return entry.model_copy(update={key: filled(texts[key], inputs) for key in texts}) if texts else entry

    return replace(
        plan,
        tasks={name: fill(task, TASK_TEXTS) for name, task in plan.tasks.items()},
        agents={name: fill(agent, AGENT_TEXTS) for name, agent in plan.agents.items()},
    )


async def _route(reach: ReachLike, plan: CrewPlan, task: TaskEntry, problems: list[Problem]) -> list[str]:
    def is_able(name: str) -> bool:
        has_tools = plan.is_stock or all(
            any(
                matches(tool_id, [pattern]) and admits_agent(tool, name, agents)
                for tool_id, tool in reach.tools.items()
            )
            for pattern in task.tools
        )
        return has_tools and agents[name].duty != "planner" and name != task.fallback

    agents = plan.agents
    found = await candidates(reach, task.description, agents=agents, allowed=is_able)
    default = on_duty(agents, "default") or (next(iter(agents)) if len(agents) == 1 else None)
    line = list(dict.fromkeys(filter(None, [*(one.agent for one in found[:_OFFERED_TO]), default])))
    if not line:
        message = "no agent's capability fits it. Name its agent, or give one agent `duty: default`."
        problems.append(plan.problem("task", task.task_id, (), message))
        return []
    scores = {one.agent: round(one.score, 3) for one in found[:5]}
    how = "score" if found else "default"
    note(
        reach, "route", line[0], score=scores.get(line[0]), by=how, candidates=scores, input=task.description
    )
    return line


def _is_the_task_itself(
    plan: CrewPlan, need: Need, routed: Mapping[str, str], inputs: Mapping[str, Any]
) -> bool:
    """As with the router, the words of a routed task fill its agent's one text field."""
    if need.key != "input_schema" or need.owner not in routed:
        return False
    task = plan.tasks[need.owner]
    schema = plan.input_schema(task) or {}
    sources = {name: next(plan.origins(task, name)).source for name in fields_of(schema)}
    met = {name: True for name, source in sources.items() if source != INPUTS or name in inputs}
    return Contract.of(schema).text_field(met) == need.name
