"""A gRPC method as an endpoint."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, field_validator, model_validator

from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.registry.base import Mistakes, Name
from agent_reach_lc.registry.endpoints.addresses import Address
from agent_reach_lc.registry.endpoints.base import (
    MAX_REPLY_BYTES,
    EndpointBase,
    secrets_among,
    unused_parameters,
)
from agent_reach_lc.templates import argument_of, placeholders

if TYPE_CHECKING:
    from agent_reach_lc.registry.endpoints.grpc_methods import Method

METADATA_NAME = re.compile(r"(?!grpc-)[0-9a-z_.-]+(?<!-bin)")
_METHOD = re.compile(r"/?([A-Za-z_][\w.]*)[/.]([A-Za-z_]\w*)")


class GrpcEndpoint(EndpointBase):
    """A unary or server-streaming method. Arguments are the fields of its request."""

    path_keys = ("descriptor_set", "ca_file", "cert_file", "key_file")

    type: Literal["grpc"]
    url: Name
    """`grpcs://host:port`, or `grpc://host:port` without TLS."""
    method: Name
    """`package.Service/Method`"""
    descriptor_set: Name | None = None
    """The file from `protoc --include_imports --descriptor_set_out`. Without it, the server is asked."""
    headers: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Metadata templates."""
    ca_file: Name | None = None
    """The certificates to trust, in place of gRPC's own."""
    cert_file: Name | None = None
    """The client's certificate, for mutual TLS."""
    key_file: Name | None = None
    max_messages: PositiveInt = 1000
    """The most messages that are kept of a stream. The result says when there are more."""
    max_response_bytes: PositiveInt = Field(default=MAX_REPLY_BYTES, lt=2**31)
    """The largest reply, or all the messages of a stream together."""
    max_connections: PositiveInt = 32
    """Shared by the tools that have the same URL and the same number here. A call holds one until it ends."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        address = Address.parse(url) if "://" in url else None
        if not address or address.scheme not in ("grpc", "grpcs") or not address.host:
            raise ValueError("It must be grpcs://host:port, or grpc://host:port for a server without TLS.")
        if address.user or address.password or address.path.strip("/") or address.query:
            raise ValueError("Give only the host and the port. Use method and auth_ref for the rest.")
        return f"{address.scheme}://{address.location}"

    @field_validator("method")
    @classmethod
    def _check_method(cls, method: str) -> str:
        if not (parts := _METHOD.fullmatch(method)):
            raise ValueError("Write it as package.Service/Method.")
        return f"{parts[1]}/{parts[2]}"

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, Any]) -> dict[str, Any]:
        for name in headers:
            if not METADATA_NAME.fullmatch(name.lower()):
                raise ValueError(f"{name!r} is not a legal name for text metadata.")
        return {name.lower(): template for name, template in headers.items()}

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.url.startswith("grpcs:"):
            raise ValueError("Certificates need a grpcs:// URL.")
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("Give cert_file and key_file together.")
        try:
            _ = self.described
        except MissingExtra as error:
            raise ValueError(str(error)) from None
        return self

    @cached_property
    def described(self) -> "Method | None":
        """The method, if a descriptor set gives it."""
        if self.descriptor_set is None:
            return None
        from agent_reach_lc.registry.endpoints.grpc_methods import method_in_file

        return method_in_file(self.descriptor_set, self.method)

    # Never from reflection: whether a call is safe to repeat must not hang on a server being up at load.
    @property
    def is_read(self) -> bool:
        return self.described is not None and self.described.has_no_effects

    @property
    def is_repeatable(self) -> bool:
        return self.described is not None and self.described.is_idempotent

    @property
    def upstream(self) -> str:
        return self.url

    def derived_description(self) -> str | None:
        return self.described.description if self.described else None

    def derived_parameters(self) -> dict[str, Any]:
        from agent_reach_lc.registry.endpoints.grpc_methods import reflect_at_load

        schema = (self.described or reflect_at_load(self)).parameters()
        for name in placeholders(self.headers):
            schema["properties"].setdefault(argument_of(name, {}), {"type": "string"})
        return schema

    def written_secrets(self) -> set[str]:
        return secrets_among(self.headers.items())

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        yield from self.undeclared_placeholders(declared, "headers")
        if method := self.described:
            used = [
                *method.field_names,
                *(argument_of(path, declared) for path in placeholders(self.headers)),
            ]
            yield from unused_parameters(
                declared, used, f"a field of {method.descriptor.input_type.full_name}"
            )
