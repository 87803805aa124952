"""Runs blocking code off the loop, on daemon threads, so that a hung function cannot hold up exit."""

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]]

_MAX_IDLE = 16
_idle: list[_Inbox] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def submit(function: Callable[..., T], /, *args: Any) -> Future[T]:
    """Start a function at once. Once started it runs to its end, whatever becomes of the future."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = _Inbox()
        threading.Thread(target=_work, args=(inbox,), name="reach-worker", daemon=True).start()
    context = contextvars.copy_context()
    inbox.put((future, lambda: context.run(function, *args)))
    return future


def _work(inbox: _Inbox) -> None:
    while True:
        _run(*inbox.get())
        if len(_idle) >= _MAX_IDLE:
            return
        _idle.append(inbox)


def _run(future: Future[Any], job: Callable[[], Any]) -> None:
    try:
        future.set_result(job())
    except StopIteration as error:  # An asyncio future refuses to carry this one, and would never finish.
        future.set_exception(RuntimeError(f"StopIteration: {error}"))
    except BaseException as error:
        future.set_exception(error)


async def in_thread(function: Callable[..., T], /, *args: Any) -> T:
    return await asyncio.wrap_future(submit(function, *args))


async def call_user(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    result = function(*args) if inspect.iscoroutinefunction(function) else await in_thread(function, *args)
    return await result if inspect.isawaitable(result) else result
