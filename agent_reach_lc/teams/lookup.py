"""Finds tools and agents by id or glob, and gives the nearest name for one that is not there."""

from collections.abc import Collection, Iterable, Mapping

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.entries import matches


def expanded(pattern: str, ids: Collection[str]) -> list[str]:
    """An id stands for itself alone, even if it looks like a glob."""
    return [pattern] if pattern in ids else [each for each in ids if matches(each, [pattern])]


def ids_matching(ids: Collection[str], patterns: str | Iterable[str] | None, noun: str) -> list[str]:
    """With None, all. Raises `ValueError` for an id or glob that matches none."""
    if patterns is None:
        return list(ids)
    chosen = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := expanded(pattern, ids)):
            raise ValueError(f"No {noun} matches {pattern!r}.{did_you_mean(pattern, ids)}")
        chosen += found
    return chosen


def agent_named(name: str, agents: Mapping[str, AgentEntry]) -> AgentEntry:
    """Raises `ValueError`."""
    if name not in agents:
        raise ValueError(f"The registry has no agent {name!r}.{did_you_mean(name, agents)}")
    return agents[name]
