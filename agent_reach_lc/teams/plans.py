"""A planner's plan: what the planner is told, and the checks that a plan must pass before any part runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.entries import admits_agent
from agent_reach_lc.teams.contracts import Contract
from agent_reach_lc.teams.roster import CONTEXT_KEY, Roster
from agent_reach_lc.teams.trouble import Stopped

MAX_PARTS = 20
MAX_AGENTS_SHOWN = 20
_MAX_TOOLS_SHOWN = 15
_TEXT: dict[str, Any] = {"type": "string"}
_PART: dict[str, Any] = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "minLength": 1},
        "agent": _TEXT,
        "input": {"type": "object"},
        "needs": {"type": "array", "items": {"type": "integer"}},
        "required_tools": {"type": "array", "items": _TEXT},
    },
    "required": ["task"],
}
PLAN_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "subtasks": {"type": "array", "items": {"anyOf": [_PART, _TEXT]}},
        "required_tools": {"type": "array", "items": _TEXT},
    },
    "required": ["subtasks"],
}
PLANNER = AgentEntry(
    agent_id="(planner)",
    capability="Splits a task into parts.",
    instructions=(
        "Split the task into as few subtasks as it needs, each an object for one of the agents listed. Do not do them. "
        "An agent sees only its own subtask, so put in its `task` every detail that it needs, and in `input` the "
        "values of its `fields`. `needs` holds the numbers (from 1) of the earlier subtasks that must finish first; "
        "the others run at once. `required_tools` holds the tools that it must use. Add no subtask for the final "
        "reply. If no agent can help, give no subtasks."
    ),
    input_schema={"type": "object", "properties": {"task": _TEXT, "agents": {}, "chat_history": {}}},
    output_schema=PLAN_SCHEMA,
    health_check=False,
)
WRITER = AgentEntry(
    agent_id="(writer)",
    capability="Composes the reply.",
    instructions=(
        "Answer user_query, in its language, from the results in summary alone. "
        "Say plainly what failed, was not done or is in doubt."
    ),
    input_schema={"type": "object", "properties": {"user_query": _TEXT, "summary": _TEXT}},
    health_check=False,
)


@dataclass(slots=True)
class Part:
    """`needs` holds the numbers, from 1, of the parts that must finish first."""

    number: int
    task: str
    agent: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    needs: list[int] = field(default_factory=list)
    required_tools: list[str] = field(default_factory=list)


def describe(roster: Roster, names: Sequence[str], supplied: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Agents as a planner is shown them, less the fields that the caller has supplied."""
    shown = []
    for name in names:
        agent = roster.agents[name]
        tools = [tool_id for tool_id in roster.reach.tools if _may_use(roster, name, tool_id)]
        fields = Contract.of(agent.input_schema).fields if agent.input_schema else {}
        facts = {
            "agent": name,
            "capability": agent.capability,
            "tools": tools if len(tools) <= _MAX_TOOLS_SHOWN else f"{len(tools)} tools; name none",
            "fields": {key: part for key, part in fields.items() if key not in (*supplied, CONTEXT_KEY)},
        }
        shown.append({key: value for key, value in facts.items() if value})
    return shown


async def parts_of(plan: Any, roster: Roster, supplied: Mapping[str, Any]) -> list[Part]:
    """The parts, each with its agent. Raises `Stopped`, with a complaint that the planner can act on."""
    plan = Contract.of(PLAN_SCHEMA).checked(plan, "invalid_output", "The plan is not valid")
    if len(plan["subtasks"]) > MAX_PARTS:
        raise _invalid(f"A plan may have {MAX_PARTS} subtasks at most.")
    parts = [_read(number, written) for number, written in enumerate(plan["subtasks"], 1)]
    overall = plan.get("required_tools", [])
    for tool_id in dict.fromkeys([*overall, *(tool_id for part in parts for tool_id in part.required_tools)]):
        if tool_id not in roster.reach.tools:
            hint = did_you_mean(tool_id, roster.reach.tools)
            raise _invalid(f"The registry has no tool {jsontext.shorten(tool_id, 100)!r}.{hint}")
        if not any(_may_use(roster, name, tool_id) for name in roster.workers):
            raise _invalid(f"No agent may use the tool {tool_id!r}.")
    for part in parts:
        if any(not 0 < number < part.number for number in part.needs):
            raise _invalid(f"Subtask {part.number} may need only earlier subtasks, numbered from 1.")
        part.agent = part.agent or await _agent_for(part, roster, overall)
        _check_agent(part, [parts[number - 1] for number in part.needs], roster, supplied)
    return parts


def _read(number: int, written: Any) -> Part:
    if isinstance(written, str):
        # Bare text does not say that it is independent, so it waits for what came before.
        return Part(number, written, needs=list(range(1, number)))
    return Part(number, **{key: value for key, value in written.items() if key in _PART["properties"]})


async def _agent_for(part: Part, roster: Roster, overall: Sequence[str]) -> str:
    def has_tools(name: str) -> bool:
        return all(_may_use(roster, name, tool_id) for tool_id in part.required_tools)

    if ranked := await roster.ranked(part.task, has_tools):
        return ranked[0].agent
    wanted = part.required_tools or overall
    able = [name for name in roster.workers if has_tools(name)]
    equipped = [name for name in able if any(_may_use(roster, name, tool_id) for tool_id in wanted)]
    for names in (equipped, able):
        if len(names) == 1 or (names and part.required_tools):
            return names[0]
    if roster.default and roster.default in able:
        return roster.default
    raise _invalid(f"No one agent fits subtask {part.number}. Name its agent, or split it.")


def _check_agent(part: Part, needed: Sequence[Part], roster: Roster, supplied: Mapping[str, Any]) -> None:
    name = part.agent
    if name not in roster.workers:
        raise _invalid(
            f"There is no agent {jsontext.shorten(name, 100)!r}.{did_you_mean(name, roster.workers)}"
        )
    for tool_id in part.required_tools:
        if not _may_use(roster, name, tool_id):
            raise _invalid(f"The agent {name!r} may not use the tool {tool_id!r}.")
    if (schema := roster.agents[name].input_schema) is None:
        return
    outputs = [roster.agents[earlier.agent].output_schema for earlier in needed]
    to_come = {key for output in outputs if output for key in Contract.of(output).fields}
    contract = Contract.of(schema)
    # Fields that earlier parts will give cannot be checked yet, so they are taken as given.
    known = {**dict.fromkeys(to_come, True), **roster.given(name, part.task, {**part.input, **supplied})[0]}
    missing = [key for key in contract.required if key not in known and key != contract.text_field(known)]
    if missing:
        raise _invalid(f"Subtask {part.number} needs {', '.join(missing)} in its `input`, for {name!r}.")
    if not to_come & contract.fields.keys() and not roster.fits(name, part.task, {**part.input, **supplied}):
        raise _invalid(f"The `input` of subtask {part.number} does not fit the fields of {name!r}.")


def _may_use(roster: Roster, name: str, tool_id: str) -> bool:
    return admits_agent(roster.reach.tools[tool_id], name, roster.agents)


def _invalid(complaint: str) -> Stopped:
    return Stopped("invalid_output", complaint)
