"""Builds an agent's entry, and finds what is wrong between it and the rest of the registry."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import FUNCTION_PATH, Mistakes
from agent_reach_lc.registry.checks import cycle_from
from agent_reach_lc.registry.crew_checks import unfit_fallback, unknown_tools
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.registry.functions import find_function
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.layouts import fold_keys, move_key, to_milliseconds
from agent_reach_lc.registry.nodes import MapNode
from agent_reach_lc.registry.parameters import read_schema
from agent_reach_lc.registry.tools import folder_of, label_of

_AGENT = Shape(AgentEntry)


def build_agent(
    node: MapNode, functions: Mapping[str, Callable[..., Any]], problems: list[Problem]
) -> AgentEntry | None:
    """The entry, or None if it has a mistake."""
    fold_keys(node, problems)
    label = label_of("agent", node.get("agent_id"))
    move_key(node, "description", node, "capability", problems)
    to_milliseconds(node, "timeout_seconds", "timeout_ms", problems, unit="s")
    to_milliseconds(node, "timeout", "timeout_ms", problems)
    move_key(node, "max_iter", node, "max_iterations", problems)
    for key in [key for key in ("verbose", "allow_delegation") if key in node]:
        if "crewai" not in node:
            node.put("crewai", MapNode(node.place))
        if isinstance(node["crewai"], MapNode):
            move_key(node, key, node["crewai"], key, problems)
    _AGENT.check_keys(node, label, problems, ("description", "timeout", "timeout_seconds"))
    for key in ("input_schema", "output_schema"):
        if isinstance(node.get(key), MapNode):
            node[key] = read_schema(node[key], f"{label}{key}: ", problems)
    for key in ("target", "result_validation"):
        name = node.get(key)
        if isinstance(name, str) and (key == "target" or name in functions or FUNCTION_PATH.fullmatch(name)):
            try:
                node[key] = find_function(name, functions, folder_of(node.places[key]))
            except ValueError as error:
                problems.append(node.places[key].problem(f"{label}{key}: {error}"))
                del node[key]
    if "capability" not in node and (
        said := [str(node[key]).strip() for key in ("role", "goal") if key in node]
    ):
        node.put("capability", ". ".join(said))
    entry: AgentEntry | None = _AGENT.validate(node, label, problems)
    return entry


def check_agent(agent: AgentEntry, registry: Registry, named: Mapping[str, Collection[str]]) -> Mistakes:
    yield from unknown_tools(agent.tools, named["tools"])
    if fallback := registry.agents.get(agent.fallback or ""):
        yield from unfit_fallback(agent.input_schema, fallback)
    if agent.fallback and agent.fallback not in named["agents"]:
        hint = did_you_mean(agent.fallback, named["agents"])
        yield ("fallback",), f"the fallback agent {agent.fallback!r} does not exist.{hint}"
    if cycle := cycle_from(agent.agent_id, lambda name: getattr(registry.agents.get(name), "fallback", None)):
        yield ("fallback",), f"the fallbacks form a cycle: {cycle}."
    for name in agent.delegates:
        if name == agent.agent_id:
            yield ("delegates",), "an agent cannot hand work to itself."
        elif name not in named["agents"]:
            yield ("delegates",), f"the agent {name!r} does not exist.{did_you_mean(name, named['agents'])}"
    if agent.duty:
        first = next(other for other in registry.agents.values() if other.duty == agent.duty)
        if first is not agent:
            yield ("duty",), f"the agent {first.agent_id!r} has the duty {agent.duty!r} already."
