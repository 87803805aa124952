"""Reads an OpenAPI document, and follows its references as far as they may go."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

from agent_reach_lc import jsontext
from agent_reach_lc.importers.openapi.fetching import fetch, shown
from agent_reach_lc.importers.schemas import Unimportable
from agent_reach_lc.registry.documents import (
    SUFFIXES,
    Unreadable,
    decoded,
    parse_foreign,
    read_text,
)
from agent_reach_lc.registry.endpoints.http import origin_of
from agent_reach_lc.registry.imports import ImportContext, ImportFailed
from agent_reach_lc.registry.nodes import is_api_document
from agent_reach_lc.registry.openapi_import import OpenApiImport
from agent_reach_lc.schemas.alternatives import pointed_to

MAX_PARTS = 10_000
MAX_HOPS = 20


class Document:
    """Locations are URLs, with `file:` for files."""

    def __init__(self, entry: OpenApiImport, context: ImportContext) -> None:
        source, folder = entry.openapi, context.folder
        self._entry, self._context = entry, context
        try:
            self._allowed = [_location(place, folder).rstrip("/") + "/" for place in entry.allow_refs]
        except ValueError:
            raise ImportFailed("allow_refs takes folders and URLs.", key="allow_refs") from None
        self._targets: dict[str, Any] = {}
        self.url: str | None = None
        if isinstance(source, dict):
            self.name, self.root = "<OpenAPI document>", source
            self._location = folder.resolve().as_uri() + "/"
        else:
            try:
                self._open(source.strip(), folder)
            except ValueError:
                raise ImportFailed("This is neither a path nor a URL.", key="openapi") from None
        self._parts: dict[str, Any] = {self._location: self.root}
        if not is_api_document(self.root):
            raise ImportFailed(f"{self.name} is not an OpenAPI or Swagger document.", key="openapi")
        self.version = str(self.root.get("openapi", self.root.get("swagger")))
        if self.version.partition(".")[0] not in ("2", "3"):
            version = jsontext.shorten(self.version, 20)
            raise ImportFailed(f"{self.name} is of version {version}; 2.0 and 3.x are read.", key="openapi")
        self.is_swagger = self.version.startswith("2")

    def _open(self, source: str, folder: Path) -> None:
        if "\n" in source:
            raise ValueError("It is the document's text.")
        self._location = _location(source, folder)
        if is_url(source):
            self.url, self.name = source, shown(source)
            self._allowed.append(origin_of(source) + "/")
        else:
            self.name = os.path.normpath(folder / Path(source).expanduser())
            self._allowed.append(urljoin(self._location, "."))
        try:
            self.root = self._read(self._location)
        except Unreadable as error:
            line = f":{error.line}" if error.line else ""
            raise ImportFailed(f"{self.name}{line}: {error.message}", key="openapi") from None

    def _read(self, location: str) -> Any:
        is_remote = is_url(location)
        return parse_foreign(
            decoded(fetch(location, self._entry, self._context))
            if is_remote
            else read_text(_file_of(location))
        )

    @cached_property
    def schemas(self) -> dict[str, Any]:
        """The named schemas, by their references."""
        place = "definitions" if self.root.get("definitions") else "components/schemas"
        named = self.root.get("definitions") or mapping(self.root.get("components")).get("schemas")
        return {f"#/{place}/{name}": schema for name, schema in mapping(named).items()}

    @cached_property
    def subtypes(self) -> dict[str, list[str]]:
        """For a schema's reference, those of the named schemas that extend it."""
        found: dict[str, list[str]] = {}
        for reference, schema in self.schemas.items():
            for part in listing(mapping(schema).get("allOf")):
                found.setdefault(str(mapping(part).get("$ref")), []).append(reference)
        return found

    def follow(self, node: Any) -> dict[str, Any]:
        """A parameter, body or path item that may be a reference. What stands beside `$ref` goes on top."""
        beside: dict[str, Any] = {}
        for _ in range(MAX_HOPS):
            node = mapping(node)
            if not isinstance(node.get("$ref"), str):
                return {**node, **beside} if beside else node
            beside = {**{key: value for key, value in node.items() if key != "$ref"}, **beside}
            node = self.resolve(node["$ref"])
        raise Unimportable("its references go round in a circle.")

    def resolve(self, reference: str) -> Any:
        if reference not in self._targets:
            place, _, fragment = reference.partition("#")
            try:
                part = self._part(urljoin(self._location, place)) if place else self.root
                self._targets[reference] = pointed_to(part, f"#{fragment}")
            except (LookupError, ValueError):
                raise Unimportable(f"the reference {shown(reference)} leads nowhere.") from None
            except Unreadable as error:
                raise Unimportable(f"the reference {shown(reference)} is not read: {error.message}") from None
        return self._targets[reference]

    def _part(self, location: str) -> Any:
        if location.startswith("file:"):
            location = _file_of(location).resolve().as_uri() if not urlsplit(location).netloc else location
        if location not in self._parts:
            try:
                self._check_allowed(location)
                self._parts[location] = part = self._read(location)
                _anchor_references(part, location)
            except Unreadable as error:
                self._parts[location] = error
        if isinstance(part := self._parts[location], Unreadable):
            raise Unreadable(part.line, part.message)
        return part

    def _check_allowed(self, location: str) -> None:
        plain = origin_of(location) + urlsplit(location).path if is_url(location) else location
        inside = [f"{plain}/".removeprefix(root) for root in self._allowed if f"{plain}/".startswith(root)]
        # A hidden name is refused too, which covers a `..` in any spelling.
        steps = [unquote(rest).replace("\\", "/").split("/") for rest in inside]
        if not any(not any(step.startswith(".") for step in path) for path in steps):
            raise Unreadable(
                None, "It is outside the document's folder or host. Name its place in allow_refs."
            )
        if not is_url(location) and not (
            location.lower().endswith(SUFFIXES) and _file_of(location).is_file()
        ):
            raise Unreadable(None, "It is no .yaml, .yml or .json file.")
        if len(self._parts) > MAX_PARTS:
            raise Unreadable(None, f"The document has more than {MAX_PARTS:,} parts.")


def mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def listing(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _location(source: str, folder: Path) -> str:
    if not is_url(source):
        return (folder / Path(source).expanduser()).resolve().as_uri()
    parts = urlsplit(source)
    # A user and password stay, so that they are refused and not silently dropped.
    origin = f"{parts.scheme}://{parts.netloc}" if "@" in parts.netloc else origin_of(source)
    return origin + parts.path + (f"?{parts.query}" if parts.query else "")


def _file_of(location: str) -> Path:
    return Path(url2pathname(urlsplit(location).path))


def _anchor_references(part: Any, location: str) -> None:
    """Make a part's references absolute, so that they can be followed without knowing where they stood."""
    waiting = [part]
    for node in waiting:
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            try:
                node["$ref"] = urljoin(location, node["$ref"])
            except ValueError:
                continue  # It is reported if it is ever followed.
        if isinstance(node, dict | list):
            waiting += node.values() if isinstance(node, dict) else node
