"""Builds an HTTP request from an entry and arguments. An argument stays data wherever it lands."""

import html
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

from agent_reach_lc.connectors.http_bodies import FORM, Encoded, encode_fields, encode_whole, field_pairs
from agent_reach_lc.connectors.http_draft import Draft, escape, query_of, stated_or
from agent_reach_lc.connectors.http_styles import UnsendableArgument as UnsendableArgument
from agent_reach_lc.connectors.http_styles import single_value
from agent_reach_lc.registry.checks import declared_arguments
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.endpoints.placements import HEADER_NAME, STYLES, Placement
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.templates import (
    ABSENT,
    Filler,
    argument_of,
    as_text,
    compile_text,
    compile_value,
    lookup,
    placeholders,
)

URL_SAFE = "%/:@!$&'()*+,;=~"
# `&`, `#`, `+`, `;` and `=` are reserved too, but would let a value end itself or change its meaning.
_RESERVED = ":/?@!$'()*,[]"
_COOKIE_SAFE = "!#$%&'()*+/:<=>?@[]^`{|}"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NO_SEGMENTS = frozenset({"", ".", ".."})
_HOST_LABEL = re.compile(r"[A-Za-z0-9-]{1,63}")
BASE_HEADERS = {"user-agent": "agent-reach-lc", "accept": "application/json, */*;q=0.8"}


