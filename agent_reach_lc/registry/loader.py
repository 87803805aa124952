"""Loads a registry from files, folders and dicts, and reports all of its mistakes at once."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.collector import collector_paused
from agent_reach_lc.errors import Problem, RegistryError, did_you_mean
from agent_reach_lc.redaction import Redactor
from agent_reach_lc.registry import checks, layouts
from agent_reach_lc.registry.agent_checks import build_agent, check_agent
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX, CredentialEntry
from agent_reach_lc.registry.crew_loader import read_crew
from agent_reach_lc.registry.defaults import mapping_at, read_defaults
from agent_reach_lc.registry.endpoints.http import origin_of
from agent_reach_lc.registry.entries import FORMAT_VERSION, Registry
from agent_reach_lc.registry.environment import Environment
from agent_reach_lc.registry.import_runs import ImportRun, completed, run_imports
from agent_reach_lc.registry.imports import ImportContext, Importer, ImportFailed
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.nodes import MapNode, Place, from_python, place_of
from agent_reach_lc.registry.policies import UpstreamPolicy
from agent_reach_lc.registry.sources import Source as Source
from agent_reach_lc.registry.sources import documents_of
from agent_reach_lc.registry.tools import ToolBuilder, label_of

logger = logging.getLogger("agent_reach_lc")

_BY_NAME = {"credentials": Shape(CredentialEntry), "upstreams": Shape(UpstreamPolicy)}


def _no_importer(kind: str) -> Importer:
    raise ImportFailed("imports cannot be used here.")


def load_registry(
    source: Source,
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    base: Registry | None = None,
    importer_of: Callable[[str], Importer] = _no_importer,
) -> Registry:
    """Load `source` on top of `base`, whose entries it may refer to and replace.

    `importers.load_registry` is the same with every importer supplied.

    Raises:
        RegistryError: With every mistake found.
    """
    with collector_paused():
        return _Load(functions or {}, base or Registry()).run(source, importer_of)


class _Load:
    def __init__(self, functions: Mapping[str, Callable[..., Any]], base: Registry) -> None:
        self.functions, self.base = functions, base
        self.problems: list[Problem] = []
        self.environment = Environment(self.problems)
        self.tool_builder = ToolBuilder(functions, self.environment.secrets, self.problems)
        kinds = ("tools", "agents", "credentials", "upstreams")
        self.entries: dict[str, Any] = {kind: dict(getattr(base, kind)) for kind in kinds}
        self.nodes: dict[str, dict[str, MapNode]] = {kind: {} for kind in kinds}
        self.skipped = list(base.skipped)
        self.origins: set[Place] = set()

    def run(self, source: Source, importer_of: Callable[[str], Importer]) -> Registry:
        documents = [
            self._sections(document, place) for document, place in documents_of(source, self.problems)
        ]
        unset = list(self.problems)
        listed = [list(layouts.entries_of(sections, self.problems)) for sections in documents]
        own_defaults = [read_defaults(sections, "defaults", self.problems) for sections in documents]
        # Defaults in a document that has no entries of its own are meant for everyone's.
        shared = [
            layer
            for sections, defaults, entries in zip(documents, own_defaults, listed, strict=True)
            if not entries and "imports" not in sections
            for layer in defaults
        ]
        for sections in documents:
            self._add_named(sections)
        context = ImportContext(Path(), self.entries["credentials"], tuple(self.environment.secrets))
        for sections, entries, defaults in zip(documents, listed, own_defaults, strict=True):
            for found in run_imports(sections, importer_of, context, self.problems):
                self._add_imported(found, [*found.defaults, *defaults, *shared])
            for is_tool, node in entries:
                self._add_tool(node, [*defaults, *shared]) if is_tool else self._add_agent(node)
        registry = Registry(**self.entries)
        named = {kind: {*self.nodes[kind], *self.entries[kind]} for kind in self.nodes}
        self._cross_check(registry, named)
        crew = read_crew(documents, registry, self.nodes["agents"], named, self.problems)
        if self.problems:
            raise RegistryError(self._reportable(unset))
        for problem in self.skipped[len(self.base.skipped) :]:
            logger.warning("Not imported from %s", repr(jsontext.shorten(str(problem), 500))[1:-1])
        return replace(registry, skipped=tuple(dict.fromkeys(self.skipped)), crew=crew or self.base.crew)

    def _reportable(self, from_reading: list[Problem]) -> Iterator[Problem]:
        redactor = Redactor(self.environment.secrets)
        first = set(from_reading)
        for problem in self.problems:
            # A line with an unset variable cannot be judged further.
            if (
                problem in first
                or not problem.line
                or (problem.file, problem.line) not in self.environment.unset
            ):
                yield replace(problem, message=redactor.text(problem.message))

    def _sections(self, document: Any, place: Place) -> MapNode:
        sections = layouts.sections_of(self.environment.expand(document, place), place, self.problems)
        if str(sections.get("version", FORMAT_VERSION)).removesuffix(".0") != str(FORMAT_VERSION):
            message = f"This release reads version {FORMAT_VERSION} of the format, not {sections['version']}."
            self.problems.append(sections.places["version"].problem(message))
        return sections

    def _add_named(self, sections: MapNode) -> None:
        for kind, shape in _BY_NAME.items():
            group = mapping_at(sections, kind, self.problems) or MapNode(sections.place)
            for name in group:
                if (node := mapping_at(group, name, self.problems)) is not None:
                    node.place, label = group.places[name], label_of(kind.removesuffix("s"), name)
                    shape.check_keys(node, label, self.problems)
                    key = (
                        origin_of(name)
                        if kind == "upstreams" and name.startswith("http") and "://" in name
                        else name
                    )
                    self._add(kind, key, node, shape.validate(node, label, self.problems))

    def _add_tool(self, node: MapNode, defaults: list[MapNode]) -> None:
        layouts.translate_tool(node, self.problems)
        reference = node.get("auth_ref")
        names_a_secret = node.pop(layouts.SECRET_BY_NAME, False) and isinstance(reference, str)
        if names_a_secret and reference not in {*self.nodes["credentials"], *self.entries["credentials"]}:
            node["auth_ref"] = SECRET_PREFIX + str(reference).removeprefix(SECRET_PREFIX)
        entry = self.tool_builder.build(node, defaults)
        self._add("tools", node.get("tool_id"), node, entry)

    def _add_imported(self, run: ImportRun, defaults: list[MapNode]) -> None:
        """A fault in what was imported costs that tool alone. One in what the user wrote is an error."""
        self.origins.add(run.origin)
        self.skipped += run.skipped()
        fresh = run.found.credentials.keys() - self.nodes["credentials"].keys()
        credentials = {name: run.found.credentials[name] for name in sorted(fresh)}
        self._add_named(from_python({"credentials": credentials}, run.origin))
        for node, kept in run.tools():
            before, name = len(self.problems), node["tool_id"]
            entry = self.tool_builder.build(node, defaults)
            entry = entry and completed(entry, kept)
            earlier = self.base.tools.get(name)
            if entry and earlier and earlier.upstream_name != entry.upstream_name:
                message = "it would replace a tool of another service. Give the import a prefix."
                self.problems.append(run.origin.problem(label_of("tool", name) + message))
            faults = self.problems[before:]
            if faults and all((fault.file, fault.line) == run.origin for fault in faults):
                self.skipped.append(faults[0])
                del self.problems[before:]
            else:
                self._add("tools", name, node, entry)

    def _add_agent(self, node: MapNode) -> None:
        self._add("agents", node.get("agent_id"), node, build_agent(node, self.functions, self.problems))

    def _add(self, kind: str, identity: Any, node: MapNode, entry: Any) -> None:
        if identity is None:
            return
        name = str(identity).strip()
        first = self.nodes[kind].setdefault(name, node)
        if first is not node:
            message = f"Duplicate {kind.removesuffix('s')} {name!r}; it is declared at {first.place} too."
            self.problems.append(node.place.problem(message))
        elif entry is not None:
            self.entries[kind][name] = entry

    def _cross_check(self, registry: Registry, named: dict[str, set[str]]) -> None:
        for kind, check in (("tools", checks.check_tool), ("agents", check_agent)):
            # Entries of the base are checked again too, as what they refer to may have been replaced.
            for name, entry in list(self.entries[kind].items()):
                node = self.nodes[kind].get(name) or MapNode(Place("<loaded earlier>"))
                for path, message in check(entry, registry, named):
                    place = place_of(node, path)
                    problem = place.problem(label_of(kind[:-1], name) + message)
                    if place not in self.origins:
                        self.problems.append(problem)
                    elif node.place not in self.origins:  # An override has changed it.
                        self.problems.append(node.place.problem(problem.message))
                    elif self.entries[kind].pop(name, None):
                        self.skipped.append(problem)
        in_use = {tool.upstream_name or tool.tool_id for tool in registry.tools.values()}
        for name, node in self.nodes["upstreams"].items() if not self.problems else ():
            if name != "*" and name not in in_use:
                message = f"No tool uses the upstream {name!r}.{did_you_mean(name, in_use)}"
                self.problems.append(node.place.problem(message))
