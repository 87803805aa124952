"""Runs one entry of `imports`, and turns what it finds into nodes for the loader."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry import layouts
from agent_reach_lc.registry.defaults import read_defaults
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.imports import ImportBase, ImportContext, Imported, Importer, ImportFailed
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.mcp_import import McpImport
from agent_reach_lc.registry.nodes import ListNode, MapNode, Place, from_python, place_of
from agent_reach_lc.registry.openapi_import import OpenApiImport

IMPORT_KINDS: dict[str, type[ImportBase]] = {"openapi": OpenApiImport, "mcp": McpImport}
_AMENDING_KEYS = {"properties", "required", "additionalProperties", "$defs"}
_SHAPES = {kind: Shape(model) for kind, model in IMPORT_KINDS.items()}


class ImportRun:
    """Whatever an importer wrote has the place `origin`, so its faults can be told from the user's."""

    def __init__(self, node: MapNode, entry: ImportBase, found: Imported, problems: list[Problem]) -> None:
        self._node, self._entry, self.found, self._problems = node, entry, found, problems
        self.origin = Place(found.source)
        self.defaults = self._layers(node, "defaults")
        if entry.auth_ref is not None:
            self.defaults.insert(0, _only(node, "auth_ref"))
        overrides = node.get("overrides") or MapNode(node.place)
        # An id goes over a glob, and a later glob over an earlier one.
        patterns = sorted(overrides, key=lambda pattern: not any(sign in pattern for sign in "*?["))[::-1]
        self._overrides = [(key, layer) for key in patterns for layer in self._layers(overrides, key)]
        problems += [
            place_of(node, path).problem(f"import: {why}") for path, why in entry.idle_patterns(found)
        ]

    def tools(self) -> Iterator[tuple[MapNode, dict[str, Any]]]:
        """Each tool, and beside it the keywords of its schema that no override reaches into.

        Those are sound already, and share their definitions with other tools, so they are neither checked nor copied.
        """
        for tool in self.found.tools:
            name = tool["tool_id"]
            if not self._entry.wants(name):
                continue
            node, found = MapNode(self.origin), {**tool, "tool_id": self._entry.prefix + name}
            for pattern, layer in self._overrides:
                if self._entry.selects(name, [pattern]):
                    layouts.merge_under(node, layer)
                    node.place = layer.place
            if "auth_ref" in node:
                found.pop("auth", None)
            own = node.get("parameters")
            # Shorthand, or a schema with a type, is a whole schema. Anything else amends the imported one.
            amends = isinstance(own, MapNode) and own.keys() <= _AMENDING_KEYS
            kept, found["parameters"] = (
                tool["parameters"] if own is None else {},
                tool["parameters"] if amends else {},
            )
            if amends and "$defs" in found["parameters"] and "$defs" not in node["parameters"]:
                kept = {"$defs": found["parameters"]["$defs"]}
                found["parameters"] = {**found["parameters"], "$defs": dict.fromkeys(kept["$defs"], True)}
            layouts.merge_under(node, from_python(found, self.origin))
            if own is None:
                node["parameters"] = {}
            yield node, kept

    def skipped(self) -> Iterator[Problem]:
        for name, reason in self.found.skipped.items():
            if self._entry.wants(name):
                yield self.origin.problem(f"tool {self._entry.prefix + name!r}: {reason}")

    def _layers(self, holder: MapNode, key: str) -> list[MapNode]:
        kind = self.found.tools[0]["endpoint"]["type"] if self.found.tools else ""
        return read_defaults(holder, key, self._problems, endpoint_type=kind)


def completed(entry: ToolEntry, kept: dict[str, Any]) -> ToolEntry:
    """With its schema, less the arguments whose values the user has fixed in the endpoint's headers or query."""
    schema, endpoint = {**entry.parameters, **kept}, entry.endpoint
    fields = schema.get("properties")
    if (
        isinstance(endpoint, HttpEndpoint)
        and isinstance(fields, dict)
        and (fixed := endpoint.fixed_among(fields))
    ):
        required = schema.get("required")
        schema = {**schema, "properties": {name: part for name, part in fields.items() if name not in fixed}}
        if isinstance(required, list):
            schema["required"] = [name for name in required if name not in fixed]
        send = {name: how for name, how in endpoint.send.items() if name not in fixed}
        endpoint = endpoint.model_copy(update={"send": send})
    return entry.model_copy(update={"parameters": schema, "endpoint": endpoint})


def run_imports(
    sections: MapNode,
    importer_of: Callable[[str], Importer],
    context: ImportContext,
    problems: list[Problem],
) -> Iterator[ImportRun]:
    for node in _listed(sections, problems):
        layouts.fold_keys(node, problems)
        kinds = [kind for kind in IMPORT_KINDS if kind in node]
        if len(kinds) != 1:
            problems.append(node.place.problem(f"An import needs exactly one of {', '.join(IMPORT_KINDS)}."))
            continue
        shape = _SHAPES[kinds[0]]
        shape.check_keys(node, "import: ", problems)
        entry = shape.validate(node, "import: ", problems)
        if entry is None:
            continue
        folder = Path(node.place.file).parent if node.place.line else Path()
        try:
            found = importer_of(kinds[0])(entry, replace(context, folder=folder))
        except ImportFailed as error:
            problems.append(node.places.get(error.key, node.place).problem(f"import: {error}"))
        else:
            yield ImportRun(node, entry, found, problems)


def _listed(sections: MapNode, problems: list[Problem]) -> Iterator[MapNode]:
    group = sections.get("imports")
    if group is None:
        return
    is_list = isinstance(group, ListNode)
    for node, place in (
        zip(group, group.places, strict=True) if is_list else [(group, sections.places["imports"])]
    ):
        if isinstance(node, MapNode):
            yield node
        elif node is not None:
            problems.append(place.problem("An import is a mapping, such as {openapi: shop.yaml}."))


def _only(node: MapNode, key: str) -> MapNode:
    layer = MapNode(node.place)
    layer.put(key, node[key], node.places[key])
    return layer
