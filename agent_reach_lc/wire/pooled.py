"""The default wire: one aiohttp pool for each event loop, which follows the proxy and CA variables."""

import asyncio
import socket
import ssl
import urllib.request
import weakref
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import aiohttp
from yarl import URL

from agent_reach_lc.concurrency import forks
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.wire import WireError, WireReply, WireRequest
from agent_reach_lc.wire.allowlist import Allowlist

_attempt: ContextVar[Attempt] = ContextVar("reach_attempt")
_MAX_HEADER_BYTES = 65_536


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        _attempt.get().sent = True
        return connection

    def __del__(self, _warnings: Any = None) -> None:
        """A program need not close `Reach`, so an open pool is no cause for a warning."""


class _NotAllowed(OSError):
    pass


def _guarded_socket(allowlist: Allowlist, target: Any) -> socket.socket:
    """Runs after the name is resolved, for the very address that the socket then connects to."""
    family, kind, protocol, _, (address, port, *_) = target
    if not allowlist.admits(address, port):
        raise _NotAllowed
    return socket.socket(family, kind, protocol)


class _Pool:
    def __init__(self, allowlist: Allowlist | None) -> None:
        guard = None if allowlist is None else partial(_guarded_socket, allowlist)
        connector = _Connector(limit=0, socket_factory=guard)
        self.session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),  # One user's cookies must not travel with another's call.
            timeout=aiohttp.ClientTimeout(),
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )
        # aiohttp would send a GET, PUT or DELETE again after a dropped connection, write or not.
        self.session._retry_connection = False
        self.lifetime = _lifetime(connector)
        # Detached, a session counts as closed, so it too is collected without a warning.
        weakref.finalize(self, self.session.detach)


async def _lifetime(connector: _Connector) -> AsyncGenerator[None, None]:
    """A loop closes an unfinished async generator when it ends or collects it, and so closes the pool."""
    try:
        yield
    finally:
        await connector.close()


class PooledWire:
    """With an allowlist it uses no proxy, as a proxy would hide the address that is reached."""

    def __init__(self, allowlist: Allowlist | None = None) -> None:
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
        self._allowlist = allowlist
        self._proxies = urllib.request.getproxies() if allowlist is None else {}
        forks.watch(self)

    async def send(self, request: WireRequest, max_bytes: int, attempt: Attempt) -> WireReply:
        pool = self._pools.get(asyncio.get_running_loop()) or await self._open_pool()
        if request.is_write:
            # If the loop has been idle, let it notice connections that the server closed meanwhile.
            # A write sent down a dead one would be `unknown` for no reason.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        token = _attempt.set(attempt)
        try:
            url = URL(request.url, encoded=True)
            async with pool.session.request(
                request.method,
                url,
                headers=request.headers,
                data=request.body,
                # aiohttp would give a missing body a type. Skipping has a cost, which a GET need not pay.
                skip_auto_headers=None if request.body or request.method == "GET" else ("content-type",),
                allow_redirects=False,
                proxy=self._proxy_for(url) if self._proxies else None,
                ssl=self._tls if url.scheme == "https" else True,
            ) as response:
                attempt.accepted |= 200 <= response.status < 300
                headers: dict[str, str] = {}
                for name, value in response.headers.items():
                    name = name.lower()
                    headers[name] = f"{headers[name]}, {value}" if name in headers else value
                body = await _read(response.content, max_bytes, request, headers)
                return WireReply(response.status, headers, body)
        except aiohttp.ClientSSLError as error:
            raise WireError(
                f"TLS failed ({getattr(error.os_error, 'reason', 'no reason')})", passing=False
            ) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            cause = getattr(error, "os_error", error)
            if isinstance(cause, _NotAllowed):
                raise WireError("its address is not on the allowlist", passing=False) from None
            raise WireError(type(cause).__name__) from None
        except ValueError:
            raise WireError("the URL or a header is not valid", passing=False) from None
        finally:
            _attempt.reset(token)

    async def _open_pool(self) -> _Pool:
        for loop in [loop for loop in list(self._pools) if loop.is_closed()]:
            self._pools.pop(loop, None)
        pool = self._pools[asyncio.get_running_loop()] = _Pool(self._allowlist)
        await anext(pool.lifetime)
        return pool

    def _proxy_for(self, url: URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass_environment(f"{url.host}:{url.port}", self._proxies):  # type: ignore[attr-defined]
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        import httpx

        return httpx.create_ssl_context()

    async def aclose(self) -> None:
        pools, self._pools = self._pools, {}
        for loop, pool in pools.items():
            if loop is asyncio.get_running_loop():
                await pool.lifetime.aclose()
            elif not loop.is_closed():
                loop.call_soon_threadsafe(lambda p: asyncio.ensure_future(p.lifetime.aclose()), pool)

    def after_fork(self) -> None:
        forks.inherited.append(self._pools)
        self._pools = {}


async def _read(
    content: aiohttp.StreamReader, max_bytes: int, request: WireRequest, headers: dict[str, str]
) -> bytes | None:
    chunks = []
    while chunk := await content.readany():
        chunks.append(chunk)
        max_bytes -= len(chunk)
        if max_bytes < 0:
            return None
        if request.watch:
            request.watch(headers, chunk)
    return b"".join(chunks)
