"""Finds habits from other formats, which would load and then be sent as literal text."""

import re
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.base import Mistakes
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX, VARIABLE_ELSEWHERE
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.templates import placeholders

_NAMES_A_SECRET = re.compile(rf"(\w+ )?({SECRET_PREFIX}[\w.-]+|{VARIABLE_ELSEWHERE.pattern})")
_ROUTE_VARIABLE = re.compile(r"(?<=/)(?::(\w+)|<(?:\w+:)?(\w+)>)(?=/|$)")


def literal_secrets(tool: ToolEntry) -> Mistakes:
    for key in ("headers", "query"):
        templates = getattr(tool.endpoint, key, None)
        for name, value in templates.items() if isinstance(templates, dict) else ():
            if not (isinstance(value, str) and _NAMES_A_SECRET.fullmatch(value)):
                continue
            if SENSITIVE_NAME.search(name) or (key == "headers" and SECRET_PREFIX in value):
                # The value is not quoted: it may be a secret that only looks like the name of one.
                yield (
                    ("endpoint", key, name),
                    f"{name} would be sent as it is written, as no secret is looked up in {key}. Declare a "
                    "credential of type api_key or bearer and name it in auth_ref, or write ${VARIABLE}.",
                )


def unfilled_routes(tool: ToolEntry, declared: Collection[str]) -> Mistakes:
    for written, name in _route_variables(tool):
        if name in declared:
            yield ("endpoint", "url"), f"write {written} in the url as {{{name}}}."


def doubts(registry: Registry) -> Iterator[str]:
    """What is seldom meant, but may be."""
    for tool in registry.tools.values():
        label = f"tool {tool.tool_id!r}:"
        if tool.auth and not registry.credential_names(tool):
            yield f"{label} no credential of type {tool.auth.type} is declared, so its calls will fail."
        reference = tool.auth_ref or ""
        name = reference.removeprefix(SECRET_PREFIX)
        if name != reference and name in registry.credentials:
            yield f"{label} {reference} is a bearer token. For the credential {name!r}, write auth_ref: {name}."
        for written, name in _route_variables(tool):
            yield f"{label} {written} in the url is sent as it is written. For an argument, write {{{name}}}."


def _route_variables(tool: ToolEntry) -> Iterator[tuple[str, str]]:
    """Segments such as `:id` and `<int:id>`, unless the entry puts that argument somewhere itself."""
    endpoint = tool.endpoint
    if isinstance(endpoint, HttpEndpoint):
        for found in _ROUTE_VARIABLE.finditer(urlsplit(endpoint.url).path):
            name = found[1] or found[2]
            if name not in endpoint.send and name not in placeholders(endpoint.templates):
                yield found[0], name
