"""Converts between JSON values and a method's messages.

Replies follow protobuf's JSON mapping, with fields under their own names and zeros kept, except that 64-bit
integers stay integers. They are read by a plan made once for each type, as `MessageToDict` is several times slower.
"""

import base64
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.internal.type_checkers import ToShortestFloat
from google.protobuf.message import EncodeError
from google.protobuf.message_factory import GetMessageClass

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.pool import NotSent
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.endpoints.grpc_methods import Method
from agent_reach_lc.registry.endpoints.grpc_schema import WRAPPED, has_own_form, is_map, is_wrapper
from agent_reach_lc.templates import as_text

Reader = Callable[[Any], Any]
_WRITTEN_AS_TEXT = [f"google.protobuf.{name}" for name in ("Timestamp", "Duration", "FieldMask")]


class Codec:
    def __init__(self, method: Method, in_headers: Collection[str]) -> None:
        """`in_headers` are arguments that metadata uses, and that need be no field."""
        descriptor: Any = method.descriptor
        self.is_stream: bool = descriptor.server_streaming
        self._request, self._reply = map(GetMessageClass, (descriptor.input_type, descriptor.output_type))
        self._pool = descriptor.input_type.file.pool
        self._is_wrapped = has_own_form(descriptor.input_type)
        self._names = {WRAPPED} if self._is_wrapped else method.field_names
        self._in_headers = in_headers
        self._readers: dict[str, Reader] = {}
        self._read = self._of_message(descriptor.output_type)

    def encode(self, arguments: dict[str, Any]) -> bytes:
        """Raises `NotSent`."""
        for name in arguments:
            if name not in self._names and name not in self._in_headers:
                hint = did_you_mean(name, self._names)
                raise NotSent("invalid_arguments", f"`{name[:60]}` is not a field of the request.{hint}")
        fields = {name: value for name, value in arguments.items() if name in self._names}
        try:
            value = fields.get(WRAPPED, {}) if self._is_wrapped else fields
            return json_format.ParseDict(
                value, self._request(), descriptor_pool=self._pool
            ).SerializeToString()
        except (json_format.ParseError, EncodeError, ValueError, TypeError) as error:
            raise NotSent("invalid_arguments", jsontext.shorten(str(error), 300)) from None

    def decode(self, content: bytes) -> Any:
        """Raises `DecodeError` or `ValueError`."""
        return self._read(self._reply.FromString(content))

    def _of_message(self, kind: Any) -> Reader:
        if kind.full_name in self._readers:
            return self._readers[kind.full_name]
        if is_wrapper(kind):
            inner = self._of_value(kind.fields[0]) or _same
            return lambda message: inner(message.value)
        if kind.full_name in _WRITTEN_AS_TEXT:
            return operator.methodcaller("ToJsonString")
        if has_own_form(kind):
            return self._well_known
        plan: dict[Any, tuple[str, Reader | None]] = {}
        zeros: dict[str, Any] = {}
        containers: list[tuple[str, type]] = []

        def read(message: Any) -> dict[str, Any]:
            value = zeros.copy()
            for name, make in containers:
                value[name] = make()
            for field, inner in message.ListFields():
                name, convert = plan.get(field) or (f"[{field.full_name}]", self._of_field(field))
                value[name] = convert(inner) if convert else inner
            return value

        self._readers[kind.full_name] = read  # Before its fields, which may hold it.
        for field in kind.fields:
            plan[field] = _, convert = field.name, self._of_field(field)
            if field.is_repeated:
                containers.append((field.name, dict if is_map(field) else list))
            if not field.has_presence:
                zeros[field.name] = None if field.is_repeated else (convert or _same)(field.default_value)
        return read

    def _of_field(self, field: Any) -> Reader | None:
        if is_map(field):
            convert = self._of_value(field.message_type.fields[1]) or _same
            return lambda pairs: {as_text(key): convert(pairs[key]) for key in sorted(pairs)}
        each = self._of_value(field)
        if not field.is_repeated:
            return each
        return (lambda items: list(map(each, items))) if each else list

    def _of_value(self, field: Any) -> Reader | None:
        """None for a value that is JSON as it is."""
        if field.message_type:
            return self._of_message(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        return _SCALARS.get(field.type)

    def _well_known(self, message: Any) -> Any:
        try:
            return json_format.MessageToDict(
                message,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=self._pool,
            )
        except TypeError:  # An Any whose type the descriptors lack.
            return {"@type": message.type_url, "value": _base64(message.value)}
        except json_format.Error as error:
            raise ValueError(str(error)) from None


def _same(value: Any) -> Any:
    return value


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


_SCALARS: dict[int, Reader] = {
    Field.TYPE_BYTES: _base64,
    Field.TYPE_DOUBLE: lambda number: number if math.isfinite(number) else jsontext.plain(number),
    Field.TYPE_FLOAT: lambda number: (
        ToShortestFloat(number) if math.isfinite(number) else jsontext.plain(number)
    ),
}
