"""An HTTP endpoint."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, get_args
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveInt,
    field_validator,
    model_validator,
)

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Folded, Mistakes, Name, Several
from agent_reach_lc.registry.endpoints.base import EndpointBase, placeholder_schema, secrets_among
from agent_reach_lc.registry.endpoints.placements import HEADER_NAME as HEADER_NAME
from agent_reach_lc.registry.endpoints.placements import Placement, Slot, check_name
from agent_reach_lc.templates import argument_of, placeholders

_Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
_Method: TypeAlias = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"]
Method: TypeAlias = Annotated[_Method, _Upper]
METHODS = get_args(_Method)


def origin_of(url: str) -> str:
    """Scheme, host and port, with the default port left out. Raises `ValueError` for a broken URL."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def checked_url(url: str) -> str:
    # A placeholder may stand for part of the host or for the port.
    parts = urlsplit(re.sub(r"\{[^{}]*\}", "1", url))
    if re.match(r"(\w+ +)?\$\w", url):
        raise ValueError("Write a variable with braces, as ${NAME}.")
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", parts.netloc):
        raise ValueError("It must be a URL that starts with http:// or https://.")
    if parts.username or parts.password:
        raise ValueError("Keep the user and password out of the URL; use a credential of type basic.")
    try:
        _ = parts.port
    except ValueError:
        raise ValueError("Its port is not a number from 0 to 65535.") from None
    return url


def _checked_base_url(url: str) -> str:
    if "?" in url or "#" in url:
        raise ValueError("A base URL holds no query. Put that under the endpoint's query.")
    return checked_url(url)


BaseUrl: TypeAlias = Annotated[Name, AfterValidator(_checked_base_url)]


