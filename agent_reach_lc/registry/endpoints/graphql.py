"""A GraphQL query or mutation as an endpoint."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, model_validator

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Mistakes, Name
from agent_reach_lc.registry.endpoints.base import (
    MAX_REPLY_BYTES,
    EndpointBase,
    object_schema,
    placeholder_schema,
    unused_parameters,
)
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.templates import argument_of, placeholders

if TYPE_CHECKING:
    from agent_reach_lc.registry.endpoints.graphql_operation import Operation

BODY = "graphql-body"
"""The argument that carries the request to the HTTP connector. No variable can have this name."""


class GraphqlEndpoint(EndpointBase):
    """One GraphQL operation. Arguments become its variables."""

    path_keys = ("schema_file",)

    type: Literal["graphql"]
    url: Name = Field(repr=False)
    query: Name
    """The operation, with any fragments. A query is a read, and a mutation a write."""
    operation_name: Name | None = None
    """Needed if `query` holds several operations."""
    schema_file: Name | None = None
    """The service's schema, as SDL or introspection JSON. It checks the query and types the parameters."""
    headers: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Header templates."""
    max_response_bytes: PositiveInt = MAX_REPLY_BYTES
    """The largest reply that is read, after decompression."""

    @cached_property
    def http(self) -> HttpEndpoint:
        """The request that carries it."""
        return HttpEndpoint(
            url=self.url,
            method="POST",
            headers=self.headers,
            body_template=f"{{{BODY}}}",
            max_response_bytes=self.max_response_bytes,
        )

    @cached_property
    def operation(self) -> "Operation":
        from agent_reach_lc.registry.endpoints.graphql_operation import Operation

        return Operation(self.query, self.operation_name, self.schema_file)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.http, self.operation
        return self

    @property
    def is_read(self) -> bool:
        return self.operation.is_query

    @property
    def upstream(self) -> str:
        return self.http.upstream

    def derived_parameters(self) -> dict[str, Any]:
        outer = placeholder_schema(required=self.url.partition("?")[0], optional=[self.url, self.headers])
        own = self.operation.parameters()
        required = list(dict.fromkeys([*outer.get("required", ()), *own.get("required", ())]))
        return {**own, **object_schema({**outer["properties"], **own["properties"]}, required)}

    def written_secrets(self) -> set[str]:
        return self.http.written_secrets()

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        yield from self.undeclared_placeholders(declared, "url", "headers")
        templated = [argument_of(path, declared) for path in placeholders([self.url, self.headers])]
        used = [*self.operation.variables, *templated]
        yield from unused_parameters(declared, used, "a variable of the query")
        for name in self.operation.required:
            if name not in declared:
                hint = did_you_mean(name, declared)
                yield ("endpoint", "query"), f"the query needs ${name}, which is not in parameters.{hint}"
