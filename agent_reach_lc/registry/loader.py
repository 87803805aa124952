"""Loads a registry from files, folders and dicts, and reports all of its mistakes at once."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from agent_reach_lc.errors import Problem, RegistryError, did_you_mean
from agent_reach_lc.redaction import Redactor
from agent_reach_lc.registry import checks, layouts
from agent_reach_lc.registry.agent_checks import check_agent
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX, CredentialEntry
from agent_reach_lc.registry.documents import read_file
from agent_reach_lc.registry.endpoints.http import origin_of
from agent_reach_lc.registry.entries import FORMAT_VERSION, Registry
from agent_reach_lc.registry.environment import Environment
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.nodes import MapNode, Place, from_python, place_of
from agent_reach_lc.registry.parameters import read_schema
from agent_reach_lc.registry.policies import UpstreamPolicy
from agent_reach_lc.registry.tools import TOOL, ToolBuilder, label_of

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence["Source"]

_SUFFIXES = (".yaml", ".yml", ".json")
_AGENT = Shape(AgentEntry)
_BY_NAME = {"credentials": Shape(CredentialEntry), "upstreams": Shape(UpstreamPolicy)}


def load_registry(
    source: Source, *, functions: Mapping[str, Callable[..., Any]] | None = None, base: Registry | None = None
) -> Registry:
    """Load `source` on top of `base`, whose entries it may refer to and replace.

    Raises:
        RegistryError: With every mistake found.
    """
    return _Load(functions or {}, base or Registry()).run(source)


class _Load:
    def __init__(self, functions: Mapping[str, Callable[..., Any]], base: Registry) -> None:
        self.problems: list[Problem] = []
        self.environment = Environment(self.problems)
        self.tool_builder = ToolBuilder(functions, self.environment.secrets, self.problems)
        kinds = ("tools", "agents", "credentials", "upstreams")
        self.entries: dict[str, dict[str, Any]] = {kind: dict(getattr(base, kind)) for kind in kinds}
        self.nodes: dict[str, dict[str, MapNode]] = {kind: {} for kind in kinds}
        self.files_read: set[Path] = set()

    def run(self, source: Source) -> Registry:
        documents = [self._sections(document, place) for document, place in self._documents(source)]
        unset = list(self.problems)
        listed = [list(layouts.entries_of(sections, self.problems)) for sections in documents]
        own_defaults = [self._defaults(sections) for sections in documents]
        # Defaults in a document that has no entries of its own are meant for everyone's.
        shared = [
            d for defaults, entries in zip(own_defaults, listed, strict=True) if not entries for d in defaults
        ]
        for sections in documents:
            self._add_named(sections)
        for entries, defaults in zip(listed, own_defaults, strict=True):
            for is_tool, node in entries:
                self._add_tool(node, [*defaults, *shared]) if is_tool else self._add_agent(node)
        registry = Registry(**self.entries)
        self._cross_check(registry)
        if self.problems:
            raise RegistryError(self._reportable(unset))
        return registry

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

    def _documents(self, source: Source, name: str = "<dict>") -> Iterator[tuple[Any, Place]]:
        if isinstance(source, Mapping):
            try:
                yield from_python(source, Place(name)), Place(name)
            except ValueError as error:
                self.problems.append(Problem(name, None, str(error)))
        elif isinstance(source, str | os.PathLike):
            for path in self._files(Path(source).expanduser()):
                for document in read_file(path, self.problems):
                    yield document, Place(str(path), 1)
        elif isinstance(source, list | tuple):
            for index, inner in enumerate(source):
                yield from self._documents(inner, f"<dict {index + 1}>")
        else:
            raise TypeError(
                f"A registry is a file, a folder, a dict or a list of them, not {type(source).__name__}."
            )

    def _files(self, path: Path) -> Iterator[Path]:
        files = [path]
        if os.path.isdir(path):
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.suffix.lower() in _SUFFIXES
                and not file.name.lower().endswith(".schema.json")
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
            if not files:
                self.problems.append(
                    Problem(str(path), None, "The folder holds no .yaml, .yml or .json file.")
                )
        for file in files:
            if file.resolve() not in self.files_read:
                self.files_read.add(file.resolve())
                yield file

    def _sections(self, document: Any, place: Place) -> MapNode:
        sections = layouts.sections_of(self.environment.expand(document, place), place, self.problems)
        if str(sections.get("version", FORMAT_VERSION)).removesuffix(".0") != str(FORMAT_VERSION):
            message = f"This release reads version {FORMAT_VERSION} of the format, not {sections['version']}."
            self.problems.append(sections.places["version"].problem(message))
        return sections

    def _mapping(self, holder: MapNode, key: str) -> MapNode | None:
        value = holder.get(key)
        if value is not None and not isinstance(value, MapNode):
            self.problems.append(holder.places[key].problem(f"{key} must be a mapping of keys to values."))
            return None
        return value

    def _defaults(self, sections: MapNode) -> list[MapNode]:
        defaults = self._mapping(sections, "defaults")
        if not defaults:
            return []
        layouts.fold_keys(defaults, self.problems)
        layouts.translate_tool(defaults, self.problems)
        TOOL.check_keys(defaults, "defaults: ", self.problems, layouts.OTHER_TOOL_KEYS)
        return [defaults]

    def _add_named(self, sections: MapNode) -> None:
        for kind, shape in _BY_NAME.items():
            group = self._mapping(sections, kind) or MapNode(sections.place)
            for name in group:
                if (node := self._mapping(group, name)) is not None:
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

    def _add_agent(self, node: MapNode) -> None:
        label = label_of("agent", node.get("agent_id"))
        _AGENT.check_keys(node, label, self.problems)
        for key in ("input_schema", "output_schema"):
            if isinstance(node.get(key), MapNode):
                node[key] = read_schema(node[key], f"{label}{key}: ", self.problems)
        self._add("agents", node.get("agent_id"), node, _AGENT.validate(node, label, self.problems))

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

    def _cross_check(self, registry: Registry) -> None:
        named = {kind: {*self.nodes[kind], *self.entries[kind]} for kind in self.nodes}
        for kind, check in (("tools", checks.check_tool), ("agents", check_agent)):
            # Entries of the base are checked again too, as what they refer to may have been replaced.
            for name, entry in self.entries[kind].items():
                node = self.nodes[kind].get(name) or MapNode(Place("<loaded earlier>"))
                for path, message in check(entry, registry, named):
                    self.problems.append(place_of(node, path).problem(label_of(kind[:-1], name) + message))
        in_use = {tool.upstream_name or tool.tool_id for tool in registry.tools.values()}
        for name, node in self.nodes["upstreams"].items() if not self.problems else ():
            if name != "*" and name not in in_use:
                message = f"No tool uses the upstream {name!r}.{did_you_mean(name, in_use)}"
                self.problems.append(node.place.problem(message))
