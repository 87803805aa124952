"""Builds an HTTP request from an entry and arguments. An argument stays data wherever it lands."""

import html
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlencode, urlsplit

from agent_reach_lc import jsontext
from agent_reach_lc.protocol import Attempt, Grant, Outgoing, Upstream
from agent_reach_lc.redaction import MASK, SENSITIVE_NAME
from agent_reach_lc.registry.checks import declared_arguments
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.templates import (
    ABSENT,
    Filler,
    argument_of,
    as_text,
    compile_text,
    compile_value,
    placeholders,
)
from agent_reach_lc.wire import WireRequest

URL_SAFE = "%/:@!$&'()*+,;=~"
_FORM = "application/x-www-form-urlencoded"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_HOST_LABEL = re.compile(r"[A-Za-z0-9-]{1,63}")
_BASE_HEADERS = {"user-agent": "agent-reach-lc", "accept": "application/json, */*;q=0.8"}


class UnsendableArgument(ValueError):
    """An argument fits its schema, but cannot be put where the entry puts it."""


@dataclass(slots=True, repr=False)
class Draft:
    """A request before its credential. Header names are in lower case; `query` holds encoded pairs."""

    method: str
    origin: str
    path: str
    query: list[str]
    headers: dict[str, str]
    body: Any
    content: bytes | None
    is_write: bool

    def describe(self) -> Upstream:
        headers = {name: MASK if _is_sensitive(name) else value for name, value in self.headers.items()}
        return Upstream(self.method, self._url(self.query), headers, self.body)

    def finish(self, attempt: Attempt) -> WireRequest:
        """Add the attempt's credential."""
        query, headers, grant = self.query, self.headers, attempt.grant
        if grant:
            query, headers = _with_grant(query, headers, grant)
        if grant and grant.sign:
            fields = list(_pairs(self.body)) if isinstance(self.body, dict) else []
            written = "&".join(query)
            params = [*parse_qsl(written, keep_blank_values=True), *fields]
            signed = grant.sign(Outgoing(self.method, self.path, written, params, self.content or b""))
            attempt.secrets += signed.secrets
            query, headers = _with_grant(query, headers, signed)
        return WireRequest(self.method, self._url(query), headers, self.content, self.is_write)

    def _url(self, query: list[str]) -> str:
        return f"{self.origin}{self.path}?{'&'.join(query)}" if query else self.origin + self.path


class RequestBuilder:
    def __init__(self, tool: ToolEntry) -> None:
        assert isinstance(tool.endpoint, HttpEndpoint)
        self._endpoint = endpoint = tool.endpoint
        self._tool = tool
        self._is_write = not tool.is_read
        parts = urlsplit(endpoint.url)
        host = (
            parts.netloc
            if "{" in parts.netloc or parts.netloc.isascii()
            else parts.netloc.encode("idna").decode()
        )
        self._origin = compile_text(f"{parts.scheme}://{host}", _host_label)
        self._segments = [_compile_segment(segment) for segment in (parts.path or "/").split("/")]
        self._query = {key: compile_value(template) for key, template in endpoint.query_templates.items()}
        self._headers = {name.lower(): compile_value(template) for name, template in endpoint.headers.items()}
        self._body = compile_value(endpoint.body_template)
        declared = declared_arguments(tool)
        paths = set(placeholders(endpoint.templates))
        self._templated = paths | {argument_of(path, declared) for path in paths}
        self._loose_go = endpoint.loose_arguments_go
        content_type = next((str(v) for k, v in endpoint.headers.items() if k.lower() == "content-type"), "")
        self._is_form = endpoint.params_from == "form" or _FORM in content_type.lower()
        self._is_text = (
            isinstance(endpoint.body_template, str) and bool(content_type) and "json" not in content_type
        )
        if self._is_text:
            self._body = compile_text(str(endpoint.body_template), _escaper_for(content_type.lower()))

    def build(self, arguments: Mapping[str, Any], key: str | None) -> Draft:
        """Raises `UnsendableArgument`."""
        loose = {name: value for name, value in arguments.items() if name not in self._templated}
        query = {
            name: value for name, fill in self._query.items() if (value := fill(arguments)) is not ABSENT
        }
        body = self._body(arguments)
        if self._loose_go == "query":
            query.update(_apart_from(self._query, loose))
        else:
            body = {
                **(body if isinstance(body, dict) else {}),
                **_apart_from(self._endpoint.body_template, loose),
            }
        if body is ABSENT:
            body = (
                type(self._endpoint.body_template)()
                if not isinstance(self._endpoint.body_template, str)
                else None
            )
        headers = dict(_BASE_HEADERS)
        for name, fill in self._headers.items():
            if (value := fill(arguments)) is not ABSENT and value is not None:
                headers[name] = _header_value(name, value)
        if key and (field := self._tool.idempotency.body_field) and isinstance(body, dict | None):
            body = {**(body or {}), field: key}
        elif key:
            headers.setdefault(self._tool.idempotency.header.lower(), key)
        origin, segments = self._origin(arguments), [fill(arguments) for fill in self._segments]
        if origin is ABSENT or ABSENT in segments:
            missing = [
                path for path in placeholders(self._endpoint.url.partition("?")[0]) if path not in arguments
            ]
            raise UnsendableArgument(
                f"`{missing[0]}` is missing. If you do not know it, ask the user; do not guess."
            )
        content = None if body is None else self._encode(body, headers)
        method, path = self._endpoint.method, "/".join(segments)
        return Draft(method, origin, path, _encoded(query), headers, body, content, self._is_write)

    def _encode(self, body: Any, headers: dict[str, str]) -> bytes:
        if self._is_text:
            return str(body).encode()
        as_form = self._is_form and isinstance(body, dict)
        headers.setdefault("content-type", _FORM if as_form else "application/json")
        return (urlencode(list(_pairs(body))) if as_form else jsontext.dumps(body)).encode()


