"""An HTTP request that is complete but for its credential."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from agent_reach_lc.connectors.http_bodies import Encoded, field_pairs
from agent_reach_lc.protocol import Attempt, Grant, Outgoing, Upstream
from agent_reach_lc.redaction import MASK, SENSITIVE_NAME
from agent_reach_lc.registry.endpoints.placements import Slot
from agent_reach_lc.wire import WireRequest


@dataclass(slots=True, repr=False)
class Draft:
    """Header names are in lower case; `query` holds encoded pairs."""

    method: str
    origin: str
    path: str
    query: list[str]
    headers: dict[str, str]
    body: Any
    content: bytes | None
    is_write: bool
    token_slots: Sequence[Slot] = ()
    encode: Callable[[Any], Encoded] | None = None
    """Encodes the body anew, for a token that goes into it."""

    def describe(self) -> Upstream:
        headers = {name: MASK if _is_sensitive(name) else value for name, value in self.headers.items()}
        return Upstream(self.method, self._url(self.query), headers, self.body)

    def finish(self, attempt: Attempt) -> WireRequest:
        """Add the attempt's credential."""
        query, headers, content, grant = self.query, self.headers, self.content, attempt.grant
        if grant and grant.token and self.token_slots:
            places = {
                location: {slot.name: grant.token for slot in self.token_slots if slot.location == location}
                for location in ("header", "query", "cookie", "body")
            }
            in_slots = Grant((), None, places["header"], places["query"], places["cookie"])
            query, headers = _with_grant(query, headers, in_slots)
            if places["body"] and self.encode:
                content, media_type = self.encode({**(self.body or {}), **places["body"]})
                headers["content-type"] = stated_or(headers, media_type)
        if grant:
            query, headers = _with_grant(query, headers, grant)
        if grant and grant.sign:
            fields = field_pairs(self.body, {}, (), str) if isinstance(self.body, dict) else ()
            written = "&".join(query)
            params = [*parse_qsl(written, keep_blank_values=True), *fields]
            signed = grant.sign(Outgoing(self.method, self.path, written, params, content or b""))
            attempt.secrets += signed.secrets
            query, headers = _with_grant(query, headers, signed)
        return WireRequest(self.method, self._url(query), headers, content, self.is_write)

    def _url(self, query: list[str]) -> str:
        return f"{self.origin}{self.path}?{'&'.join(query)}" if query else self.origin + self.path


def escape(text: str) -> str:
    return text if text.isalnum() and text.isascii() else quote(text, safe="")


def query_of(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{escape(name)}={text}" for name, text in pairs]


def stated_or(headers: Mapping[str, str], media_type: str) -> str:
    """The entry's own content type stands, unless the body's holds a boundary."""
    return media_type if media_type.startswith("multipart/") else headers.get("content-type", media_type)


@lru_cache(maxsize=1024)
def _is_sensitive(name: str) -> bool:
    return bool(SENSITIVE_NAME.search(name))


def _with_grant(query: list[str], headers: dict[str, str], grant: Grant) -> tuple[list[str], dict[str, str]]:
    headers = {**headers, **{name.lower(): value for name, value in grant.headers.items()}}
    if grant.cookies:
        own = headers.get("cookie", "").split(";")
        others = [
            pair.strip() for pair in own if pair and pair.partition("=")[0].strip() not in grant.cookies
        ]
        headers["cookie"] = "; ".join(
            [*(f"{name}={value}" for name, value in grant.cookies.items()), *others]
        )
    if grant.query:
        others = [pair for pair in query if unquote(pair.partition("=")[0]) not in grant.query]
        query = [*others, *query_of((name, escape(value)) for name, value in grant.query.items())]
    return query, headers
