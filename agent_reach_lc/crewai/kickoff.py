"""Joins what CrewAI asks of a task or an agent to the run that it belongs to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crewai.hooks.dispatch import InterceptionPoint
from crewai.tasks.output_format import OutputFormat
from crewai.utilities.formatter import DIVIDERS

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.crewai.attempts import Attempts, hooked
from agent_reach_lc.crewai.tools import ReachCrewTool
from agent_reach_lc.errors import CrewFailed
from agent_reach_lc.teams.crew_run import Brief, CrewRun
from agent_reach_lc.teams.outcome import Outcome

if TYPE_CHECKING:
    from agent_reach_lc.crewai.cast import Cast


@dataclass(eq=False)
class Kickoff:
    run: CrewRun
    cast: "Cast"
    roles: dict[str, str] = field(default_factory=dict)
    """For each task, the role of the agent that answered."""

    @contextmanager
    def doing(self, task: Any) -> Iterator[None]:
        def complete(step: Any) -> None:
            """Before callbacks and the output file get the output."""
            if step.task is task:
                step.output.agent = self.roles.get(task.task_id, step.output.agent)
                if isinstance(record.output, dict) and step.output.output_format == OutputFormat.RAW:
                    step.output.json_dict, step.output.output_format = record.output, OutputFormat.JSON

        token = _current_task.set((self, task))
        try:
            with self.run.doing(task.task_id) as record, hooked(InterceptionPoint.POST_STEP, complete):
                yield
                self.run.settle(task.task_id, task.output.raw)
        finally:
            _current_task.reset(token)

    def routed(self, task: Any, agent: Any, tools: list[Any] | None) -> tuple[Any, list[Any] | None]:
        """The agent and tools of a task. One that is routed holds a nominal agent until now."""
        plan = self.cast.plan
        if plan.is_hierarchical and not plan.is_stock:
            # CrewAI hands the manager the tools of the task's agent too.
            return agent, [tool for tool in tools or () if not isinstance(tool, ReachCrewTool)]
        if not plan.needs_routing(plan.tasks[task.task_id]):
            return agent, tools
        entry = self.run.plan.tasks[task.task_id]
        task.agent = chosen = self.cast.member(self.run.lead_of(entry), agent)
        task.tools = self.cast.tools_of(entry, entry.agent) or chosen.tools
        return chosen, chosen.crew._prepare_tools(chosen, task, task.tools)


current: ContextVar[Kickoff | None] = ContextVar("reach_kickoff", default=None)
_current_task: ContextVar[tuple[Kickoff, Any] | None] = ContextVar("reach_crew_task", default=None)


def answer(agent: Any, task: Any, context: str, tools: list[Any] | None) -> Any:
    """An agent's answer to a task of the run, to a coworker, or to a task of somebody else's crew."""
    attempts = Attempts(agent.cast, agent, task, tools)
    kickoff, doing = _within(agent.cast)
    if kickoff is None:
        entry = agent.cast.plan.agents[agent.agent_id]
        fields, caveats = _read(context)
        is_minimal = entry.input_schema is not None
        brief = Brief(context, caveats if is_minimal else "", is_minimal)
        fields = {**(getattr(agent.crew, "_inputs", None) or {}), **fields}
        given, text = (
            (fields, task.description) if is_minimal else ({}, f"{task.description}\n\n{context}".strip())
        )
        work = attempts.work(brief.for_attempt)
        outcome = work.do(entry, given, text=text, available=lambda schema: (fields, task.description))
    elif task is doing:
        run, task_id = kickoff.run, doing.task_id
        attempts.rules = agent.cast.rules.get(task_id, ())
        outcome = run_sync(run.perform(task_id, attempts.work, context, has_rules=bool(attempts.rules)))
        kickoff.roles[task_id] = attempts.agent.role
        return attempts.result(outcome)
    else:
        outcome = run_sync(
            kickoff.run.delegate(
                doing.task_id, agent.agent_id, attempts.work, _read(context)[0], task.description, context
            )
        )
    if not outcome.ok:
        raise CrewFailed(outcome.failure) from outcome.setbacks[-1].error
    result = attempts.result(outcome)
    return f"{result}\n\n{outcome.caveat}" if outcome.caveat and isinstance(result, str) else result


async def hand_over(cast: "Cast", agent_id: str, inputs: Mapping[str, Any], caller: Caller) -> Outcome:
    """Run an agent that another has called as a tool."""
    kickoff, doing = _within(cast)
    agents = {**cast.reach.agents, **(kickoff.run.plan if kickoff else cast.plan).agents}
    agent = cast.member(agents[agent_id], doing.agent if doing else None)
    work = Attempts(cast, agent, cast.errand(agent), None).work(
        Brief("", "", is_minimal=True).for_attempt, agents=agents, caller=caller
    )
    outcome = await work.ado(agent_id, inputs, may_decline=True)
    if kickoff:
        kickoff.run.record.tasks[doing.task_id].delegated.append(outcome)
    return outcome


def _within(cast: "Cast") -> tuple[Kickoff | None, Any]:
    found = _current_task.get()
    return found if found and found[0].cast is cast else (None, None)


def _read(context: str) -> tuple[dict[str, Any], str]:
    """The fields of those earlier outputs that are JSON objects, and the caveats that came with them."""
    fields: dict[str, Any] = {}
    caveats = []
    for part in context.split(DIVIDERS):
        output, opening, rest = part.partition("\n\n[Caution: ")
        with suppress(ValueError):
            if isinstance(found := jsontext.loads(output), dict):
                fields |= found
                caveats.append(opening + rest)
    return fields, "".join(caveats).strip()
