"""The registry format as a JSON Schema, for editors. Loading checks more than it can say."""

from types import GenericAlias
from typing import Any

from pydantic import TypeAdapter

from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.credential_entries import CredentialEntry
from agent_reach_lc.registry.crews import CrewSettings, TaskEntry
from agent_reach_lc.registry.endpoints.placements import STYLES
from agent_reach_lc.registry.entries import FORMAT_VERSION, ToolEntry
from agent_reach_lc.registry.import_runs import IMPORT_KINDS
from agent_reach_lc.registry.layouts import FLAT_ENDPOINT_KEYS
from agent_reach_lc.registry.policies import UpstreamPolicy
from agent_reach_lc.registry.tools import SWITCHED_OFF

_TEXT = {"type": "string"}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_SHORT_FORMS = ("endpoint", "fallback", "paginate", "rate_limit", "auth")


def registry_schema() -> dict[str, Any]:
    models = (
        ToolEntry,
        AgentEntry,
        CredentialEntry,
        UpstreamPolicy,
        TaskEntry,
        CrewSettings,
        *IMPORT_KINDS.values(),
    )
    every: Any = GenericAlias(tuple, models)
    built = TypeAdapter(every).json_schema()
    _, agent, credential, upstream, task, crew, *imports = built["prefixItems"]
    definitions = built["$defs"]
    for definition in definitions.values():
        _loosen(definition)
    _add_other_layouts(definitions)
    send = definitions["HttpEndpoint"]["properties"]["send"]
    send["additionalProperties"] = _or(send["additionalProperties"], {"enum": list(STYLES)})
    tool = {"$ref": "#/$defs/ToolEntry"}
    for kind, model in IMPORT_KINDS.items():
        definitions[model.__name__]["required"] = [kind]
        fields = definitions[model.__name__]["properties"]
        fields["defaults"] |= tool
        fields["overrides"]["additionalProperties"] = tool
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Agent-Reach registry",
        "type": "object",
        "properties": {
            "$schema": _TEXT,
            "version": {"const": FORMAT_VERSION},
            "defaults": tool,
            "credentials": {"type": "object", "additionalProperties": credential},
            "upstreams": {"type": "object", "additionalProperties": upstream},
            "imports": {"anyOf": [{"type": "array", "items": {"anyOf": imports}}, *imports]},
            "tools": _listed(tool, "tool_id"),
            "capabilities": _listed(tool, "tool_id"),
            "providers": _listed(tool, "agent_id"),
            "agents": _listed({"anyOf": [agent, tool]}, "agent_id"),
            "tasks": _listed(task, "task_id"),
            "crew": crew,
        },
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
        "$defs": definitions,
    }


def _listed(entry: dict[str, Any], id_key: str) -> dict[str, Any]:
    return {
        "type": ["array", "object"],
        "items": {**entry, "required": [id_key]},
        "additionalProperties": entry,
    }


def _loosen(definition: dict[str, Any]) -> None:
    """A key may come from `defaults`, and a number or a flag from a variable."""
    definition.pop("required", None)
    definition["patternProperties"] = {"^x-": {}} if "properties" in definition else {}
    for name, field in definition.get("properties", {}).items():
        field.pop("title", None)
        if field.get("type") in ("integer", "number", "boolean"):
            definition["properties"][name] = _or(field, _VARIABLE)
        elif field.get("type") == "array":
            definition["properties"][name] = _or(field, field["items"])
        elif lists := [option for option in field.get("anyOf", ()) if option.get("type") == "array"]:
            field["anyOf"].append(lists[0]["items"])


def _add_other_layouts(definitions: dict[str, Any]) -> None:
    fields = definitions["ToolEntry"]["properties"]
    endpoints = {**definitions["PythonEndpoint"]["properties"], **definitions["HttpEndpoint"]["properties"]}
    fields["endpoint"] = {"anyOf": fields["endpoint"]["oneOf"]}
    for key in _SHORT_FORMS:
        fields[key] = _or(fields[key], _TEXT)
    for key in SWITCHED_OFF:
        fields[key] = _or(fields[key], {"const": False})
    fields["rate_limit"] = _or(fields["rate_limit"], {"type": "array", "items": _TEXT})
    fields["return_schema"] = _or(fields["return_schema"], {"type": "object", "required": ["type"]})
    fields.update({key: endpoints.get(key, _TEXT) for key in FLAT_ENDPOINT_KEYS})
    agent = definitions["AgentEntry"]["properties"]
    flag = {"type": "boolean"}
    agent.update(
        description=_TEXT,
        timeout=_TEXT,
        timeout_seconds=agent["timeout_ms"],
        max_iter=agent["max_iterations"],
        verbose=flag,
        allow_delegation=flag,
    )
    retries = definitions["RetryPolicy"]["properties"]
    retries["backoff"] = _TEXT
    fields.update(
        agent_id=_TEXT,
        input_schema=fields["parameters"],
        timeout=_TEXT,
        timeout_seconds=fields["timeout_ms"],
        max_retries=retries["max_retries"],
        max_tokens=definitions["ReturnSchema"]["properties"]["max_tokens"],
    )


def _or(field: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    told: dict[str, Any] = {key: field[key] for key in ("description", "default") if key in field}
    rest = {key: value for key, value in field.items() if key not in told}
    return {**told, "anyOf": [*(rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]), other]}
