"""Hands a task to fallback agents: when, to whom, and with what account of the work so far."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from agent_reach_lc.caller import Caller, calling_as, new_id
from agent_reach_lc.errors import is_pause
from agent_reach_lc.pipeline.journal import Journal
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.run_config import FIRST_ATTEMPT
from agent_reach_lc.teams.lookup import agent_named
from agent_reach_lc.teams.steps import Step, account, steps_of_writes
from agent_reach_lc.teams.trouble import Stopped, Trouble, out_of_turns, tool_down
from agent_reach_lc.tracing.spans import Traced, span

logger = logging.getLogger("agent_reach_lc")


def trouble_after(turn: Sequence[Step], *, turns: int, limit: int | None) -> Trouble | None:
    """What stops an agent that has just finished a turn: its last one is used, or a tool is down."""
    if limit is not None and turns >= limit:
        return out_of_turns(limit)
    found = filter(None, (tool_down(step.tool, step.response) for step in turn))
    return max(found, key=lambda trouble: trouble.agent is not None, default=None)


def check_stand_in(given: Any, agents: Mapping[str, AgentEntry]) -> None:
    """Refuse a wrong `fallback_agent` now, and not in the middle of an outage."""
    if isinstance(given, str):
        agent_named(given, agents)
    elif not (given is None or callable(given) or hasattr(given, "invoke")):
        raise ValueError(
            "fallback_agent must be a registry agent's id, an agent, a chat model or a function."
        )


def takeover_note(trouble: Trouble, steps: Sequence[Step]) -> str:
    """All that a stand-in is told besides the task. It never sees the conversation, or what the reads returned."""
    text = f"[You are taking over this task from another agent. {trouble.account}"
    if steps:
        text += f"\nIts calls so far:\n{account(steps)}"
    if any(not step.is_read for step in steps):
        text += "\nDo not repeat a write that is done or may have happened."
    return text + "]"


def stand_ins(
    trouble: Trouble, given: Any, agent_id: str | None, agents: Mapping[str, AgentEntry]
) -> list[Any]:
    """Who is tried, in order: the dead tool's agent, the one given in code, this agent's own fallback.

    A registry agent is given as its entry, and is followed by its own fallbacks.
    """
    own = agents[agent_id].fallback if agent_id in agents and agent_id else None
    found: list[Any] = []
    for candidate in (trouble.agent, given, own):
        while isinstance(candidate, str):
            if candidate != agent_id and agents[candidate] not in found:
                found.append(agents[candidate])
            candidate = agents[candidate].fallback
        if candidate is not None:
            found.append(candidate)
    return found


def first_attempt(task_id: str, *, agent: str | None, intent: str | None) -> AbstractContextManager[Caller]:
    """Marks the first agent's calls, so that no stand-in repeats its writes."""
    return calling_as(Caller(agent=agent, intent=intent, attempts={f"task {task_id}": FIRST_ATTEMPT}))


@dataclass
class Handover:
    """Tries stand-ins until one answers.

    for agent in handover:
        with handover.attempt(agent, reach):
            handover.answer = run(agent, handover.brief)
    """

    task_id: str
    task: str
    trouble: Trouble
    steps: list[Step]
    agents: list[Any]
    answer: Any = None
    agent_name: str = field(default="", init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    @property
    def brief(self) -> str:
        return f"{self.task}\n\n{takeover_note(self.trouble, self.steps)}"

    def __iter__(self) -> Iterator[Any]:
        return (agent for agent in self.agents if self.answer is None)

    @contextmanager
    def attempt(self, agent: Any, reach: Traced | None) -> Iterator[None]:
        name = (
            getattr(agent, "agent_id", None)
            or getattr(agent, "name", None)
            or getattr(agent, "__name__", None)
        )
        self.agent_name = name or type(agent).__name__
        journal = Journal()
        try:
            with (
                calling_as(Caller(attempts={f"task {self.task_id}": new_id()}, watchers=(journal,))),
                span(reach, "fallback", self.agent_name, reason=self.trouble.kind),
            ):
                yield
        except Exception as error:
            if is_pause(error):
                raise
            why = error.trouble.kind if isinstance(error, Stopped) else outline_of(error)
            logger.error("The fallback agent %s failed: %s", self.agent_name, why)
            self.steps += steps_of_writes(journal.writes)

    @property
    def record(self) -> dict[str, Any]:
        """Goes with the answer, to say that it is a stand-in's."""
        doubts = {"warnings": self.warnings} if self.warnings else {}
        return {"agent": self.agent_name, "reason": self.trouble.kind, **doubts}
