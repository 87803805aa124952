"""Picks agents for a task: by how well their capabilities match, then by priority."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agent_reach_lc.interface import ReachLike
from agent_reach_lc.registry.agents import AgentEntry

_CONSIDERED = 20
_LEAD = re.compile(r"(.{1,200}?)(?::\s|：)(?=.{200})", re.DOTALL)
"""The request in a task such as "Translate this: ...", whose pasted text would drown it."""
_AS_GOOD = 0.75
"""An agent with this share of the best one's odds matches about as well, and priority decides."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """`score` is from 0 to 1, and `terms` are the task's words that matched."""

    agent: str
    score: float
    terms: tuple[str, ...] = ()


async def candidates(
    reach: ReachLike,
    task: str,
    *,
    agents: Mapping[str, AgentEntry] | None = None,
    allowed: Callable[[str], bool] | None = None,
) -> list[Candidate]:
    """The agents that fit a task, in the order to try them. Empty if none does. No model is asked."""
    entries = reach.agents if agents is None else agents
    found = await _ranked(reach, entries, task, allowed)
    if lead := _LEAD.match(task):
        asked_for = await _ranked(reach, entries, lead[1], allowed)
        names = {candidate.agent for candidate in asked_for}
        found = [*asked_for, *(candidate for candidate in found if candidate.agent not in names)]
    pasted, _, last_line = task.strip().rpartition("\n")
    return found or (await _ranked(reach, entries, last_line, allowed) if pasted else [])


async def _ranked(
    reach: ReachLike, entries: Mapping[str, AgentEntry], text: str, allowed: Callable[[str], bool] | None
) -> list[Candidate]:
    matches = await reach.desk.match(entries, text, k=_CONSIDERED, allowed=allowed)
    found = [Candidate(match.tool_id, match.score, match.terms) for match in matches]

    def place(candidate: Candidate) -> tuple[bool, float]:
        if not is_as_good(candidate.score, matches[0].score):
            return True, 0
        priority = entries[candidate.agent].priority
        return False, math.inf if priority is None else priority

    return sorted(found, key=place)


def is_as_good(score: float, best: float) -> bool:
    return _odds(score) >= _odds(best) * _AS_GOOD


def on_duty(agents: Mapping[str, AgentEntry], duty: str) -> str | None:
    """The agent that declares a duty, or else the one whose schemas are a planner's or a writer's."""
    declared = (agent for agent in agents.values() if agent.duty == duty)
    implied = (agent for agent in agents.values() if agent.duty is None and _implied_duty(agent) == duty)
    found = next(declared, None) or next(implied, None)
    return found.agent_id if found else None


def _implied_duty(agent: AgentEntry) -> str | None:
    given, returned = (
        (schema or {}).get("properties") for schema in (agent.input_schema, agent.output_schema)
    )
    if isinstance(returned, dict) and {"subtasks", "required_tools"} <= returned.keys():
        return "planner"
    return "writer" if isinstance(given, dict) and given.keys() == {"summary", "user_query"} else None


def _odds(score: float) -> float:
    return score / max(1 - score, 1e-9)
