"""Gathers a tool's arguments, and where each goes."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, quote

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.http_request import URL_SAFE
from agent_reach_lc.importers import schema_repairs as repairs
from agent_reach_lc.importers.openapi.document import mapping
from agent_reach_lc.importers.openapi.servers import VARIABLE, check_stays_below
from agent_reach_lc.importers.prose import plain_text
from agent_reach_lc.importers.schemas import SchemaCleaner, Unimportable
from agent_reach_lc.registry.endpoints.placements import CLIENT_HEADERS, STYLES
from agent_reach_lc.schemas.alternatives import Schema

_USUAL_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form"}
_IGNORED_HEADERS = CLIENT_HEADERS | {"accept", "content-type", "authorization"}
_PLAIN_TYPES = ("string", "integer", "number", "boolean", "array")
# Generators leave their router's own marks in a path: `/:id`, `{+name}`, `{proxy+}`, `{id:int}`, `{name=books/*}`.
_ROUTER_VARIABLE = re.compile(r"(?<=/):(\w+)")
_ROUTER_MARKS = re.compile(r"^[+*]+|[+*=:].*")

IsCredential: TypeAlias = Callable[[str, str, Any], bool]
"""Given a location, a name and a description."""


class Arguments:
    def __init__(self, cleaner: SchemaCleaner, known: dict[str, Any]) -> None:
        """`known` keeps the parameters that were read, for all operations of a document."""
        self.cleaner, self._known = cleaner, known
        self.properties: dict[str, Any] = {}
        self.required: list[str] = []
        self.rules: Schema = {}
        """More keywords for the root of the schema."""
        self.endpoint: dict[str, Any] = {}
        self.takes_token = False
        self._placements: dict[str, dict[str, Any]] = {}

    def add(
        self, name: str, schema: Any, placement: dict[str, Any], *, required: bool, wanted: str = ""
    ) -> str:
        """Add an argument, under another name if its own is taken."""
        chosen = wanted or name
        if chosen in self.properties:
            chosen = f"{placement['in'].replace('whole_body', 'request')}_{chosen}"
        while chosen in self.properties:
            chosen += "_"
        self.properties[chosen] = schema
        self.required += [chosen] if required else []
        is_renamed = chosen != name and placement["in"] != "whole_body"
        self._placements[chosen] = {**placement, "name": name} if is_renamed else placement
        return chosen

    def add_slot(self, location: str, name: str) -> None:
        self.takes_token = True
        self.endpoint.setdefault("credential_in", []).append({"in": location, "name": name})

    def add_path(self, path: str, parameters: list[dict[str, Any]]) -> str:
        """The path as a template. A `#fragment` only tells two operations apart, and is not sent."""
        path, _, query = path.partition("#")[0].partition("?")
        check_stays_below(path)
        declared = {parameter["name"]: parameter for parameter in parameters if parameter["in"] == "path"}
        folded = {name.casefold(): parameter for name, parameter in declared.items()}
        path = _ROUTER_VARIABLE.sub(
            lambda found: f"{{{found[1]}}}" if found[1] in declared else found[0], path
        )
        chosen: dict[str, str] = {}

        def placeholder(name: str) -> str:
            name = name if name in declared else _ROUTER_MARKS.sub("", name)
            if name not in chosen:
                legal = re.sub(r"^arguments\.|[^\w.-]+", "_", name) or "_"
                written = declared.get(name) or folded.get(name.casefold()) or {"schema": {"type": "string"}}
                chosen[name] = self.add_parameter(
                    {**written, "name": name, "in": "path", "required": True}, legal
                )
            return f"{{{chosen[name]}}}"

        pieces = VARIABLE.split(path if path.startswith("/") else f"/{path}")
        url = "".join(placeholder(p) if n % 2 else quote(p, safe=URL_SAFE) for n, p in enumerate(pieces))
        in_query = {parameter["name"] for parameter in parameters if parameter["in"] == "query"}
        for key, value in parse_qsl(query, keep_blank_values=True):
            if key not in in_query:
                pieces = VARIABLE.split(value)
                texts = (placeholder(p) if n % 2 else re.sub("[{}]", "", p) for n, p in enumerate(pieces))
                self.endpoint.setdefault("query", {})[key] = "".join(texts)
        return url

    def add_parameter(self, parameter: dict[str, Any], wanted: str = "") -> str:
        # A large document has thousands of parameters that differ in their names alone.
        key = repr({**parameter, "name": None})
        if key not in self._known:
            self._known[key] = _read_parameter(parameter, self.cleaner)
        schema, placement = self._known[key]
        return self.add(
            parameter["name"], schema, placement, required=parameter.get("required") is True, wanted=wanted
        )

    def schema(self) -> Schema:
        required = {"required": self.required} if self.required else {}
        schema = {"type": "object", "properties": self.properties, **required, **self.rules}
        definitions = self.cleaner.definitions_for(schema)
        return {**schema, "$defs": definitions} if definitions else schema

    def endpoint_keys(self, method: str) -> dict[str, Any]:
        """What the URL's placeholders and the method leave unsaid."""
        keys, usual = dict(self.endpoint), "json" if method in ("POST", "PUT", "PATCH") else "query"
        is_whole = any(placement["in"] == "whole_body" for placement in self._placements.values())
        kind = keys.pop("params_from", "query")
        loose_go = "query" if kind == "query" or is_whole else "body"
        if kind in ("form", "multipart") or (kind != usual and not is_whole):
            keys["params_from"] = kind
        send = {
            name: placement["in"] if len(placement) == 1 else placement
            for name, placement in self._placements.items()
            if placement.keys() - ({"in", "name"} if placement["in"] == "path" else {"in"})
            or placement["in"] not in ("path", loose_go)
        }
        return {**keys, "send": send} if send else keys


