"""Sections that hold some of a tool's keys, to be merged with tools."""

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry import layouts
from agent_reach_lc.registry.nodes import MapNode
from agent_reach_lc.registry.tools import TOOL


def mapping_at(holder: MapNode, key: str, problems: list[Problem]) -> MapNode | None:
    value = holder.get(key)
    if value is not None and not isinstance(value, MapNode):
        problems.append(holder.places[key].problem(f"{key} must be a mapping of keys to values."))
        return None
    return value


def read_defaults(
    holder: MapNode, key: str, problems: list[Problem], *, endpoint_type: str = ""
) -> list[MapNode]:
    """The section as a list of no layer or one. `endpoint_type` is that of the tools that it is meant for."""
    layer = mapping_at(holder, key, problems)
    if not layer:
        return []
    layouts.fold_keys(layer, problems)
    if endpoint_type and isinstance(endpoint := layer.get("endpoint"), MapNode) and "type" not in endpoint:
        endpoint.put("type", endpoint_type)
    layouts.translate_tool(layer, problems)
    TOOL.check_keys(layer, f"{key}: ", problems, layouts.OTHER_TOOL_KEYS)
    return [layer]
