"""Mends the single keywords of a foreign schema, and drops those that cannot be mended."""

import contextlib
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jsonschema_rs

from agent_reach_lc import jsontext
from agent_reach_lc.importers.prose import plain_text
from agent_reach_lc.schemas.alternatives import Schema, json_type
from agent_reach_lc.schemas.brevity import described
from agent_reach_lc.schemas.validation import compile_schema

DROP: Any = object()
_TYPES = {
    **{kind: kind for kind in ("string", "integer", "number", "boolean", "array", "object", "null")},
    "file": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "none": "null",
}
_STORAGE_FORMATS = frozenset({"int32", "int64", "uint32", "uint64", "float", "double", "string"})


def _type(written: Any) -> Any:
    if type(written) is str:
        return _TYPES.get(written.lower(), DROP)
    names = written if isinstance(written, list) else [written]
    kinds = list(dict.fromkeys(_TYPES.get(str(name).lower()) for name in names))
    return DROP if not kinds or None in kinds or written is None else kinds[0] if len(kinds) == 1 else kinds


def _number(written: Any) -> Any:
    return written if type(written) is int or (type(written) is float and math.isfinite(written)) else DROP


def _count(written: Any) -> Any:
    return int(written) if _number(written) is not DROP and 0 <= written < 2**53 else DROP


def _value(written: Any) -> Any:
    try:
        return jsontext.plain(written)
    except ValueError:
        return DROP


def names_in(written: Any) -> list[str]:
    listed = written if isinstance(written, list) else ()
    return list(dict.fromkeys(name_of(name) for name in listed if isinstance(name, str | int)))


def name_of(written: Any) -> str:
    return jsontext.encodable(str(written))


def _dependencies(written: Any) -> Any:
    pairs = written.items() if isinstance(written, dict) else ()
    return {name_of(name): names for name, listed in pairs if (names := names_in(listed))} or DROP


@lru_cache(maxsize=4096)
def is_pattern(pattern: str) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except (jsonschema_rs.ValidationError, ValueError):
        return False
    return True


def _pattern(written: Any) -> Any:
    # `/^a$/i` is a literal of the server's language. As a pattern, no text could match it.
    return (
        written if isinstance(written, str) and not written.startswith("/^") and is_pattern(written) else DROP
    )


def _format(written: Any) -> Any:
    return (
        (plain_text(written) or DROP)
        if isinstance(written, str) and written not in _STORAGE_FORMATS
        else DROP
    )


KEYWORDS: dict[str, Callable[[Any], Any]] = {
    "type": _type,
    "description": lambda written: plain_text(written) or DROP,
    "format": _format,
    "pattern": _pattern,
    "enum": lambda written: _value(written) if written and isinstance(written, list) else DROP,
    "const": _value,
    "default": lambda written: DROP if written is None else _value(written),
    "required": lambda written: names_in(written) or DROP,
    "dependentRequired": _dependencies,
    "uniqueItems": lambda written: written is True or DROP,
    "multipleOf": lambda written: written if _number(written) is not DROP and written > 0 else DROP,
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _number),
    **{
        f"{end}{what}": _count
        for end in ("min", "max")
        for what in ("Length", "Items", "Properties", "Contains")
    },
}
"""The keywords that hold no schema, each with the function that gives its sound value or `DROP`."""


def mend(schema: Schema, written: dict[str, Any]) -> None:
    """What takes several keywords to judge."""
    for bound in ("minimum", "maximum"):
        if bound in schema and written.get(exclusive := f"exclusive{bound.title()}") is True:
            schema[exclusive] = schema.pop(bound)
    if written.get("type") == "file":
        schema["format"] = "binary"
    elif isinstance(encoding := written.get("contentEncoding"), str) and (name := plain_text(encoding)):
        schema.setdefault("format", name)
    elif isinstance(media_type := written.get("contentMediaType"), str):
        # Since OpenAPI 3.1, this is how a file is declared.
        schema.setdefault("format", "json" if "json" in media_type else "binary")
    if "enum" in schema:
        _mend_enum(schema)
    if written.get("deprecated") is True:
        schema["description"] = deprecated(schema.get("description", ""))


