"""A message to a broker as an endpoint."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, field_validator, model_validator

from agent_reach_lc.registry.base import Mistakes, Name
from agent_reach_lc.registry.endpoints.addresses import Address
from agent_reach_lc.registry.endpoints.base import (
    MAX_REPLY_BYTES,
    EndpointBase,
    placeholder_schema,
    secrets_among,
)
from agent_reach_lc.templates import argument_of, placeholders

MAX_NAME_BYTES = 255


class QueueEndpoint(EndpointBase):
    """A message that the broker confirms, and perhaps its reply."""

    path_keys = ("ca_file",)

    type: Literal["queue"]
    url: Name = Field(repr=False)
    """`amqp://user:password@host:port/vhost`, or `amqps://` for TLS."""
    queue: Name | None = None
    """The queue to send to. Or give `exchange`."""
    exchange: Name | None = None
    routing_key: str = ""
    """A template, for `exchange`. An argument stays one word of it."""
    reply: bool = False
    """Whether to wait for a reply, which is then the result."""
    body_template: JsonValue = Field(default=None, repr=False)
    """The message. By default the arguments, as JSON."""
    headers: dict[Annotated[str, Field(min_length=1, max_length=255)], JsonValue] = Field(
        default_factory=dict, repr=False
    )
    """Header templates."""
    ca_file: Name | None = None
    """The certificates to trust, in place of the system's."""
    max_response_bytes: PositiveInt = MAX_REPLY_BYTES
    max_connections: PositiveInt = 32
    """Shared by the tools that have the same URL and the same number here. A call holds one until it ends."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        address = Address.parse(url)
        if address.scheme not in ("amqp", "amqps", "pyamqp") or not address.host:
            raise ValueError(
                "It must start with amqp:// or amqps:// and a host. Only AMQP confirms a message."
            )
        if address.query:
            raise ValueError("It takes no options after a ?.")
        return url

    @model_validator(mode="after")
    def _check_destination(self) -> Self:
        if (self.queue is None) == (self.exchange is None) or (self.queue and self.routing_key):
            raise ValueError("Give either queue, or exchange with its routing_key.")
        if any(placeholders([self.queue, self.exchange])):
            raise ValueError("An argument cannot choose the queue or the exchange. Use routing_key.")
        if len((self.queue or self.exchange or "").encode()) > MAX_NAME_BYTES:
            raise ValueError(f"The name of a queue or an exchange has at most {MAX_NAME_BYTES} bytes.")
        if self.ca_file and self.address.scheme != "amqps":
            raise ValueError("ca_file needs an amqps:// URL.")
        return self

    @cached_property
    def address(self) -> Address:
        return Address.parse(self.url)

    @property
    def upstream(self) -> str:
        return self.address.public

    def templated(self, declared: Mapping[str, Any]) -> set[str]:
        templates = [self.routing_key, self.headers, self.body_template]
        return {argument_of(path, declared) for path in placeholders(templates)}

    def derived_parameters(self) -> dict[str, Any]:
        if self.body_template is None:
            raise ValueError("Say what the message holds, in parameters or in body_template.")
        return placeholder_schema(required=[self.routing_key, self.body_template], optional=self.headers)

    def written_secrets(self) -> set[str]:
        return self.address.secrets | secrets_among(self.headers.items())

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        yield from self.undeclared_placeholders(declared, "routing_key", "headers", "body_template")
        body = self.body_template
        for name in sorted(declared.keys() - self.templated(declared)) if body is not None else ():
            if not isinstance(body, dict) or name in body:
                yield ("endpoint", "body_template"), f"body_template leaves no place for {name!r}."