def _read_parameter(parameter: dict[str, Any], cleaner: SchemaCleaner) -> tuple[Schema, dict[str, Any]]:
    location = parameter["in"]
    if location not in _USUAL_STYLES:
        raise Unimportable(f"a parameter is in {jsontext.shorten(location, 40)!r}, which is not supported.")
    written, placement = parameter.get("schema"), placement_of(location, parameter)
    for media_type, media in list(mapping(parameter.get("content")).items())[:1]:
        written = mapping(media).get("schema")
        placement = {"in": location, "style": "json"} if "json" in str(media_type) else placement
    schema = cleaner.clean(written)
    schema = described(repairs.without_null(schema) if isinstance(schema, dict) else {}, parameter)
    if location == "query" and placement.keys() == {"in"} and schema.get("type") not in _PLAIN_TYPES:
        placement["style"] = "form"  # Unlike a loose argument, this spreads an object and drops a null.
    elif location == "path" and schema.get("type") not in _PLAIN_TYPES[:-1]:
        placement.setdefault("style", "simple")
    return schema, placement


def is_sent_by_client(parameter: dict[str, Any], *, is_write: bool) -> bool:
    if parameter["in"] != "header":
        return False
    name = parameter["name"].lower()
    # The pipeline's key stays the same over retries, which one from a model would not.
    is_free_key = name == "idempotency-key" and not mapping(parameter.get("schema")).keys() & {
        "pattern",
        "format",
    }
    return name in _IGNORED_HEADERS or (is_free_key and is_write)


def placement_of(location: str, written: dict[str, Any]) -> dict[str, Any]:
    """A parameter's or an encoding's style, less what goes without saying."""
    usual, placement = _USUAL_STYLES.get(location, "form"), dict[str, Any]({"in": location})
    style = written.get("style")
    style = style if style in STYLES[location] and style not in ("json", "file") else usual
    if style != usual or (location == "body" and written.keys() & {"style", "explode"}):
        placement["style"] = style
    explode = written.get("explode")
    if isinstance(explode, bool) and explode != (style == "form") and style != "deepObject":
        placement["explode"] = explode
    if written.get("allowReserved") is True and location == "query":
        placement["allow_reserved"] = True
    return placement


def described(schema: Schema, holder: dict[str, Any]) -> Schema:
    """With the description of the parameter or body that holds it."""
    outer, inner = plain_text(holder.get("description")), schema.get("description", "")
    text = outer if inner in outer else inner if outer in inner else f"{outer}\n{inner}"
    text = repairs.deprecated(text) if holder.get("deprecated") is True else text
    return {**schema, "description": text} if text != inner else schema
