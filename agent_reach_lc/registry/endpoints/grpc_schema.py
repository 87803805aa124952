"""A protobuf message type as a JSON Schema, by protobuf's own JSON mapping."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from agent_reach_lc import jsontext
from agent_reach_lc.registry.endpoints.base import object_schema

WRAPPED = "value"
"""The argument that holds a request whose type is not written as an object, such as `StringValue`."""
_BYTES = {"type": "string", "pattern": "^[A-Za-z0-9+/_-]*={0,2}$", "description": "In base64."}
_NATURAL = {"type": "integer", "minimum": 0}
_SCALARS: dict[int, dict[str, Any]] = {
    Field.CPPTYPE_INT32: {"type": "integer"},
    Field.CPPTYPE_INT64: {"type": "integer"},
    Field.CPPTYPE_UINT32: _NATURAL,
    Field.CPPTYPE_UINT64: _NATURAL,
    Field.CPPTYPE_DOUBLE: {"type": "number"},
    Field.CPPTYPE_FLOAT: {"type": "number"},
    Field.CPPTYPE_BOOL: {"type": "boolean"},
    Field.CPPTYPE_STRING: {"type": "string"},
}
_WELL_KNOWN: dict[str, dict[str, Any]] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Duration": {"type": "string", "description": "In seconds, such as 1.5s."},
    "google.protobuf.FieldMask": {"type": "string", "description": "Paths in camelCase, joined by commas."},
    "google.protobuf.Struct": {"type": "object", "additionalProperties": True},
    "google.protobuf.Any": {"type": "object", "additionalProperties": True, "description": "With an @type."},
    "google.protobuf.ListValue": {"type": "array", "items": {}},
    "google.protobuf.Value": {},
}


def is_wrapper(message: Any) -> bool:
    return bool(message.file.name == "google/protobuf/wrappers.proto")


def has_own_form(message: Any) -> bool:
    """Whether its JSON is something other than an object of its fields."""
    return message.full_name in _WELL_KNOWN or is_wrapper(message)


def is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def message_schema(message: Any, comments: dict[str, str]) -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    waiting: list[Any] = []

    def of_message(kind: Any) -> dict[str, Any]:
        if has_own_form(kind):
            return of_value(kind.fields[0]) if is_wrapper(kind) else _WELL_KNOWN[kind.full_name]
        waiting.append(kind)
        return {"$ref": f"#/$defs/{kind.full_name}"}

    def of_value(field: Any) -> dict[str, Any]:
        if field.message_type:
            return of_message(field.message_type)
        if field.enum_type:
            return {"type": "string", "enum": [value.name for value in field.enum_type.values]}
        return _BYTES if field.type == Field.TYPE_BYTES else _SCALARS[field.cpp_type]

    def of_field(field: Any) -> dict[str, Any]:
        schema: dict[str, Any]
        if is_map(field):
            schema = {"type": "object", "additionalProperties": of_value(field.message_type.fields[1])}
        else:
            schema = {"type": "array", "items": of_value(field)} if field.is_repeated else of_value(field)
        rivals = [each.name for each in field.containing_oneof.fields] if field.containing_oneof else []
        choice = f"Give at most one of {', '.join(rivals)}." if len(rivals) > 1 else None
        told = " ".join(filter(None, [comments.get(field.full_name), schema.get("description"), choice]))
        return {**schema, "description": told} if told else dict(schema)

    def of_fields(kind: Any) -> dict[str, Any]:
        required = [field.name for field in kind.fields if field.is_required]
        return object_schema({field.name: of_field(field) for field in kind.fields}, required)

    if has_own_form(message):
        return object_schema({WRAPPED: dict(of_message(message))}, [WRAPPED])
    root = of_fields(message)
    while waiting:
        if (kind := waiting.pop()).full_name not in definitions:
            definitions[kind.full_name] = {**of_fields(kind), "additionalProperties": False}
    return {**root, "$defs": definitions} if definitions else root


def comments_in(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    """The comments on methods and fields, by full name. They are there with `--include_source_info`."""
    for location in file.source_code_info.location:
        comment = (location.leading_comments or location.trailing_comments).strip().split("\n\n")[0]
        if comment and (names := _names_along(file, location.path)):
            yield ".".join(filter(None, [file.package, *names])), jsontext.shorten(comment, 1000)


def _names_along(node: Any, path: Iterable[int]) -> list[str]:
    """A path alternates a field's number in the descriptor with an index in that field."""
    steps, names = list(path), []
    for number, index in zip(steps[::2], steps[1::2], strict=False):
        key = getattr(node.DESCRIPTOR.fields_by_number.get(number), "name", None)
        if key not in ("service", "method", "message_type", "nested_type", "field"):
            return []
        node = getattr(node, key)[index]
        names.append(node.name)
    return [] if len(steps) % 2 else names
