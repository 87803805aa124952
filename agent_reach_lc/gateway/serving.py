"""Runs the gateway's application on uvicorn."""

import socket
from collections.abc import Callable
from pathlib import Path

from agent_reach_lc.errors import MissingExtra

try:
    import uvicorn
    from starlette.types import ASGIApp
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
except ImportError as error:
    raise MissingExtra("gateway") from error

MAX_HEAD_BYTES = 65_536
# Longer than clients' and load balancers' own, or a request could be sent down a connection as it closes.
_KEEP_ALIVE_S = 75
_DRAIN_S = 60


class _CappedHead(HttpToolsProtocol):
    """uvicorn's fast parser would buffer a request's line and headers without limit, before any token is checked."""

    _buffered = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._buffered += len(data)
        super().data_received(data)
        if self._buffered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._buffered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)


class Server(uvicorn.Server):
    """`on_ready` is called once requests are taken. On a signal it stops taking them, and finishes those it has."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        on_ready: Callable[[], None],
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        config = uvicorn.Config(
            app,
            http=_CappedHead,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,  # A callback's path is a credential.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_DRAIN_S,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        super().__init__(config)
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_ready()
