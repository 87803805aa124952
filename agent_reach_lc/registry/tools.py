"""Builds one tool's entry from its node."""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry.base import FUNCTION_PATH
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.functions import Signature, find_function
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.layouts import OTHER_TOOL_KEYS, merge_under, translate_tool
from agent_reach_lc.registry.nodes import MapNode, from_python, to_python
from agent_reach_lc.registry.parameters import check_schema, read_schema
from agent_reach_lc.templates import placeholders

TOOL = Shape(ToolEntry)
_RULES = (
    ("result_validation",),
    ("adapters", "request"),
    ("adapters", "response"),
    ("fallback", "arguments"),
)
SWITCHED_OFF = (
    "cache",
    "dedupe",
    "fallback",
    "auth_ref",
    "rate_limit",
    "budget",
    "result_validation",
    "paginate",
)


class ToolBuilder:
    def __init__(
        self, functions: Mapping[str, Callable[..., Any]], secrets: Collection[str], problems: list[Problem]
    ) -> None:
        self._functions, self._secrets, self._problems = functions, secrets, problems

    def build(self, node: MapNode, defaults: list[MapNode]) -> ToolEntry | None:
        """The entry, or None if it has a mistake. `node` and `defaults` are already translated."""
        label = label_of("tool", node.get("tool_id"))
        TOOL.check_keys(node, label, self._problems, OTHER_TOOL_KEYS)
        if isinstance(node.get("endpoint"), str):  # Its key was misspelt, so translation passed it over.
            translate_tool(node, self._problems)
        own_keys = set(node)
        for layer in defaults:
            merge_under(node, _for_endpoint_of(node, layer))
        for key in SWITCHED_OFF:
            if node.get(key) is False:
                del node[key]
        found = len(self._problems)
        self._find_functions(node, label)
        if isinstance(node.get("parameters"), MapNode):
            node["parameters"] = read_schema(node["parameters"], f"{label}parameters: ", self._problems)
        returned = node.get("return_schema")
        if isinstance(returned, MapNode) and isinstance(returned.get("json_schema"), MapNode):
            check_schema(returned["json_schema"], f"{label}return_schema: ", self._problems)
        endpoint = node.get("endpoint")
        if isinstance(endpoint, MapNode) and len(self._problems) == found:
            self._derive_from_endpoint(node, endpoint, label)
        entry: ToolEntry | None = TOOL.validate(node, label, self._problems)
        if entry is None or len(self._problems) > found:
            return None
        # Some defaults are meant for the reads alone, or for the writes.
        for unsuited in ("dedupe",) if entry.is_read else ("cache", "paginate"):
            if getattr(entry, unsuited) and unsuited not in own_keys:
                entry = entry.model_copy(update={unsuited: None})
        if isinstance(entry.endpoint, HttpEndpoint):
            written = str(entry.endpoint.templates) if self._secrets else ""
            from_variables = {secret for secret in self._secrets if secret in written}
            entry._secrets = tuple(sorted(from_variables | entry.endpoint.written_secrets()))
        return entry

    def _find_functions(self, node: MapNode, label: str) -> None:
        for *sections, key in (("endpoint", "target"), *_RULES):
            holder = node.get(sections[0]) if sections else node
            name = holder.get(key) if isinstance(holder, MapNode) else None
            if not isinstance(holder, MapNode) or not isinstance(name, str):
                continue
            if key == "target" or name in self._functions or FUNCTION_PATH.fullmatch(name):
                place = holder.places[key]
                try:
                    folder = Path(place.file).resolve().parent if place.line else None
                    holder[key] = find_function(name, self._functions, folder)
                except ValueError as error:
                    self._problems.append(place.problem(f"{label}{key}: {error}"))
                    holder[key] = _not_found

    def _derive_from_endpoint(self, node: MapNode, endpoint: MapNode, label: str) -> None:
        """Supply the description and the parameters that the entry leaves to its endpoint."""
        target = endpoint.get("target")
        if callable(target) and "description" not in node and (doc := inspect.getdoc(target)):
            node.put("description", doc.split("\n\n")[0])
        if "parameters" in node:
            return
        if not callable(target):
            node.put("parameters", from_python(_schema_of_placeholders(to_python(endpoint)), endpoint.place))
            return
        try:
            node.put("parameters", from_python(Signature(target).schema(), endpoint.place))
            node.put("apply_defaults", False)  # The function applies its own.
        except ValueError as error:
            self._problems.append(endpoint.places["target"].problem(f"{label}{error}"))


def label_of(kind: str, identity: Any) -> str:
    return f"{kind} {identity!r}: " if isinstance(identity, str | int) else f"{kind}: "


def _not_found() -> None:
    """Stands in for a function that could not be found, so that the rest of the entry is still checked."""


def _for_endpoint_of(node: MapNode, defaults: MapNode) -> MapNode:
    """The defaults, less an endpoint section that is meant for another type of endpoint."""
    own, shared = node.get("endpoint"), defaults.get("endpoint")
    if isinstance(own, MapNode) and isinstance(shared, MapNode) and own.get("type") != shared.get("type"):
        defaults = defaults.clone()
        del defaults["endpoint"]
    return defaults


def _schema_of_placeholders(endpoint: dict[str, Any]) -> dict[str, Any]:
    required = list(dict.fromkeys(placeholders(str(endpoint.get("url")).partition("?")[0])))
    properties = {name: {"type": "string"} for name in placeholders(endpoint)}
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}
