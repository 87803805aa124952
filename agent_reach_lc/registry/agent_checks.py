"""Finds what is wrong between an agent and the rest of the registry."""

from collections.abc import Collection, Mapping

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import Mistakes
from agent_reach_lc.registry.checks import cycle_from
from agent_reach_lc.registry.entries import Registry, matches


def check_agent(agent: AgentEntry, registry: Registry, named: Mapping[str, Collection[str]]) -> Mistakes:
    for pattern in agent.tools:
        if pattern not in named["tools"] and not any(
            matches(tool_id, [pattern]) for tool_id in named["tools"]
        ):
            yield ("tools",), f"no tool matches {pattern!r}.{did_you_mean(pattern, named['tools'])}"
    if agent.fallback and agent.fallback not in named["agents"]:
        hint = did_you_mean(agent.fallback, named["agents"])
        yield ("fallback",), f"the fallback agent {agent.fallback!r} does not exist.{hint}"
    if cycle := cycle_from(agent.agent_id, lambda name: getattr(registry.agents.get(name), "fallback", None)):
        yield ("fallback",), f"the fallbacks form a cycle: {cycle}."
