"""An HTTP endpoint."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import parse_qs, urlsplit

from pydantic import BeforeValidator, Field, JsonValue, PositiveInt, field_validator

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.base import Folded, Mistakes, Name
from agent_reach_lc.registry.endpoints.base import EndpointBase, placeholder_schema
from agent_reach_lc.templates import argument_of, placeholders

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
Method: TypeAlias = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"], _Upper
]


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


class HttpEndpoint(EndpointBase):
    """An HTTP request. `{name}` in the URL, a header, the query or the body is filled from that argument."""

    follows_links = True

    type: Literal["http"] = "http"
    url: Name = Field(repr=False)
    """The URL. An argument in the path stays one segment."""
    method: Method = "GET"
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
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD")

    @property
    def is_repeatable(self) -> bool:
        return self.method in ("PUT", "DELETE")

    @property
    def upstream(self) -> str:
        return self.origin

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

    def derived_parameters(self) -> dict[str, Any]:
        return placeholder_schema(required=self.url.partition("?")[0], optional=self.templates)

    def written_secrets(self) -> set[str]:
        """Fixed values under names such as `Authorization`, which are hidden like any credential."""
        named = [*self.headers.items(), *self.query_templates.items()]
        values = [value for name, value in named if isinstance(value, str) and SENSITIVE_NAME.search(name)]
        words = [value.split()[-1] for value in values if value.strip() and not any(placeholders(value))]
        return {word for word in words if len(word) >= 8}

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        used = set()
        for key in ("url", "headers", "query", "body_template"):
            template = getattr(self, key)
            for path in placeholders(template):
                used.add(name := argument_of(path, declared))
                if name not in declared:
                    yield (
                        ("endpoint", key),
                        f"{{{path}}} in {key} is not in parameters.{did_you_mean(name, declared)}",
                    )
            for name in {*placeholders(template, escaped=True), *_unquoted(template)} & declared.keys():
                yield ("endpoint", key), f'write the placeholder for {name} as "{{{name}}}", in quotes.'
        yield from _check_overwritten(self, declared.keys() - used)


def _check_overwritten(endpoint: HttpEndpoint, loose: set[str]) -> Mistakes:
    key = "query" if endpoint.loose_arguments_go == "query" else "body_template"
    fixed = endpoint.query_templates if key == "query" else endpoint.body_template
    for name in loose & fixed.keys() if isinstance(fixed, dict) else ():
        yield ("endpoint", key), f"{key} fixes {name!r}, so the parameter of that name could never be sent."


def _unquoted(template: Any) -> Iterator[str]:
    """Placeholders that YAML read as mappings: `{name}` without quotes is `{name: null}`."""
    if isinstance(template, dict | list):
        for inner in template.values() if isinstance(template, dict) else template:
            if isinstance(inner, dict) and list(inner.values()) == [None]:
                yield next(iter(inner)).removeprefix("arguments.")
            yield from _unquoted(inner)
