"""The sessions that are kept with one server. Any loop on any thread can use them."""

import asyncio
import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from dataclasses import replace

from agent_reach_lc.concurrency import bridge, threads
from agent_reach_lc.connectors.mcp import messages
from agent_reach_lc.connectors.mcp.http import HttpChannel
from agent_reach_lc.connectors.mcp.messages import Channel, Errand, Fault
from agent_reach_lc.connectors.mcp.session import Session
from agent_reach_lc.connectors.mcp.stdio import StdioChannel
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.registry.endpoints.mcp import McpServer
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.wire import Wire

MAX_PROCESSES = 16
MAX_HTTP_SESSIONS = 1024
_START_S = 60


class Kept:
    """A session that may still be opening. That goes on though a caller gives up, so a slow start is made once."""

    def __init__(
        self, server: McpServer, connect: Callable[[], Channel], errand: Errand, seconds: float
    ) -> None:
        self.users = 0
        self.channel: Channel | None = None
        self._is_closed = False
        # The handshake is no part of the call, which stays unsent whatever becomes of it.
        attempt = Attempt(float("inf"), errand.attempt.grant, errand.attempt.secrets)
        opening = self._open(server, connect, replace(errand, attempt=attempt, is_write=False), seconds)
        self._opened: Future[Session | Fault] = threads.submit(asyncio.run, opening)

    @property
    def is_usable(self) -> bool:
        if not self._opened.done():
            return True
        outcome = None if self._opened.exception() else self._opened.result()
        return isinstance(outcome, Session) and outcome.channel.is_open

    @property
    def is_idle(self) -> bool:
        return not self.users and not (isinstance(self.channel, StdioChannel) and self.channel.may_be_writing)

    async def session(self) -> Session:
        outcome = self._opened.result() if self._opened.done() else await asyncio.wrap_future(self._opened)
        if isinstance(outcome, Fault):
            raise Fault(outcome.error, outcome.said)
        return outcome

    async def aclose(self) -> None:
        self._is_closed = True
        if self.channel:
            await self.channel.aclose()

    async def _open(
        self, server: McpServer, connect: Callable[[], Channel], errand: Errand, seconds: float
    ) -> Session | Fault:
        try:
            self.channel = connect()
            if self._is_closed:
                raise messages.unreachable("it was closed")
            session = Session(self.channel)
            async with asyncio.timeout(seconds):
                # Some older programs end at any other first message. Over HTTP, no session is the better one.
                await session.agree(errand, handshake_first=server.url is None)
            return session
        except TimeoutError:
            fault = messages.unreachable(f"it did not answer within {seconds:.0f} s")
        except messages.ConnectionLost as error:
            fault = messages.unreachable(error.reason)
        except Fault as error:
            fault = Fault(replace(error.error, no_effect=True), error.said)
        bridge.start(self.aclose())
        return fault


class Sessions:
    def __init__(self, server: McpServer, wire: Callable[[], Wire]) -> None:
        self._server, self._wire = server, wire() if server.url else None
        self._limit = MAX_HTTP_SESSIONS if server.url else MAX_PROCESSES
        self._kept: dict[Hashable, Kept] = {}
        self._lock = threading.Lock()
        self._is_wanted = True
        if server.command:
            weakref.finalize(self, _close_abandoned, self._kept).atexit = False

    @contextlib.contextmanager
    def using(self, owner: Hashable, errand: Errand, seconds: float) -> Iterator[Kept]:
        """This owner's session, opened anew if it has ended. Beyond the limit, the longest idle is closed."""
        with self._lock:
            kept = self._kept.pop(owner, None)
            if kept is None or not kept.is_usable:
                if kept:
                    bridge.start(kept.aclose())
                self._close_idle(leaving=self._limit - 1)
                kept = self._open(errand, seconds)
            self._kept[owner] = kept
            kept.users += 1
        try:
            yield kept
        finally:
            with self._lock:
                kept.users -= 1
                if not self._is_wanted:
                    self._close_idle(leaving=0)

    def registry_changed(self, registry: Registry) -> None:
        """Once no tool names this server, each session ends as soon as its calls have."""
        identity, endpoints = self._server.identity, (tool.endpoint for tool in registry.tools.values())
        is_wanted = any(isinstance(each, McpServer) and each.identity == identity for each in endpoints)
        with self._lock:
            self._is_wanted = is_wanted
            if not is_wanted:
                self._close_idle(leaving=0)

    def _close_idle(self, *, leaving: int) -> None:
        idle = [owner for owner, kept in self._kept.items() if kept.is_idle]
        for owner in idle[: max(len(self._kept) - leaving, 0)]:
            bridge.start(self._kept.pop(owner).aclose())

    def _open(self, errand: Errand, seconds: float) -> Kept:
        server, wire, attempt = self._server, self._wire, errand.attempt
        if wire:
            return Kept(server, lambda: HttpChannel(server, wire), errand, seconds)
        env = dict(server.env)
        if server.credential_env and attempt.grant and attempt.grant.token:
            env[server.credential_env] = attempt.grant.token
        return Kept(
            server, lambda: StdioChannel(server, env, attempt.secrets), errand, max(seconds, _START_S)
        )

    async def aclose(self) -> None:
        with self._lock:
            closing = list(self._kept.values())
            self._kept.clear()
        await asyncio.gather(*(kept.aclose() for kept in closing))


def _close_abandoned(kept: dict[Hashable, Kept]) -> None:
    """A collector may run this on any thread, so it only tells each program that its input has ended."""
    for each in kept.values():
        if isinstance(channel := each.channel, StdioChannel):
            channel.process.close_input()