def _compile_segment(template: str) -> Filler:
    names = list(placeholders(template))
    fill = compile_text(template, lambda text: quote(text, safe=""))
    if not names:
        fixed = quote(fill({}), safe=URL_SAFE)
        return lambda arguments: fixed

    def segment(arguments: Mapping[str, Any]) -> Any:
        text = fill(arguments)
        if text in ("", ".", ".."):
            raise UnsendableArgument(f"`{names[0]}` is part of a path, so it cannot be empty, '.' or '..'.")
        return text if text is ABSENT else quote(text, safe=URL_SAFE)

    return segment


def _host_label(text: str) -> str:
    if not _HOST_LABEL.fullmatch(text):
        raise UnsendableArgument(
            "An argument that is part of a host name can hold only letters, digits and '-'."
        )
    return text


def _header_value(name: str, value: Any) -> str:
    text = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    if _CONTROL.search(text):
        raise UnsendableArgument(
            f"The value for the header {name} cannot hold a line break or a control character."
        )
    return text.strip()


def _escaper_for(content_type: str) -> Callable[[str], str]:
    if "xml" in content_type or "html" in content_type:
        return html.escape
    return quote_plus if _FORM in content_type else str


def _apart_from(fixed: Any, loose: dict[str, Any]) -> dict[str, Any]:
    if fixed and (clash := loose.keys() & fixed.keys()):
        raise UnsendableArgument(f"`{min(clash)}` is set by the tool itself. Leave it out.")
    return loose


def _pairs(fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        for item in value if isinstance(value, list) else (value,):
            yield name, as_text(item)


def _encoded(fields: Mapping[str, Any]) -> list[str]:
    return [f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in _pairs(fields)]


@lru_cache(maxsize=1024)
def _is_sensitive(name: str) -> bool:
    return bool(SENSITIVE_NAME.search(name))


def _with_grant(query: list[str], headers: dict[str, str], grant: Grant) -> tuple[list[str], dict[str, str]]:
    headers = {**headers, **{name.lower(): value for name, value in grant.headers.items()}}
    if grant.cookies:
        cookies = [f"{name}={value}" for name, value in grant.cookies.items()]
        headers["cookie"] = "; ".join(filter(None, [*cookies, headers.get("cookie")]))
    if grant.query:
        others = [pair for pair in query if unquote(pair.partition("=")[0]) not in grant.query]
        query = [*others, *_encoded(grant.query)]
    return query, headers
