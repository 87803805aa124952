"""What differs between two versions. It names keys and never shows their values, which may be private."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agent_reach_lc import jsontext
from agent_reach_lc.catalog.snapshots import KINDS, Snapshot
from agent_reach_lc.schemas.alternatives import Alternatives, is_open


@dataclass(frozen=True, slots=True)
class Change:
    """One entry that differs. `breaks` says why calls that worked before may now fail."""

    kind: str
    id: str
    change: Literal["added", "removed", "changed"]
    keys: list[str] = field(default_factory=list)
    breaks: list[str] = field(default_factory=list)


def with_deprecations(snapshot: Snapshot, deprecated: Mapping[str, Any]) -> Snapshot:
    marked = {
        tool_id: jsontext.dumps({**jsontext.loads(snapshot["tools"][tool_id]), "deprecated": notice})
        for tool_id, notice in deprecated.items()
        if tool_id in snapshot["tools"]
    }
    return {**snapshot, "tools": {**snapshot["tools"], **marked}}


def changes_between(old: Snapshot, new: Snapshot) -> list[Change]:
    return [change for kind in KINDS for change in _of_kind(kind[:-1], old[kind], new[kind])]


def _of_kind(kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Change]:
    for name in sorted(old.keys() | new.keys()):
        if name not in old:
            yield Change(kind, name, "added")
        elif name not in new:
            yield Change(kind, name, "removed", breaks=["it is gone"] if kind in ("tool", "agent") else [])
        elif old[name] != new[name]:
            before, after = jsontext.loads(old[name]), jsontext.loads(new[name])
            breaks = list(_breaks(before, after)) if kind == "tool" else []
            yield Change(kind, name, "changed", list(_differing(before, after, depth=2)), breaks)


def _differing(old: Mapping[str, Any], new: Mapping[str, Any], *, depth: int) -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if depth > 1 and isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{key}.{inner}" for inner in _differing(before, after, depth=depth - 1))
        elif before != after:
            yield key


def _breaks(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    schemas = [entry.get("parameters", {}) for entry in (old, new)]
    before, after = (Alternatives(schema).object_form(schema) for schema in schemas)
    arguments = after.get("properties", {})
    for name, was in before.get("properties", {}).items():
        now = arguments.get(name)
        if now is None and name not in new.get("aliases", ()) and not is_open(after):
            yield f"the argument {name} is gone"
        elif isinstance(was, dict) and isinstance(now, dict):
            if was.get("type") != now.get("type", was.get("type")):
                yield f"the argument {name} has another type"
            elif "enum" in now and any(value not in now["enum"] for value in was.get("enum", [...])):
                yield f"the argument {name} takes fewer values"
    for name in after.get("required", ()):
        if name not in before.get("required", ()) and name not in new.get("bind", ()):
            yield f"the argument {name} is now required"
    for key in ("requires_approval", "require_principal", "allow"):
        if new.get(key) and new[key] != old.get(key):
            yield f"{key} may now hold calls back"
