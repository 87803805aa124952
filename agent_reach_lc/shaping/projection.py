"""Applies a `return_schema` that is a JSON Schema, and limits on the length of lists."""

import re
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_ANY_OUTERMOST_LIST = "*"
_MAX_LIMIT_PATHS = 10_000


def project(value: Any, schema: Schema) -> Any:
    """Keep what the schema declares. Nothing is validated, and `value` is not changed.

    An object is kept whole when its schema says nothing about properties. Under `anyOf` and `oneOf`, a
    property that any branch declares is kept.
    """
    return _View([schema], schema, {}).apply(value)


def item_limits(schema: Schema) -> dict[str, int]:
    """The schema's `maxItems` by field path, for `limit_items`. A recursive schema is followed once."""
    limits: dict[str, int] = {}
    pending: list[tuple[str, _View, tuple[_View, ...]]] = [("", _View([schema], schema, {}), ())]
    for path, view, ancestors in pending:
        if view in ancestors or len(pending) > _MAX_LIMIT_PATHS:
            continue
        declared = [part["maxItems"] for part in view.parts if isinstance(part.get("maxItems"), int)]
        # A list directly inside a list has no field path of its own.
        if declared and not (ancestors and ancestors[-1].items is view):
            limits[path] = min(declared)
        below = [(_join(path, key), view.field(key)) for key in view.declared_keys]
        below.append((path, view.items))
        pending += [(where, inner, (*ancestors, view)) for where, inner in below if inner]
    return limits


def limit_items(value: Any, limits: dict[str, int]) -> tuple[Any, dict[str, int]]:
    """Cut the lists at the given field paths, and return the original length of each that was cut.

    `""` is the root list, and `"*"` is every outermost list that has no limit of its own. Lengths are keyed
    by the list's own path; where a path leads to many lists, the longest is given.
    """
    lengths: dict[str, int] = {}
    on_the_way = {path[:end] for path in limits for end, char in enumerate(path + ".") if char == "."}

    def visit(inner: Any, path: str, default: int | None) -> Any:
        if default is None and path and path not in on_the_way:
            return inner
        if isinstance(inner, dict):
            return {key: visit(field, _join(path, key), default) for key, field in inner.items()}
        if not isinstance(inner, list):
            return inner
        limit = limits.get(path, default)
        if limit is not None and len(inner) > limit:
            lengths[path] = max(len(inner), lengths.get(path, 0))
            inner = inner[:limit]
        return visit_items(inner, path) if any(other != path for other in named) else inner

    def visit_items(items: list[Any], path: str) -> list[Any]:
        return [
            visit_items(item, path) if isinstance(item, list) else visit(item, path, None) for item in items
        ]

    named = limits.keys() - {_ANY_OUTERMOST_LIST}
    return visit(value, "", limits.get(_ANY_OUTERMOST_LIST)), lengths


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


class _View:
    """All the schemas that apply at one place, with references and combinators resolved once."""

    def __init__(self, schemas: list[Any], root: Schema, known: dict[tuple[int, ...], "_View"]) -> None:
        self._root = root
        self._known = known
        self.parts = _flatten(schemas, root)
        self.declared_keys = {key: None for part in self.parts for key in part.get("properties", ())}
        self._fields: dict[str, _View | None] = {}
        self._selects = any(
            "properties" in part or "patternProperties" in part or "additionalProperties" in part
            for part in self.parts
        )
        self._item_schemas = [
            schema
            for part in self.parts
            for keyword in ("prefixItems", "items")
            if keyword in part
            for schema in (part[keyword] if isinstance(part[keyword], list) else [part[keyword]])
        ]

    @property
    def items(self) -> "_View | None":
        return self._view_of(self._item_schemas)

    def field(self, key: str) -> "_View | None":
        if key not in self._fields:
            self._fields[key] = self._view_of([s for part in self.parts for s in _schemas_for(key, part)])
        return self._fields[key]

    def apply(self, value: Any) -> Any:
        if isinstance(value, list):
            view = self.items or self
            return [view.apply(item) for item in value] if view.parts else value
        if not isinstance(value, dict) or not self._selects:
            return value
        return {key: field.apply(inner) for key, inner in value.items() if (field := self.field(key))}

    def _view_of(self, schemas: list[Any]) -> "_View | None":
        allowed = [schema for schema in schemas if schema is not False]
        if not allowed:
            return None
        identity = tuple(dict.fromkeys(map(id, allowed)))
        if identity not in self._known:
            self._known[identity] = _View(allowed, self._root, self._known)
        return self._known[identity]


def _schemas_for(key: str, part: Schema) -> list[Any]:
    found = [
        schema for pattern, schema in part.get("patternProperties", {}).items() if re.search(pattern, key)
    ]
    if key in part.get("properties", ()):
        found.append(part["properties"][key])
    return found or [part.get("additionalProperties", False)]


def _flatten(schemas: list[Any], root: Schema) -> list[Schema]:
    parts: dict[int, Schema] = {}
    pending = list(schemas)
    for schema in pending:
        if not isinstance(schema, dict) or id(schema) in parts:
            continue
        parts[id(schema)] = schema
        if isinstance(schema.get("$ref"), str):
            pending.append(_resolve(schema["$ref"], root))
        for keyword in ("allOf", "anyOf", "oneOf"):
            pending += schema.get(keyword, ())
    return list(parts.values())


def _resolve(reference: str, root: Schema) -> Any:
    """What a local reference points to. Any other constrains nothing, so the value is kept."""
    if reference != "#" and not reference.startswith("#/"):
        return True
    target: Any = root
    try:
        for token in unquote(reference).split("/")[1:]:
            key = token.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        return True
    return target
