"""Carries one attempt over HTTP, through its redirects."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.collector import collector_paused
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.bodies import read_body
from agent_reach_lc.connectors.http_draft import Draft
from agent_reach_lc.connectors.http_request import URL_SAFE, RequestBuilder, UnsendableArgument
from agent_reach_lc.connectors.http_status import StatusReader
from agent_reach_lc.protocol import Attempt, ReachRequest, ReachResponse
from agent_reach_lc.redaction import MASK, redactor_for
from agent_reach_lc.registry.endpoints.http import HttpEndpoint, origin_of
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.wire import WireError, WireReply, WireRequest

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel\s*=\s*"?(?:[^";,<]*\s)?next(?![\w-])', re.IGNORECASE)
# Collections took almost half of the time for a reply of 20 MB.
_read_large_body = collector_paused()(read_body)


class _NotFollowed(Exception):
    """A redirect that is not followed. The message says why."""


class HttpConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, HttpEndpoint)
        self._builder = RequestBuilder(tool)
        self._statuses = StatusReader(tool)
        self._max_bytes = tool.endpoint.max_response_bytes
        self._wire = resources.wire()

    async def preview(self, request: ReachRequest) -> ReachResponse:
        try:
            return ReachResponse(upstream=self._builder.build(request.arguments, None).describe())
        except UnsendableArgument as error:
            return ReachResponse.failure("invalid_arguments", str(error))

    async def send(self, request: ReachRequest) -> ReachResponse:
        attempt = request.attempt
        try:
            draft = self._builder.build(request.arguments, request.upstream_key)
            draft.headers = {**request.trace_headers, **draft.headers}
            if request.page_url:
                draft = _moved(draft, request.page_url, same_origin_only=True)
            upstream = attempt.upstream = draft.describe()
            reply = await self._exchange(draft, attempt)
        except UnsendableArgument as error:
            return ReachResponse.failure("invalid_arguments", str(error))
        except _NotFollowed as error:
            return ReachResponse.failure("redirect", str(error), no_effect=not attempt.accepted)
        except WireError as error:
            if attempt.sent:
                message = f"The connection broke before the reply was complete ({error})."
                return ReachResponse.failure("connection_lost", message, retryable=True, no_effect=False)
            message = f"The service cannot be reached ({error})."
            return ReachResponse.failure("unreachable", message, retryable=error.passing)
        upstream.status, upstream.headers = reply.status, reply.headers
        if "set-cookie" in reply.headers:
            reply.headers["set-cookie"] = MASK
        if "link" in reply.headers and (link := _NEXT_LINK.search(reply.headers["link"])):
            attempt.next_url = link[1]
        return await self._read(reply, attempt)

    async def _exchange(self, draft: Draft, attempt: Attempt) -> WireReply:
        home, outgoing = draft.origin, draft.finish(attempt)
        for _ in range(MAX_REDIRECTS + 1):
            reply = await self._wire.send(outgoing, self._max_bytes, attempt)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return reply
            if draft.is_write and reply.status in (302, 303):
                attempt.accepted = True
            elif draft.is_write:
                attempt.sent = False  # The server has said that the write belongs elsewhere.
            draft = _redirected(draft, reply)
            if draft.origin != home:
                home = ""  # Once away, a redirect back could aim our credential at any path.
            outgoing = draft.finish(attempt) if home else _without_secrets(draft, attempt)
        raise _NotFollowed(f"The service redirected more than {MAX_REDIRECTS} times.")

    async def _read(self, reply: WireReply, attempt: Attempt) -> ReachResponse:
        data: Any = None
        fault: ReachResponse | None = None
        content_type = reply.headers.get("content-type", "")
        try:
            if reply.body is None:
                message = f"The reply is larger than {self._max_bytes:,} bytes. Ask for less."
                fault = ReachResponse.failure("reply_too_large", message, no_effect=False)
            elif len(reply.body) > jsontext.LARGE_TEXT:
                data, attempt.reply_text = await in_thread(_read_large_body, reply.body, content_type)
            else:
                data, attempt.reply_text = read_body(reply.body, content_type)
            if type(data) in (dict, list) and content_type.partition(";")[0] == "application/json":
                attempt.reply_json = data
        except ValueError:
            fault = ReachResponse.failure(
                "bad_reply", "The reply is broken JSON.", retryable=True, no_effect=False
            )
        if error := self._statuses.error_of(reply, data):
            if reply.status < 300:
                attempt.accepted = False
            return ReachResponse("failed", data, error=error)
        return fault or ReachResponse(data=data)


def _redirected(draft: Draft, reply: WireReply) -> Draft:
    location = reply.headers["location"]
    if draft.is_write and reply.status == 301:
        raise _NotFollowed(
            "The service has moved (HTTP 301) and did not take the write. Its URL needs updating."
        )
    if draft.is_write and reply.status == 302:
        # Either the write's receipt or a login page, and following it would make both look like success.
        raise _NotFollowed("The service answered with a redirect (HTTP 302), so its result is not known.")
    moved = _moved(draft, location, same_origin_only=draft.content is not None or draft.is_write)
    if reply.status != 303 or draft.method == "HEAD":
        return moved
    headers = {name: value for name, value in draft.headers.items() if name != "content-type"}
    return replace(moved, method="GET", headers=headers, body=None, content=None, is_write=False, encode=None)


def _moved(draft: Draft, location: str, *, same_origin_only: bool) -> Draft:
    try:
        target = urlsplit(urljoin(draft.origin + draft.path, location))
        origin = origin_of(target.geturl())
    except ValueError:
        raise _NotFollowed("The service pointed to a URL that is not valid.") from None
    is_same = origin == origin_of(draft.origin)
    if not is_same and (same_origin_only or target.scheme not in ("https", urlsplit(draft.origin).scheme)):
        raise _NotFollowed("The service pointed to another origin, which is not followed.")
    # The query keeps the server's own spelling, which a signed URL depends on.
    query = [quote(pair, safe=URL_SAFE + "?[]") for pair in target.query.split("&") if pair]
    path = quote(target.path or "/", safe=URL_SAFE)
    return replace(draft, origin=draft.origin if is_same else origin, path=path, query=query)


def _without_secrets(draft: Draft, attempt: Attempt) -> WireRequest:
    """The request for another origin, which gets no credential and none of the entry's headers."""
    url = draft.describe().url
    if redactor_for(attempt.secrets).finds(url):
        raise _NotFollowed("The service redirected to another origin with a secret in the URL.")
    return WireRequest(draft.method, url, {name: draft.headers[name] for name in ("accept", "user-agent")})
