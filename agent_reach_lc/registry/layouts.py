"""Translates the other ways to lay out an entry into the model's.

They are a `capabilities` mapping with flat HTTP keys, a provider record (`agent_id` with an `endpoint`), and
short forms of single keys. Nodes move with their places, so that errors point at what the user wrote.
"""

import re
from collections.abc import Iterator
from typing import Any

from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.nodes import ListNode, MapNode, Place
from agent_reach_lc.registry.policies import ReturnSchema, seconds

SECTIONS = (
    "version",
    "defaults",
    "credentials",
    "upstreams",
    "imports",
    "tools",
    "capabilities",
    "providers",
    "agents",
    "tasks",
    "crew",
)
FLAT_ENDPOINT_KEYS = (
    "protocol",
    "method",
    "url",
    "headers",
    "query",
    "body_template",
    "params_from",
    "target",
)
OTHER_TOOL_KEYS = (
    *FLAT_ENDPOINT_KEYS,
    "input_schema",
    "timeout",
    "timeout_seconds",
    "max_retries",
    "max_tokens",
)
SECRET_BY_NAME = "x-secret-by-name"
"""Marks an entry whose `auth_ref` names a secret, if it names no credential."""
_SHORT_FORMS = {"fallback": "tool", "rate_limit": "rate", "paginate": "by"}


def fold_keys(node: MapNode, problems: list[Problem]) -> None:
    """Put a section's keys in lower case, and drop those left empty."""
    for key in list(node):
        folded = key.strip().lower()
        if node[key] is None:
            del node[key]
        elif folded != key:
            move_key(node, key, node, folded, problems)


def sections_of(document: Any, place: Place, problems: list[Problem]) -> MapNode:
    """A document as a mapping of sections. It may also be one entry, or a list of entries."""
    if isinstance(document, MapNode):
        fold_keys(document, problems)
        if "tool_id" not in document and "agent_id" not in document:
            for key in document:
                if key not in SECTIONS and key != "$schema" and not key.startswith("x-"):
                    hint = did_you_mean(key, SECTIONS) or f" Valid keys: {', '.join(SECTIONS)}."
                    problems.append(document.places[key].problem(f"Unknown key {key!r}.{hint}"))
            return document
        single, document = document, ListNode(document.place)
        document.add(single, single.place)
    sections = MapNode(place)
    if isinstance(document, ListNode):
        sections.put("tools", document)
    else:
        problems.append(
            place.problem("A registry is a mapping with keys such as tools, or a list of entries.")
        )
    return sections


def entries_of(sections: MapNode, problems: list[Problem]) -> Iterator[tuple[bool, MapNode]]:
    """Each entry, and whether it is a tool rather than an agent."""
    for section, id_key in (
        ("tools", "tool_id"),
        ("capabilities", "tool_id"),
        ("providers", "agent_id"),
        ("agents", "agent_id"),
    ):
        for entry in listed(sections, section, id_key, problems):
            if "agent_id" in entry and "endpoint" in entry:
                _from_provider_record(entry, problems)
            is_agent = "agent_id" in entry or (section == "agents" and "tool_id" not in entry)
            yield not is_agent, entry


def listed(sections: MapNode, section: str, id_key: str, problems: list[Problem]) -> Iterator[MapNode]:
    group = sections.get(section)
    if isinstance(group, MapNode):
        found = [(key, entry, group.places[key]) for key, entry in group.items()]
    elif isinstance(group, ListNode):
        found = [("", entry, place) for entry, place in zip(group, group.places, strict=True) if entry]
    else:
        if group is not None:
            problems.append(
                sections.places[section].problem(f"{section} must be a list, or a mapping by id.")
            )
        return
    for key, entry, place in found:
        if not isinstance(entry, MapNode):
            problems.append(place.problem(f"An entry of {section} must be a mapping of keys to values."))
            continue
        entry.place = place
        fold_keys(entry, problems)
        if key and str(entry.get(id_key, key)) != key:
            problems.append(entry.places[id_key].problem(f"{id_key} differs from its key {key!r}."))
        elif key:
            entry.put(id_key, key)
        yield entry


def _from_provider_record(entry: MapNode, problems: list[Problem]) -> None:
    move_key(entry, "agent_id", entry, "tool_id", problems)
    if isinstance(entry["endpoint"], str) and "method" not in entry and " " not in entry["endpoint"].strip():
        entry.put("method", "POST")
    if isinstance(entry.get("auth"), str):
        move_key(entry, "auth", entry, "auth_ref", problems)
    entry.put(SECRET_BY_NAME, True)


