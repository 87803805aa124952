"""The one way from sync code into the async core: a loop on a daemon thread."""

import asyncio
import concurrent.futures
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from agent_reach_lc.concurrency import forks

P = ParamSpec("P")
T = TypeVar("T")

_THREAD_NAME = "reach-bridge"


class _LoopThread:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self._run, name=_THREAD_NAME, daemon=True)
        self.thread.start()

    def _run(self) -> None:
        self.loop.run_forever()
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()


_bridge: _LoopThread | None = None
_starting = threading.Lock()


def _current() -> _LoopThread:
    global _bridge
    if _bridge is None:
        with _starting:
            _bridge = _bridge or _LoopThread()
    return _bridge


def _forget_after_fork() -> None:
    global _bridge, _starting
    forks.inherited.append(_bridge)
    _bridge, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine with the caller's context variables, and wait for it."""
    bridge = _current()
    if threading.current_thread() is not bridge.thread:
        return _wait_for(coroutine, bridge.loop)
    # An async tool made a sync call: the bridge cannot serve the call that blocks it.
    spare = _LoopThread()
    try:
        return _wait_for(coroutine, spare.loop)
    finally:
        spare.loop.call_soon_threadsafe(spare.loop.stop)


def serves_sync_caller() -> bool:
    """Whether this code runs on the bridge, and so on behalf of a caller that is not async."""
    return threading.current_thread().name == _THREAD_NAME


def sync_twin(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The blocking form of an async method whose name starts with an extra `a`."""

    @functools.wraps(method)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(method(*args, **kwargs))

    twin.__name__ = method.__name__[1:]
    return twin


def _wait_for(coroutine: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    # A bare lock wakes the caller sooner than a concurrent future does.
    finished = threading.Lock()
    finished.acquire()
    tasks: list[asyncio.Task[None]] = []
    results: list[T] = []
    errors: list[BaseException] = []

    async def run() -> None:
        try:
            results.append(await coroutine)
        except BaseException as error:  # Even SystemExit belongs to the caller; here it would stop the loop.
            errors.append(error)
        finished.release()

    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(run())))
    try:
        finished.acquire()
    except BaseException:
        # Ctrl-C: give the call a moment to record that it was cancelled.
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        finished.acquire(timeout=1)
        raise
    if errors:
        raise errors.pop()
    return results[0]


def start(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Start work that must outlive its caller, and the caller's loop. It inherits no context."""
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, _current().loop)


async def on_bridge(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await, from any loop, work on an object that must stay on one loop."""
    loop = _current().loop
    if asyncio.get_running_loop() is loop:
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))
