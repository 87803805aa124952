"""A crew as a diagram of its tasks, and a run as a table of what each did."""

from collections.abc import Iterator
from itertools import groupby, islice

from agent_reach_lc.display.diagram import Card, diagram
from agent_reach_lc.display.markup import Content, tag
from agent_reach_lc.display.parts import (
    as_text,
    badge,
    block,
    count,
    heading,
    listed,
    more,
    name,
    notices,
    status_badge,
    table,
    tone_of,
)
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.registry.crews import INPUTS, CrewPlan, TaskEntry, fields_of, placeholders
from agent_reach_lc.teams.crew_record import RunRecord, TaskRecord, Write
from agent_reach_lc.tracing.tree import duration

MAX_TASKS = 40
_MAX_WRITES = 50


def crew_view(plan: CrewPlan, run: RunRecord | None = None) -> Iterator[Content]:
    """With a run, each task is coloured by how it ended."""
    yield heading(
        ["Crew", None if plan.settings.name == "crew" else [" ", name(plan.settings.name)]],
        count(len(plan.tasks), "task"),
        count(len(plan.members), "agent"),
        f"led by {plan.manager.agent_id}" if plan.is_hierarchical else None,
        f"last run: {run.status}" if run else None,
    )
    tasks = list(islice(plan.tasks.values(), MAX_TASKS))
    flows = _flows(plan, tasks)
    records = run.tasks if run else {}
    rows = [
        [_card(plan, task, records.get(task.task_id)) for task in stage]
        for _, stage in groupby(tasks, lambda task: plan.stage_of[task.task_id])
    ]
    if inputs := {
        field: None for (source, _), fields in flows.items() if source == INPUTS for field in fields
    }:
        rows.insert(0, [Card(INPUTS, [_line("inputs", listed(inputs))], "quiet", listed(inputs, 30))])
    if rows:
        yield diagram(rows, {ends: listed(fields) for ends, fields in flows.items()})
    yield more(len(plan.tasks) - MAX_TASKS, "task", "crew.plan.tasks has them all.")


def _flows(plan: CrewPlan, tasks: list[TaskEntry]) -> dict[tuple[str, str], dict[str, None]]:
    """The fields that go from one task to another. A whole output has none."""
    found: dict[tuple[str, str], dict[str, None]] = {}
    for task in tasks:
        for field in placeholders(f"{task.description} {task.expected_output}"):
            found.setdefault((INPUTS, task.task_id), {})[field] = None
        for flow in plan.flows_to(task):
            # "All earlier outputs" is said on the card, as an arrow from every task to every other says nothing.
            is_implied = flow.field is None and task.context is None
            if is_implied and plan.stage_of[flow.source] < plan.stage_of[task.task_id] - 1:
                continue
            fields = found.setdefault((flow.source, task.task_id), {})
            fields.update({flow.source_field or flow.field: None} if flow.field else {})
    return found


def _card(plan: CrewPlan, task: TaskEntry, record: TaskRecord | None) -> Card:
    agent = plan.agents.get(task.agent or "")
    unnamed = "chosen by the manager" if plan.is_hierarchical else "routed at kickoff"
    facts = {
        "agent": task.agent or unnamed,
        "fallback": listed(dict.fromkeys(filter(None, [task.fallback, agent.fallback if agent else None]))),
        "tools": listed(task.tools or (agent.tools if agent else ())),
        "sees": _seen(plan, task),
        "gives": listed(fields_of(plan.output_schema(task))),
    }
    facts = {role: text for role, text in facts.items() if text}
    lines = [
        [name(task.task_id), status_badge(record.status) if record else None],
        tag("span", "muted", shorten(task.description, 80)),
        *(_line(role, text) for role, text in facts.items()),
    ]
    tooltip = [
        shorten(task.description, 400),
        *(f"{role}: {shorten(text, 200)}" for role, text in facts.items()),
    ]
    return Card(
        task.task_id, lines, (tone_of(record.status) or "quiet") if record else "info", "\n".join(tooltip)
    )


def _seen(plan: CrewPlan, task: TaskEntry) -> str:
    if (schema := plan.input_schema(task)) is not None:
        return f"only {listed(fields)}" if (fields := fields_of(schema)) else ""
    context = plan.context_of(task)
    if task.context is None and len(context) > 1:
        return "all earlier outputs"
    return f"the output of {listed(context)}" if context else ""


def _line(role: str, text: str) -> Content:
    return [tag("span", "role muted", role), " ", shorten(text, 100)]


def run_view(run: RunRecord) -> Iterator[Content]:
    writes = run.writes
    marks = [status_badge(run.status), badge("degraded", "warn") if run.degraded else None]
    yield heading(["Crew run", marks], count(len(run.tasks), "task"), count(len(writes), "write"))
    yield notices(run.warnings)
    rows = map(_task_row, islice(run.tasks.values(), MAX_TASKS))
    yield table(["Task", "Agent", "Output", "Took"], rows, numbers=["Took"])
    yield more(len(run.tasks) - MAX_TASKS, "task")
    if writes:
        yield tag("div", "label", "Writes, as the pipeline saw them")
        open_first = sorted(writes, key=lambda write: not write.is_open)
        yield table(["Tool", "Agent", "Arguments"], map(_write_row, open_first[:_MAX_WRITES]))
        yield more(len(writes) - _MAX_WRITES, "write")


def _task_row(task: TaskRecord) -> list[Content]:
    return [
        [name(task.task_id), status_badge(task.status)],
        name(task.agent or ""),
        None if task.output is None else block(as_text(task.output), 4000),
        duration(task.duration_ms),
    ]


def _write_row(write: Write) -> list[Content]:
    marks = [status_badge(write.status), badge(write.error) if write.error else None]
    return [[name(write.tool), marks], name(write.agent or ""), shorten(as_text(write.arguments), 300)]