class RequestBuilder:
    def __init__(self, tool: ToolEntry) -> None:
        assert isinstance(tool.endpoint, HttpEndpoint)
        self._endpoint = endpoint = tool.endpoint
        self._tool = tool
        self._is_write = not tool.is_read
        # For each location, the placements by their names in the request, and the argument behind each.
        self._styles: dict[str, dict[str, Placement]] = {location: {} for location in STYLES}
        self._sources: dict[str, dict[str, str]] = {location: {} for location in STYLES}
        for argument, how in endpoint.send.items():
            self._styles[how.location][how.name or argument] = how
            self._sources[how.location][how.name or argument] = argument
        parts = urlsplit(endpoint.url)
        host = (
            parts.netloc
            if "{" in parts.netloc or parts.netloc.isascii()
            else parts.netloc.encode("idna").decode()
        )
        self._origin = compile_text(f"{parts.scheme}://{host}", _host_label)
        self._segments = [
            _compile_segment(segment, endpoint.send) for segment in (parts.path or "/").split("/")
        ]
        self._query = {key: compile_value(template) for key, template in endpoint.query_templates.items()}
        self._headers = {name.lower(): compile_value(template) for name, template in endpoint.headers.items()}
        self._body = compile_value(endpoint.body_template)
        declared = declared_arguments(tool)
        paths = set(placeholders(endpoint.templates))
        self._placed = paths | {argument_of(path, declared) for path in paths} | endpoint.send.keys()
        self._loose_go = endpoint.loose_arguments_go
        loose = declared.keys() - self._placed
        self._query_names = {
            *self._query,
            *self._sources["query"],
            *(loose if self._loose_go == "query" else ()),
        }
        fixed = endpoint.body_template if isinstance(endpoint.body_template, dict) else {}
        self._body_names = {*fixed, *self._sources["body"], *(loose if self._loose_go != "query" else ())}
        self._body_kind = endpoint.body_kind
        if self._body_kind == "text":
            self._body = compile_text(str(endpoint.body_template), _escaper_for(endpoint.content_type))

    def build(self, arguments: Mapping[str, Any], key: str | None) -> Draft:
        """Raises `UnsendableArgument`."""
        endpoint = self._endpoint
        loose = {name: value for name, value in arguments.items() if name not in self._placed}
        query = {
            name: value for name, fill in self._query.items() if (value := fill(arguments)) is not ABSENT
        }
        if self._loose_go == "query":
            query.update(_apart_from(loose, self._query, self._sources["query"]))
        headers = self._headers_for(arguments)
        body = self._body_for(arguments, loose if self._loose_go != "query" else None)
        whole = next(iter(self._given("whole_body", arguments).items()), None)
        if (
            key
            and (field := self._tool.idempotency.body_field)
            and isinstance(body, dict | None)
            and not whole
        ):
            body = {**(body or {}), field: key}
        elif key:
            headers.setdefault(self._tool.idempotency.header.lower(), key)
        origin, segments = self._origin(arguments), [fill(arguments) for fill in self._segments]
        if origin is ABSENT or ABSENT in segments:
            missing = [path for path in placeholders(endpoint.url.partition("?")[0]) if path not in arguments]
            raise UnsendableArgument(
                f"`{missing[0]}` is missing. If you do not know it, ask the user; do not guess."
            )
        content = None
        if whole or body is not None:
            content, media_type = self._encode_whole(*whole) if whole else self._encode(body)
            headers["content-type"] = stated_or(headers, media_type)
        return Draft(
            endpoint.method,
            origin,
            "/".join(segments),
            self._query_for(query, arguments),
            headers,
            whole[1] if whole else body,
            content,
            self._is_write,
            endpoint.credential_in,
            self._encode,
        )

    def _given(self, location: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments placed in a location, by their names there. Only a body can carry a null."""
        return {
            name: arguments[argument]
            for name, argument in self._sources[location].items()
            if argument in arguments and (arguments[argument] is not None or location.endswith("body"))
        }

    def _query_for(self, fields: dict[str, Any], arguments: Mapping[str, Any]) -> list[str]:
        styles, query = self._styles["query"], []
        for name, value in {**fields, **self._given("query", arguments)}.items():
            is_lenient = name in styles and styles[name].allow_reserved
            escaper = _escape_but_reserved if is_lenient else escape
            query += query_of(field_pairs({name: value}, styles, self._query_names, escaper))
        return query

    def _headers_for(self, arguments: Mapping[str, Any]) -> dict[str, str]:
        headers = dict(BASE_HEADERS)
        for name, fill in self._headers.items():
            if (value := fill(arguments)) is not ABSENT and value is not None:
                headers[name] = _header_value(name, value)
        if not self._endpoint.send:
            return headers
        for name, value in self._given("header", arguments).items():
            text = single_value(name, value, self._styles["header"][name], str)
            headers[name.lower()] = _header_value(name, text)
        styles = self._styles["cookie"]
        cookies = [headers["cookie"]] if "cookie" in headers else []
        taken = {*styles, *(pair.partition("=")[0].strip() for pair in "".join(cookies).split(";"))}
        for name, text in field_pairs(self._given("cookie", arguments), styles, taken, _escape_cookie):
            cookies.append(f"{name if HEADER_NAME.fullmatch(name) else escape(name)}={text}")
        return {**headers, "cookie": "; ".join(cookies)} if cookies else headers

    def _body_for(self, arguments: Mapping[str, Any], loose: dict[str, Any] | None) -> Any:
        template, body = self._endpoint.body_template, self._body(arguments)
        if loose is not None or self._sources["body"]:
            own = _apart_from(loose or {}, template or {}, self._sources["body"])
            body = {**(body if isinstance(body, dict) else {}), **own, **self._given("body", arguments)}
        if body is ABSENT:
            body = None if isinstance(template, str) else type(template)()
        return None if body == {} and self._endpoint.optional_body else body

    def _encode(self, body: Any) -> Encoded:
        if self._body_kind == "text":
            return str(body).encode(), self._endpoint.content_type
        return encode_fields(self._body_kind, body, self._styles["body"], self._body_names)

    def _encode_whole(self, name: str, value: Any) -> Encoded:
        how = self._styles["whole_body"][name]
        if how.style is None and self._body_kind != "json":
            return self._encode(value)
        return encode_whole(name, value, how)


def _compile_segment(template: str, send: Mapping[str, Placement]) -> Filler:
    names = list(placeholders(template))
    if not names:
        fixed = quote(compile_text(template)({}), safe=URL_SAFE)
        return lambda arguments: fixed
    styled = {name: send[name] for name in names if name in send and send[name].location == "path"}
    fill, as_it_is = compile_text(template, escape), compile_text(template)

    def fill_styled(arguments: Mapping[str, Any]) -> Any:
        texts = {}
        for name in names:
            if (value := lookup(arguments, name)) is not ABSENT:
                how = styled.get(name)
                escaper = _escape_segments if how and how.allow_reserved else escape
                texts[name] = (
                    single_value(how.name or name, value, how, escaper) if how else escape(as_text(value))
                )
        return as_it_is(texts)

    def segment(arguments: Mapping[str, Any]) -> Any:
        text = fill_styled(arguments) if styled else fill(arguments)
        if text is ABSENT:
            return text
        if not _NO_SEGMENTS.isdisjoint(text.split("/")):
            what = "no segment of it can" if "/" in text else "it cannot"
            raise UnsendableArgument(f"`{names[0]}` is part of a path, so {what} be empty, '.' or '..'.")
        return quote(text, safe=URL_SAFE)

    return segment


def _escape_segments(text: str) -> str:
    return quote(text, safe="/")


def _escape_but_reserved(text: str) -> str:
    return quote(text, safe=_RESERVED)


def _escape_cookie(text: str) -> str:
    return quote(text, safe=_COOKIE_SAFE)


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
    return quote_plus if FORM in content_type else str


def _apart_from(loose: dict[str, Any], *owners: Any) -> dict[str, Any]:
    for fixed in owners:
        if fixed and (clash := loose.keys() & fixed.keys()):
            raise UnsendableArgument(f"`{min(clash)}` is set by the tool itself. Leave it out.")
    return loose
