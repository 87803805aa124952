"""Turns a written schema, or its shorthand, into sound JSON Schema."""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from agent_reach_lc import jsontext
from agent_reach_lc.errors import Problem, nearest
from agent_reach_lc.registry.nodes import ListNode, MapNode, Place, from_python, place_of, to_python
from agent_reach_lc.schemas.alternatives import Alternatives
from agent_reach_lc.schemas.validation import compile_schema

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_USE_A_TYPE = f"Use one of {', '.join(_TYPES)}."
_OTHER_TYPE_NAMES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_HOLD_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_HOLD_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLD_MAP = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_KEYWORDS = frozenset(
    (
        *_HOLD_ONE,
        *_HOLD_LIST,
        *_HOLD_MAP,
        *("type", "enum", "const", "default", "description", "title", "example", "examples", "required"),
        *("format", "pattern", "minLength", "maxLength", "minimum", "maximum", "multipleOf", "nullable"),
        *("exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems", "uniqueItems", "additionalItems"),
        *(
            "minProperties",
            "maxProperties",
            "minContains",
            "maxContains",
            "dependentRequired",
            "dependencies",
        ),
        *("unevaluatedProperties", "unevaluatedItems", "readOnly", "writeOnly", "deprecated"),
    )
)


def is_json_schema(node: MapNode) -> bool:
    """Tell a schema from shorthand, whose fields may be called `type` or `properties`."""
    if not node or str(node.get("type")).lower() == "object" or any(key.startswith("$") for key in node):
        return True
    if any(isinstance(node.get(key), ListNode) for key in ("anyOf", "oneOf", "allOf")):
        return True
    fields = node.get("properties")
    return isinstance(fields, MapNode) and not isinstance(fields.get("type"), str)


def read_schema(node: MapNode, label: str, problems: list[Problem]) -> MapNode:
    """The schema of an object. Mistakes are added to `problems`."""
    schema = node if is_json_schema(node) else _from_shorthand(node)
    if check_schema(schema, label, problems) and not Alternatives(plain := to_python(schema)).admits(
        plain, "object"
    ):
        problems.append(schema.place.problem(f"{label}it must describe an object."))
    return schema


def check_schema(schema: MapNode, label: str, problems: list[Problem]) -> bool:
    """Tidy a JSON Schema in place, and say whether it is sound."""
    found = len(problems)
    for part in subschemas(schema):
        _tidy(part, label, problems)
    if len(problems) == found:
        _check(schema, label, problems)
    return len(problems) == found


def subschemas(schema: Any) -> Iterator[MapNode]:
    """The schema and those inside it, each yielded before its parts are looked at."""
    if not isinstance(schema, MapNode):
        return
    yield schema
    for key, value in schema.items():
        if key in _HOLD_MAP and isinstance(value, MapNode):
            parts = list(value.values())
        else:
            parts = (
                [] if key not in (*_HOLD_ONE, *_HOLD_LIST) else value if isinstance(value, list) else [value]
            )
        for part in parts:
            yield from subschemas(part)


def _from_shorthand(fields: MapNode) -> MapNode:
    """`name: string` is required and `name?: string` is not; a mapping says so with `required: true`."""
    schema, properties, required = MapNode(fields.place), MapNode(fields.place), []
    for key, written in fields.items():
        name, place = key.removesuffix("?"), fields.places[key]
        needed = name == key and not (isinstance(written, str) and written.endswith("?"))
        if isinstance(written, MapNode) and _is_field_schema(written):
            needed = name == key and _take_required_flag(written)
        properties.put(name, _field_from_shorthand(written, place), place)
        required += [name] if needed else []
    schema.put("type", "object")
    schema.put("properties", properties)
    if required:
        schema.put("required", required)
    return schema


def _is_field_schema(written: MapNode) -> bool:
    return not written or any(
        key in written for key in ("type", "enum", "const", "$ref", *_HOLD_LIST, "required")
    )


def _take_required_flag(field: MapNode) -> bool:
    flag = str(field.get("required", "no")).lower()
    if flag in ("true", "yes", "false", "no"):
        field.pop("required", None)
    return flag in ("true", "yes")


def _field_from_shorthand(written: Any, place: Place) -> Any:
    if isinstance(written, MapNode):
        return written if _is_field_schema(written) else _from_shorthand(written)
    field = MapNode(place)
    if isinstance(written, ListNode) and len(written) == 1:
        field.put("type", "array")
        field.put("items", _field_from_shorthand(written[0], place))
    elif written not in ("any", "any?"):
        field.put("type", written.removesuffix("?") if isinstance(written, str) else written or "")
    return field


def _tidy(schema: MapNode, label: str, problems: list[Problem]) -> None:
    def report(key: str, message: str) -> None:
        problems.append(schema.places[key].problem(f"{label}{message}"))

    for key in list(schema):
        if key not in _KEYWORDS:
            if not key.startswith(("x-", "$")) and (meant := nearest(key, _KEYWORDS, cutoff=0.8)):
                report(key, f"unknown key {key!r}. Did you mean {meant!r}?")
        elif schema[key] is None and key not in ("type", "const", "default"):
            del schema[key]
    if isinstance(schema.get("required"), bool):
        report("required", "in a JSON Schema, list the field in its object's `required` instead.")
    if isinstance(fields := schema.get("properties"), MapNode):
        fields.update({name: MapNode(fields.places[name]) for name, part in fields.items() if part is None})
    if "type" not in schema:
        return
    written = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    kinds = ["null" if kind is None else str(kind).lower() for kind in written]
    kinds = [_OTHER_TYPE_NAMES.get(kind, kind) for kind in kinds]
    for kind in kinds:
        if kind not in _TYPES:
            meant = nearest(kind, _TYPES)
            report(
                "type", f"{kind!r} is not a type. " + (f"Did you mean {meant!r}?" if meant else _USE_A_TYPE)
            )
    if kinds == ["string"] and isinstance(schema.get("enum"), list):
        for value in schema["enum"]:
            if value is not None and not isinstance(value, str):
                report("enum", f"{jsontext.dumps(value)} in the enum is not a string. Put it in quotes.")
    if schema.pop("nullable", False) is True and "null" not in kinds:
        kinds.append("null")
        if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
            schema["enum"] = from_python([*schema["enum"], None], schema.places["enum"])
    schema["type"] = kinds[0] if len(kinds) == 1 else kinds


def _check(schema: MapNode, label: str, problems: list[Problem]) -> None:
    plain = to_python(schema)
    try:
        compile_schema(plain)
    except jsonschema_rs.ValidationError as error:
        at = ".".join(map(str, error.instance_path))
        message = f"{label}not a valid JSON Schema{f' at {at}' if at else ''}: {jsontext.shorten(error.message, 200)}."
        problems.append(place_of(schema, error.instance_path).problem(message))
        return
    except ValueError as error:
        problems.append(schema.place.problem(f"{label}it holds a value that is not JSON ({error})."))
        return
    for part in subschemas(schema):
        # A part with a reference cannot be compiled apart from its root.
        if part.get("default") is not None and not any("$ref" in inner for inner in subschemas(part)):
            draft = {key: plain[key] for key in ("$schema",) if key in plain}
            for misfit in compile_schema({**draft, **to_python(part)}).iter_errors(
                to_python(part["default"])
            ):
                problems.append(part.places["default"].problem(f"{label}bad default: {misfit.message}."))