class HttpEndpoint(EndpointBase):
    """An HTTP request. `{name}` in the URL, a header, the query or the body is filled from that argument."""

    follows_links = True

    type: Literal["http"] = "http"
    url: Name = Field(repr=False)
    """The URL. An argument in the path stays one segment."""
    base_url: BaseUrl | None = Field(default=None, repr=False)
    """Goes before a `url` that starts with `/`."""
    method: Method = "GET"
    params_from: Annotated[Literal["query", "json", "form", "multipart"], Folded] | None = None
    """Where arguments that no template uses go. By default the query for GET, HEAD and DELETE, else JSON."""
    headers: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Header templates."""
    query: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """Query templates."""
    body_template: JsonValue = Field(default=None, repr=False)
    """The body. A value that is one placeholder keeps its type; the key of an absent argument is dropped."""
    send: dict[str, Placement] = Field(default_factory=dict)
    """The place and style of single arguments, as `page: query` or `tags: {in: query, style: pipeDelimited}`."""
    optional_body: bool = False
    """Send no body, in place of an empty one, when no argument fills it."""
    credential_in: Several[Slot] = Field(default_factory=list)
    """More places for the credential's token, for a service that takes it as an ordinary parameter."""
    max_response_bytes: PositiveInt = 32 * 1024 * 1024
    """The largest reply that is read, after decompression."""

    _check_url = field_validator("url")(checked_url)

    @model_validator(mode="before")
    @classmethod
    def _join_url(cls, keys: Any) -> Any:
        base, url = (keys.get("base_url"), keys.get("url")) if isinstance(keys, dict) else (None, None)
        if isinstance(base, str) and isinstance(url, str) and url.startswith("/"):
            return {**keys, "url": base.strip().rstrip("/") + url}
        return keys

    @field_validator("headers", "query", "body_template", mode="before")
    @classmethod
    def _read_unquoted(cls, template: Any) -> Any:
        """YAML reads `{arguments.name}` without quotes as a mapping, which has no other meaning."""
        if isinstance(template, list):
            return [cls._read_unquoted(item) for item in template]
        if not isinstance(template, dict):
            return template
        if list(template.values()) == [None] and str(key := next(iter(template))).startswith("arguments."):
            return f"{{{key}}}"
        return {key: cls._read_unquoted(inner) for key, inner in template.items()}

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
        if not isinstance(self.body_template, dict | None) or self._placed_in("whole_body"):
            return "query"
        has_body = self.body_template is not None or self.method in ("POST", "PUT", "PATCH")
        return self.params_from or ("json" if has_body else "query")

    @property
    def content_type(self) -> str:
        return next((str(v).lower() for k, v in self.headers.items() if k.lower() == "content-type"), "")

    @property
    def body_kind(self) -> str:
        stated = self.content_type
        if isinstance(self.body_template, str) and stated and "json" not in stated:
            return "text"
        if self.params_from == "multipart":
            return "multipart"
        return "form" if self.params_from == "form" or "x-www-form-urlencoded" in stated else "json"

    def fixed_among(self, declared: Mapping[str, Any]) -> set[str]:
        """The arguments whose place a template in `headers` or `query` takes, without using them."""
        if not self.headers and not self.query:
            return set()
        taken = {
            *(("header", name.lower()) for name in self.headers),
            *(("query", name) for name in self.query),
        }
        loose_go, found = self.loose_arguments_go, set()
        for argument in declared.keys() - {
            argument_of(path, declared) for path in placeholders(self.templates)
        }:
            how = self.send.get(argument)
            location, name = (how.location, how.name or argument) if how else (loose_go, argument)
            if (location, name.lower() if location == "header" else name) in taken:
                found.add(argument)
        return found

    def _placed_in(self, location: str) -> list[str]:
        return [name for name, how in self.send.items() if how.location == location]

    @property
    def query_templates(self) -> dict[str, Any]:
        """The URL's own query, and `query`."""
        in_url = parse_qs(urlsplit(self.url).query, keep_blank_values=True) if "?" in self.url else {}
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
        return secrets_among([*self.headers.items(), *self.query_templates.items()])

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        keys = [key for key in ("url", "headers", "query", "body_template") if getattr(self, key)]
        yield from self.undeclared_placeholders(declared, *keys)
        for key in keys:
            template = getattr(self, key)
            for name in {*placeholders(template, escaped=True), *_unquoted(template)} & declared.keys():
                yield ("endpoint", key), f'write the placeholder for {name} as "{{{name}}}", in quotes.'
        used = {argument_of(path, declared) for path in placeholders(self.templates)}
        loose = declared.keys() - used - self.send.keys()
        yield from _check_overwritten(self, loose)
        for name, how in self.send.items():
            if message := self._misplaced(name, how, declared):
                yield ("endpoint", "send", name), f"send: {message}"
        yield from _check_shared_places(self, loose)

    def _misplaced(self, name: str, how: Placement, declared: Mapping[str, Any]) -> str | None:
        if name not in declared:
            return f"{name!r} is not in parameters.{did_you_mean(name, declared)}"
        if how.location == "path" and name not in placeholders(self.url):
            return f"the url has no {{{name}}}."
        if how.location == "whole_body":
            others = len(self._placed_in("whole_body")) > 1 or self._placed_in("body")
            if (
                others
                or self.body_template is not None
                or any(s.location == "body" for s in self.credential_in)
            ):
                return f"{name!r} is the whole body, so nothing else can be in the body."
        elif how.location == "body" and not isinstance(self.body_template, dict | None):
            return f"body_template is the whole body, so {name!r} cannot be a field of it."
        elif how.location == "body" and how.style == "file" and self.body_kind != "multipart":
            return "a file in a field needs params_from: multipart."
        elif how.location == "body" and how.style and self.body_kind == "json":
            return "a field of a JSON body has no style. Set params_from to form or multipart."
        try:
            check_name(how.location, how.name or name)
        except ValueError as error:
            return str(error)
        return None


def _check_shared_places(endpoint: HttpEndpoint, loose: set[str]) -> Mistakes:
    if not endpoint.send:
        return
    fields = endpoint.body_template if isinstance(endpoint.body_template, dict) else {}
    taken = {
        "query": {*endpoint.query_templates},
        "body": {*fields},
        "header": set(map(str.lower, endpoint.headers)),
    }
    taken["query" if endpoint.loose_arguments_go == "query" else "body"] |= loose
    for argument, how in endpoint.send.items():
        name = (how.name or argument).lower() if how.location == "header" else how.name or argument
        if name in taken.setdefault(how.location, set()):
            yield ("endpoint", "send", argument), f"send: two values would be {name!r} in the {how.location}."
        taken[how.location].add(name)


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
                yield next(iter(inner))
            yield from _unquoted(inner)
