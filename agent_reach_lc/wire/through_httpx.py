"""A wire over the user's own httpx client or transport, for proxies, mTLS and mocks."""

import logging
from contextvars import ContextVar
from typing import Any

import httpx

from agent_reach_lc.concurrency.bridge import on_bridge
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.wire import HttpClient, WireError, WireReply, WireRequest

_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_attempt: ContextVar[Attempt | None] = ContextVar("reach_httpx_attempt", default=None)


def _hide_secrets(record: logging.LogRecord) -> bool:
    """httpx logs each URL, and httpcore each reply's headers."""
    if attempt := _attempt.get():
        record.msg, record.args = redactor_for(attempt.secrets).text(record.getMessage()), ()
    return True


for _name in ("httpx", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(_hide_secrets)


class HttpxWire:
    """Runs on the bridge's loop alone, because an httpx pool cannot move between loops."""

    def __init__(self, client: HttpClient) -> None:
        if isinstance(client, httpx.AsyncBaseTransport):
            client = httpx.AsyncClient(transport=client)
        if not isinstance(client, httpx.AsyncClient):
            raise TypeError("http_client must be an httpx.AsyncClient or an async httpx transport.")
        self._client = client
        # The pool is shared by all users, so it must not learn one user's cookies.
        client.cookies.jar.set_cookie = lambda cookie: None  # type: ignore[method-assign]

    async def send(self, request: WireRequest, max_bytes: int, attempt: Attempt) -> WireReply:
        return await on_bridge(self._send(request, max_bytes, attempt))

    async def _send(self, request: WireRequest, max_bytes: int, attempt: Attempt) -> WireReply:
        # A transport need not say how far it got, so a request counts as sent unless it shows otherwise.
        sent_before, attempt.sent = attempt.sent, True

        async def trace(event: str, info: Any) -> None:
            if event.endswith("connect_tcp.started"):
                attempt.sent = sent_before
            elif event.endswith("send_request_headers.started"):
                attempt.sent = True

        token = _attempt.set(attempt)
        try:
            async with self._client.stream(
                request.method,
                request.url,
                headers={name.encode(): value.encode() for name, value in request.headers.items()},
                content=request.body,
                follow_redirects=False,
                timeout=None,
                extensions={"trace": trace},
            ) as response:
                attempt.accepted |= response.is_success
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > max_bytes:
                        return WireReply(response.status_code, dict(response.headers), None)
                    if request.watch:
                        request.watch(dict(response.headers), chunk)
                return WireReply(response.status_code, dict(response.headers), bytes(body))
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            if isinstance(error, (*_NEVER_LEFT, httpx.InvalidURL)):
                attempt.sent = sent_before
            raise WireError(type(error).__name__) from None
        finally:
            _attempt.reset(token)

    async def aclose(self) -> None:
        """The client is the user's to close."""
