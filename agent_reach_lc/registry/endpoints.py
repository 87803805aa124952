"""Where a tool's calls go."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import parse_qs, urlsplit

from pydantic import BeforeValidator, Field, JsonValue, PositiveInt, field_validator

from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.base import Folded, Function, Name, Section
from agent_reach_lc.templates import placeholders

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)


def origin_of(url: str) -> str:
    """Scheme, host and port, with the default port left out. Raises `ValueError` for a broken URL."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def checked_url(url: str) -> str:
    # A placeholder may stand for part of the host or for the port.
    parts = urlsplit(re.sub(r"\{[^{}]*\}", "1", url))
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", parts.netloc):
        raise ValueError("It must be a URL that starts with http:// or https://.")
    if parts.username or parts.password:
        raise ValueError("Keep the user and password out of the URL; use a credential of type basic.")
    try:
        _ = parts.port
    except ValueError:
        raise ValueError("Its port is not a number from 0 to 65535.") from None
    return url


class HttpEndpoint(Section):
    """An HTTP request. `{name}` in the URL, a header, the query or the body is filled from that argument."""

    type: Literal["http"] = "http"
    url: Name = Field(repr=False)
    """The URL. An argument in the path stays one segment."""
    method: Annotated[Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"], _Upper] = "GET"
    params_from: Annotated[Literal["query", "json", "form"], Folded] | None = None
    """Where arguments that no template uses go. By default the query for GET, HEAD and DELETE, else JSON."""
    headers: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Header templates."""
    query: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Query templates."""
    body_template: JsonValue = Field(default=None, repr=False)
    """The body. A value that is one placeholder keeps its type; the key of an absent argument is dropped."""
    max_response_bytes: PositiveInt = 32 * 1024 * 1024
    """The largest reply that is read, after decompression."""

    _check_url = field_validator("url")(checked_url)

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, Any]) -> dict[str, Any]:
        for name in headers:
            if not HEADER_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a legal header name.")
        return headers

    @cached_property
    def origin(self) -> str:
        return origin_of(self.url)

    @property
    def loose_arguments_go(self) -> str:
        """Where the arguments go that no template uses."""
        if not isinstance(self.body_template, dict | None):
            return "query"
        has_body = self.body_template is not None or self.method not in ("GET", "HEAD", "DELETE", "OPTIONS")
        return self.params_from or ("json" if has_body else "query")

    @property
    def query_templates(self) -> dict[str, Any]:
        """The URL's own query, and `query`."""
        in_url = parse_qs(urlsplit(self.url).query, keep_blank_values=True)
        return {
            **{key: values[0] if len(values) == 1 else values for key, values in in_url.items()},
            **self.query,
        }

    @property
    def templates(self) -> list[Any]:
        return [self.url, self.headers, self.query, self.body_template]

    def written_secrets(self) -> set[str]:
        """Fixed values under names such as `Authorization`, which are hidden like any credential."""
        named = [*self.headers.items(), *self.query_templates.items()]
        values = [value for name, value in named if isinstance(value, str) and SENSITIVE_NAME.search(name)]
        words = [value.split()[-1] for value in values if value.strip() and not any(placeholders(value))]
        return {word for word in words if len(word) >= 8}


class PythonEndpoint(Section):
    """A sync or async function."""

    type: Literal["python"]
    target: Function
    """`package.module:name`, a name given in `functions=`, or the function itself."""


Endpoint: TypeAlias = Annotated[HttpEndpoint | PythonEndpoint, Field(discriminator="type")]
