"""Runs an attempt on a blocking connection, from any loop, and stops it when its caller gives up."""

import asyncio
import contextlib
import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, Protocol, TypeVar

from agent_reach_lc.concurrency import forks
from agent_reach_lc.concurrency.slots import Slots
from agent_reach_lc.concurrency.threads import in_thread, submit
from agent_reach_lc.protocol import Attempt, ReachRequest, ReachResponse

MAX_IDLE_S = 120
"""A firewall may drop an idle connection without a word, and a write sent down it would be `unknown`."""


class Link(Protocol):
    """One connection, used by one thread at a time."""

    is_broken: bool

    def interrupt(self) -> None:
        """Called from another thread, to end the work in hand. It must not block."""

    def close(self) -> None: ...


C = TypeVar("C")
L = TypeVar("L", bound=Link)


class NotSent(Exception):
    """Ends an attempt before anything has left."""

    def __init__(self, code: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.response = ReachResponse.failure(code, message, retryable=retryable)


def may_refuse(
    method: Callable[[C, ReachRequest], Awaitable[ReachResponse]],
) -> Callable[[C, ReachRequest], Awaitable[ReachResponse]]:
    """Lets a connector's method raise `NotSent`, here or on the pool's thread."""

    @functools.wraps(method)
    async def answering(connector: C, request: ReachRequest) -> ReachResponse:
        try:
            return await method(connector, request)
        except NotSent as refusal:
            return refusal.response

    return answering


class Stale(NotSent):
    """The connection was dead before it was used, so the work may start again on another."""

    def __init__(self) -> None:
        super().__init__("unreachable", "The server closed the connection.", retryable=True)


class Job:
    """An attempt as its thread sees it."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.is_abandoned = attempt, False
        left_s = attempt.deadline - asyncio.get_running_loop().time()
        # A little early, so that the upstream's own account of a timeout arrives before the pipeline's.
        self._ends = time.monotonic() + left_s - min(left_s / 10, 0.25)
        self._lock = threading.Lock()
        self._link: Link | None = None

    @property
    def left_s(self) -> float:
        """Never zero, which libraries read as no limit."""
        return max(self._ends - time.monotonic(), 0.001)

    @property
    def is_over(self) -> bool:
        return self.is_abandoned or time.monotonic() >= self._ends

    def depart(self) -> None:
        """Mark the attempt as sent, unless the caller has already been told that it was not."""
        with self._lock:
            self._check()
            self.attempt.sent = True

    def hold(self, link: Link) -> None:
        with self._lock:
            self._check()
            self._link = link

    def let_go(self) -> None:
        with self._lock:
            self._link = None

    def abandon(self) -> None:
        with self._lock:
            self.is_abandoned = True
            if self._link is not None:
                self._link.is_broken = True  # Or a late interrupt could hit the next call.
                with contextlib.suppress(Exception):
                    self._link.interrupt()

    def _check(self) -> None:
        if self.is_over:
            raise NotSent("timeout", "The time ran out before anything was sent.", retryable=True)


class Pool(Generic[L]):
    """At most `size` connections. Each is used again only by the login that opened it."""

    def __init__(self, size: int, *, is_lasting: bool = False) -> None:
        """With `is_lasting`, a connection is kept however long it idles, and across a fork."""
        self._size, self._slots = size, Slots(size)
        self._max_idle_s = math.inf if is_lasting else MAX_IDLE_S
        self._idle: list[tuple[Hashable, L, float]] = []
        self._busy: set[L] = set()
        self._lock = threading.Lock()
        self._closings = 0
        weakref.finalize(self, _close_all, self._idle, os.getpid())
        forks.watch(self)
        if not is_lasting:
            _emptied_before_a_fork.add(self)

    async def run(
        self,
        attempt: Attempt,
        login: Hashable,
        connect: Callable[[Job], L],
        work: Callable[[Job, L], ReachResponse],
    ) -> ReachResponse:
        """`connect` and `work` run on a thread, and may raise `NotSent`."""
        await self._slots.acquire()
        job = Job(attempt)
        try:
            future = submit(self._serve, job, login, connect, work)
        except RuntimeError:  # No thread is to be had.
            self._slots.release()
            raise
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            job.abandon()
            raise

    def _serve(
        self, job: Job, login: Hashable, connect: Callable[[Job], L], work: Callable[[Job, L], ReachResponse]
    ) -> ReachResponse:
        try:
            while (kept := self._take(login)) is not None:
                with contextlib.suppress(Stale):
                    return self._use(job, login, kept, work)
            return self._use(job, login, connect(job), work)
        finally:
            self._slots.release()

    def _use(
        self, job: Job, login: Hashable, link: L, work: Callable[[Job, L], ReachResponse]
    ) -> ReachResponse:
        closings = self._closings
        self._busy.add(link)
        try:
            job.hold(link)
            return work(job, link)
        except BaseException as error:
            link.is_broken |= type(error) is not NotSent
            raise
        finally:
            job.let_go()
            with self._lock:
                self._busy.discard(link)
                if is_kept := not link.is_broken and closings == self._closings:
                    self._idle.append((login, link, time.monotonic()))
            if not is_kept:
                _close(link)

    def _take(self, login: Hashable) -> L | None:
        oldest, spent, found = time.monotonic() - self._max_idle_s, [], None
        with self._lock:
            while self._idle and self._idle[0][2] < oldest:
                spent.append(self._idle.pop(0)[1])
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == login:
                    found = self._idle.pop(index)[1]
                    break
            if found is not None:
                self._busy.add(found)
            elif self._idle and len(self._idle) + len(self._busy) >= self._size:
                spent.append(self._idle.pop(0)[1])
        for link in spent:
            _close(link)
        return found

    def close_idle(self) -> None:
        with self._lock:
            idle, self._idle[:] = list(self._idle), []
        _close_all(idle, os.getpid())

    async def aclose(self) -> None:
        self._closings += 1  # A connection that is in use now is closed when its call ends.
        await in_thread(self.close_idle)

    def after_fork(self) -> None:
        forks.inherited.append(self)
        _emptied_before_a_fork.discard(self)


# A child would believe that it held the parent's SQLite locks, and its writes could be lost.
_emptied_before_a_fork: weakref.WeakSet[Pool[Any]] = weakref.WeakSet()


def _before_fork() -> None:
    for pool in list(_emptied_before_a_fork):
        pool.close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


def _close(link: Link) -> None:
    with contextlib.suppress(Exception):
        link.close()


def _close_all(idle: list[tuple[Hashable, L, float]], owner: int) -> None:
    for _, link, _ in list(idle) if os.getpid() == owner else ():
        _close(link)