def deprecated(description: str) -> str:
    return description if "deprecated" in description.lower() else f"Deprecated. {description}".strip()


def _mend_enum(schema: Schema) -> None:
    declared, values = schema.get("type"), schema["enum"]
    kinds = [kind for kind in (declared if isinstance(declared, list) else [declared]) if kind != "null"]
    if kinds == ["array"] and not any(isinstance(value, list) for value in values):
        # The values of the items, written on the list.
        if isinstance(items := schema.get("items", {}), dict) and "enum" not in items:
            schema["items"] = items = {**items, "enum": values}
            _mend_enum(items)
        del schema["enum"]
    elif kinds == ["string"]:
        schema["enum"] = [v if isinstance(v, str | None) else jsontext.dumps(v) for v in values]
        # These could only refuse a value that the model is offered.
        for key in ("format", "pattern", "minLength", "maxLength"):
            schema.pop(key, None)
    elif kinds in (["integer"], ["number"], ["boolean"]):
        schema["enum"] = [_parsed(value) for value in values]
        if all(isinstance(value, str) for value in schema["enum"]):
            # Either the type is wrong or the values are labels, and both together admit nothing.
            told = f"Listed as {jsontext.dumps(schema.pop('enum'))}."
            schema["type"] = [*(declared if isinstance(declared, list) else kinds), "string"]
            schema.update(described({}, schema.get("description"), told))


def _parsed(value: Any) -> Any:
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and json_type(parsed := _value(jsontext.loads(value))) != "string":
            return parsed
    return value


def drop_unfit_default(schema: Schema) -> None:
    """A default is only told to the model, which should not be told what would be refused."""
    rules = {key: value for key, value in schema.items() if key != "description"}
    if not _default_fits(jsontext.dumps(rules)):
        del schema["default"]


@lru_cache(maxsize=4096)
def _default_fits(text: str) -> bool:
    schema = jsontext.loads(text)
    try:
        return compile_schema(schema).is_valid(schema["default"])
    except (jsonschema_rs.ValidationError, ValueError):
        return '"$ref"' in text  # It cannot be judged apart from its root.


def with_null(schema: Schema) -> Schema:
    """What OpenAPI 3.0 writes as `nullable: true`."""
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const", "not"}:
        told: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
        rules = {key: value for key, value in schema.items() if key not in told}
        return {
            **told,
            "anyOf": [*(rules["anyOf"] if rules.keys() == {"anyOf"} else [rules]), {"type": "null"}],
        }
    schema = dict(schema)
    if "type" in schema:
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = kinds if "null" in kinds else [*kinds, "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def without_null(schema: Schema) -> Schema:
    """For a parameter, which has no way to be null but to be absent."""
    if isinstance(kinds := schema.get("type"), list) and (
        kinds := [kind for kind in kinds if kind != "null"]
    ):
        schema = {**schema, "type": kinds[0] if len(kinds) == 1 else kinds}
    if None in schema.get("enum", ()) and (
        values := [value for value in schema["enum"] if value is not None]
    ):
        schema = {**schema, "enum": values}
    for key in ("anyOf", "oneOf"):
        if key in schema and (options := [option for option in schema[key] if option != {"type": "null"}]):
            rest = {name: value for name, value in schema.items() if name != key}
            schema = joined(options[0], rest) if len(options) == 1 else {**rest, key: options}
    return schema


def joined(inner: Any, outer: Schema) -> Schema:
    """A schema that meets both, in one mapping where that means the same."""
    if isinstance(inner, dict) and all(
        key in ("description", "default") or inner.get(key) == value for key, value in outer.items()
    ):
        both = {**inner, **outer}
    else:
        both = {**outer, "allOf": [inner, *outer.get("allOf", ())]}
    if "default" in outer:
        drop_unfit_default(both)
    return both