def translate_tool(entry: MapNode, problems: list[Problem]) -> None:
    """Rewrite a tool, or the defaults for tools, in place."""
    _gather_endpoint(entry, problems)
    move_key(entry, "input_schema", entry, "parameters", problems)
    _gather_json_schema(entry)
    for key, field in _SHORT_FORMS.items():
        group = entry.get(key)
        if isinstance(group, ListNode):
            group[:] = [_wrapped(item, field, place) for item, place in zip(group, group.places, strict=True)]
        elif key in entry:
            entry[key] = _wrapped(group, field, entry.places[key])
    if "max_tokens" in entry and "return_schema" not in entry:
        entry.put("return_schema", MapNode(entry.places["max_tokens"]))
    if isinstance(entry.get("return_schema"), MapNode):
        move_key(entry, "max_tokens", entry["return_schema"], "max_tokens", problems)
    to_milliseconds(entry, "timeout_seconds", "timeout_ms", problems, unit="s")
    to_milliseconds(entry, "timeout", "timeout_ms", problems)
    if "max_retries" in entry and "retry_policy" not in entry:
        entry.put("retry_policy", MapNode(entry.places["max_retries"]))
    if isinstance(policy := entry.get("retry_policy"), MapNode):
        fold_keys(policy, problems)
        move_key(entry, "max_retries", policy, "max_retries", problems)
        to_milliseconds(policy, "backoff", "backoff_ms", problems)


def _gather_endpoint(entry: MapNode, problems: list[Problem]) -> None:
    if isinstance(text := entry.get("endpoint"), str):
        entry["endpoint"] = short = MapNode(entry.places["endpoint"])
        if with_method := re.fullmatch(r"\s*([A-Za-z]+)\s+(\S+://.+)", text):
            short.put("method", with_method[1])
        short.put("url", with_method[2] if with_method else text)
    elif callable(text):
        entry["endpoint"] = _wrapped(text, "target", entry.places["endpoint"])
    elif text is None and any(key in entry for key in FLAT_ENDPOINT_KEYS):
        entry.put("endpoint", MapNode(entry.place))
    if isinstance(endpoint := entry.get("endpoint"), MapNode):
        fold_keys(endpoint, problems)
        for key in FLAT_ENDPOINT_KEYS:
            move_key(entry, key, endpoint, "type" if key == "protocol" else key, problems)
        if "type" not in endpoint:
            endpoint.put("type", "python" if "target" in endpoint else "http")
        endpoint["type"] = str(endpoint["type"]).strip().lower().replace("https", "http")


def _gather_json_schema(entry: MapNode) -> None:
    """A `return_schema` written as a JSON Schema, with or without our keys beside it."""
    section = entry.get("return_schema")
    if isinstance(section, MapNode) and section.keys() & {"type", "properties", "items", "$ref", "$schema"}:
        schema = MapNode(section.place)
        for key in [key for key in section if key.lower() not in ReturnSchema.model_fields]:
            schema.take(section, key)
        section.put("json_schema", schema)


def _wrapped(value: Any, key: str, place: Place) -> Any:
    if isinstance(value, MapNode | ListNode | bool | None):
        return value
    section = MapNode(place)
    section.put(key, value)
    return section


def to_milliseconds(node: MapNode, key: str, new_key: str, problems: list[Problem], unit: str = "") -> None:
    if key in node:
        written = str(node[key])
        try:
            node[key] = seconds(written + unit if written[-1:].isdigit() else written) * 1000
            move_key(node, key, node, new_key, problems)
        except ValueError as error:
            problems.append(node.places[key].problem(f"{key}: {error}"))
            del node[key]


def move_key(source: MapNode, key: str, target: MapNode, new_key: str, problems: list[Problem]) -> None:
    if key not in source:
        return
    if target.get(new_key) is not None:
        problems.append(source.places[key].problem(f"{key!r} and {new_key!r} set the same thing; keep one."))
    target.take(source, key, new_key)


def merge_under(entry: MapNode, defaults: MapNode) -> None:
    """Fill in what an entry leaves unsaid, section by section."""
    folded = {key.lower(): key for key in entry}
    for key, value in defaults.items():
        own = folded.get(key.lower())
        if own is None:
            entry.put(key, _copied(value), defaults.places[key])
        elif isinstance(entry[own], MapNode) and isinstance(value, MapNode):
            merge_under(entry[own], value)
        elif key == "strip_fields":
            # An entry's own list must not bring back a field that the defaults hide.
            entry[own] = [path for paths in (entry[own], value) for path in _as_items(paths)]


def _as_items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _copied(value: Any) -> Any:
    if isinstance(value, MapNode):
        twin = value.clone()
        twin.update({key: _copied(inner) for key, inner in value.items()})
        return twin
    return value
