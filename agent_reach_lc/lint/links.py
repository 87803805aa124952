"""Tries a read-only tool, and says which link is broken: connection, credential, mapping or parsing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import ToolEntry

Verdict = Literal["ok", "connection", "credential", "mapping", "parsing", "unsure", "skipped"]
BROKEN = ("connection", "credential", "mapping", "parsing")

_LINKS: dict[str, Verdict] = {
    **dict.fromkeys(("credential_error", "unauthorized", "forbidden"), "credential"),
    **dict.fromkeys(("invalid_arguments", "not_found", "rejected", "tool_raised", "unsupported"), "mapping"),
    **dict.fromkeys(("bad_reply", "invalid_result", "reply_too_large"), "parsing"),
    **dict.fromkeys(("no_fields_matched", "not_trimmed", "low_quality", "drift", "page_failed"), "parsing"),
    **dict.fromkeys(("access_denied", "approval_required", "approval_denied", "retired"), "skipped"),
    **dict.fromkeys(("budget_exceeded", "rate_limited", "throttled", "mistyped_field"), "unsure"),
}
# A service may answer a value that it does not know in any of these ways.
_MAY_BE_THE_VALUES = (
    *("invalid_arguments", "not_found", "rejected", "tool_raised"),
    *("invalid_result", "no_fields_matched", "low_quality"),
)
_WAS_DOWN = re.compile(r"fallback: .* was down \((\w+)\)")
_BY_TYPE = {"integer": 1, "number": 1, "boolean": False, "null": None}
_BY_FORMAT = {"uuid": "00000000-0000-4000-8000-000000000000", "email": "test@example.com"}


@dataclass(frozen=True)
class Finding:
    tool_id: str
    verdict: Verdict
    detail: str
    duration_ms: float | None = None


class Sample:
    """The least arguments for a tool. `invented` names those for which the schema suggests no value."""

    def __init__(self, tool: ToolEntry, given: Mapping[str, Any]) -> None:
        self.invented: list[str] = []
        schema: Any = tool.parameters
        self._root = schema
        wanted = [name for name in schema.get("required", ()) if name not in given and name not in tool.bind]
        made = {name: self._value(name, schema.get("properties", {}).get(name), 0) for name in wanted}
        self.arguments = {**made, **given}

    def _value(self, name: str, schema: Any, depth: int) -> Any:
        schema = schema if isinstance(schema, dict) and depth < 8 else {}
        for key in ("const", "example", "default"):
            if schema.get(key) is not None:
                return schema[key]
        for key in ("examples", "enum"):
            if isinstance(schema.get(key), list) and schema[key]:
                return schema[key][0]
        if isinstance(target := schema.get("$ref"), str):
            home, _, defined = target.removeprefix("#/").partition("/")
            return self._value(name, self._root.get(home, {}).get(defined), depth + 1)
        for options in filter(None, map(schema.get, ("anyOf", "oneOf", "allOf"))):
            return self._value(name, options[0], depth + 1)
        kind = schema["type"][0] if isinstance(schema.get("type"), list) else schema.get("type")
        if kind == "object":
            inner = schema.get("properties", {})
            return {key: self._value(name, inner.get(key), depth + 1) for key in schema.get("required", ())}
        if kind == "array":
            return [self._value(name, schema.get("items"), depth + 1)]
        self.invented += [] if name in self.invented else [name]
        if kind in _BY_TYPE:
            return schema.get("minimum", _BY_TYPE[kind])
        now = datetime.now(UTC)
        dated = {"date": now.date().isoformat(), "date-time": now.isoformat(timespec="seconds")}
        return {**_BY_FORMAT, **dated}.get(schema.get("format", ""), "1")


def finding_of(response: ReachResponse, sample: Sample) -> Finding:
    code, detail = _trouble_in(response)
    verdict = _LINKS.get(code, "connection") if code else "ok"
    if code == "adapter_failed":
        verdict = "parsing" if response.upstream else "mapping"
    elif code == "access_denied":
        detail += " Give --principal or --agent."
    elif sample.invented and code in _MAY_BE_THE_VALUES:
        reached = "It was reached, but not" if response.upstream else "It did not work"
        verdict = "unsure"
        detail = f"{reached} with a real value for {', '.join(sample.invented)}. Give one. ({detail})"
    return Finding(response.tool_id, verdict, detail, round(response.duration_ms, 1))


def _trouble_in(response: ReachResponse) -> tuple[str, str]:
    for warning in response.warnings:
        if was_down := _WAS_DOWN.match(warning):  # A fallback must not hide that the tool itself is broken.
            return was_down[1], warning.partition(": ")[2]
    if response.error:
        return response.error.code, response.error.message
    for code, _, message in (warning.partition(": ") for warning in response.warnings):
        if code in _LINKS:
            return code, message
    return "", ""
