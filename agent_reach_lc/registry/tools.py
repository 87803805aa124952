"""Builds one tool's entry from its node."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePath
from typing import Any

from pydantic import ValidationError

from agent_reach_lc.errors import MissingExtra, Problem
from agent_reach_lc.registry.base import FUNCTION_PATH
from agent_reach_lc.registry.checks import key_field_of
from agent_reach_lc.registry.endpoints.base import EndpointBase
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.functions import find_function
from agent_reach_lc.registry.keys import Shape, endpoint_model
from agent_reach_lc.registry.layouts import OTHER_TOOL_KEYS, merge_under, translate_tool
from agent_reach_lc.registry.nodes import MapNode, Place, from_python, place_of, to_python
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
        if str(node.get("mode")).strip().lower() == "task" and "timeout_ms" not in own_keys:
            node.pop("timeout_ms", None)  # A default is meant for calls, and a task has its deadline.
        for key in SWITCHED_OFF:
            if node.get(key) is False:
                del node[key]
        found, is_derived = len(self._problems), "parameters" not in node
        self._find_functions(node, label)
        if isinstance(node.get("parameters"), MapNode):
            node["parameters"] = read_schema(node["parameters"], f"{label}parameters: ", self._problems)
        returned = node.get("return_schema")
        if isinstance(returned, MapNode) and isinstance(returned.get("json_schema"), MapNode):
            check_schema(returned["json_schema"], f"{label}return_schema: ", self._problems)
        if model := endpoint_model(node.get("endpoint")):
            self._locate(node["endpoint"], model, label)
            if len(self._problems) == found and not ("description" in node and "parameters" in node):
                self._derive(node, model, label)
        entry: ToolEntry | None = TOOL.validate(node, label, self._problems)
        if entry is None or len(self._problems) > found:
            return None
        # Some defaults are meant for the reads alone, or for the writes.
        for unsuited in ("dedupe",) if entry.is_read else ("cache", "paginate"):
            if getattr(entry, unsuited) and unsuited not in own_keys:
                entry = entry.model_copy(update={unsuited: None})
        entry = _without_supplied(entry) if is_derived else _with_path_required(entry)
        written = str(node["endpoint"]) if self._secrets else ""
        from_variables = {secret for secret in self._secrets if secret in written}
        entry._secrets = tuple(sorted(from_variables | entry.endpoint.written_secrets()))
        return entry

    def _find_functions(self, node: MapNode, label: str) -> None:
        for *sections, key in _RULES:
            holder = node.get(sections[0]) if sections else node
            name = holder.get(key) if isinstance(holder, MapNode) else None
            if isinstance(name, str) and (name in self._functions or FUNCTION_PATH.fullmatch(name)):
                assert isinstance(holder, MapNode)
                self._find_function(holder, key, label)

    def _find_function(self, holder: MapNode, key: str, label: str) -> None:
        try:
            holder[key] = find_function(holder[key], self._functions, folder_of(holder.places[key]))
        except ValueError as error:
            self._problems.append(holder.places[key].problem(f"{label}{key}: {error}"))
            holder[key] = _not_found

    def _locate(self, endpoint: MapNode, model: type[EndpointBase], label: str) -> None:
        """Find the functions and files that an endpoint names."""
        for key in (*model.function_keys, *model.path_keys):
            if key not in endpoint and isinstance(default := model.model_fields[key].default, str):
                endpoint.put(key, default)
            if not isinstance(endpoint.get(key), str | PurePath):
                continue
            if key in model.function_keys:
                self._find_function(endpoint, key, label)
            else:
                folder = folder_of(endpoint.places[key]) or Path.cwd()
                endpoint[key] = str(folder / os.path.expanduser(endpoint[key]))

    def _derive(self, node: MapNode, model: type[EndpointBase], label: str) -> None:
        """Supply the description and the parameters that the entry leaves to its endpoint."""
        written = node["endpoint"]
        try:
            endpoint = model.model_validate(to_python(written))
            if "description" not in node and (description := endpoint.derived_description()):
                node.put("description", description)
            if "parameters" not in node:
                node.put("parameters", from_python(endpoint.derived_parameters(), written.place))
                if "apply_defaults" not in node:
                    node.put("apply_defaults", False)  # The upstream applies its own.
        except ValidationError:
            pass  # It is reported with the rest of the entry.
        except (ValueError, MissingExtra) as error:
            self._problems.append(place_of(written, model.function_keys[:1]).problem(f"{label}{error}"))


def _without_supplied(tool: ToolEntry) -> ToolEntry:
    """The model is not asked for a write's key, and need not give a page number."""
    schema: dict[str, Any] = dict(tool.parameters)
    key, pages = key_field_of(tool), tool.paginate
    page = pages.param or pages.by if pages and pages.by == "page" else None
    schema["properties"] = {name: part for name, part in schema.get("properties", {}).items() if name != key}
    schema["required"] = [name for name in schema.get("required", ()) if name not in (key, page)]
    return tool.model_copy(update={"parameters": schema}) if key or page else tool


def _with_path_required(tool: ToolEntry) -> ToolEntry:
    """No call can be made without an argument of the path, so the model must not be told that it is optional."""
    if not isinstance(tool.endpoint, HttpEndpoint) or tool.adapters.request is not None:
        return tool
    schema: dict[str, Any] = tool.parameters
    required, pages = schema.get("required", []), tool.paginate
    settled = (*required, key_field_of(tool), pages and (pages.param or pages.by))
    needed = [
        name
        for name in dict.fromkeys(placeholders(tool.endpoint.url.partition("?")[0]))
        if isinstance(field := schema.get("properties", {}).get(name), dict)
        and "default" not in field
        and name not in settled
    ]
    if not needed:
        return tool
    return tool.model_copy(update={"parameters": {**schema, "required": [*required, *needed]}})


def folder_of(place: Place) -> Path | None:
    """None for a registry given as a dict."""
    return Path(place.file).resolve().parent if place.line else None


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
