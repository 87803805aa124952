"""Queues finished spans, and writes them in batches from a thread. No call waits for it, or fails by it."""

import asyncio
import atexit
import contextlib
import contextvars
import logging
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from agent_reach_lc.concurrency import forks
from agent_reach_lc.concurrency.threads import in_thread, submit
from agent_reach_lc.errors import StoreError
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.store.traces import Traces
from agent_reach_lc.tracing import logs
from agent_reach_lc.tracing.content import Scrubber
from agent_reach_lc.tracing.data import Span
from agent_reach_lc.tracing.parts import parts_of, spans_in
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.tracing.spans import OpenSpan
from agent_reach_lc.tracing.stats import tallies_of

logger = logging.getLogger("agent_reach_lc")
Sink: TypeAlias = Callable[[Sequence[Span], int], None]
"""Given each batch of scrubbed spans, and the number dropped since the last."""

MAX_QUEUED = 20_000
MAX_QUEUED_CHARACTERS = 64 << 20
# Larger batches live long enough to set off full garbage collections, which cost more than they save.
_BATCH, _BATCH_CHARACTERS = 512, 2 << 20
_GATHER_S = 0.5
_EXIT_WAIT_S = 2.0
_COMPLAIN_EVERY_S = 60.0
_busy: "weakref.WeakSet[Recorder]" = weakref.WeakSet()


class Recorder:
    """`dropped` counts the spans that were lost: to a full queue, or to a store that was down."""

    def __init__(
        self,
        settings: Tracing | bool = True,
        traces: Traces | None = None,
        *,
        is_shared: bool = False,
        secrets: Callable[[], Awaitable[tuple[str, ...]]] | None = None,
    ) -> None:
        if not isinstance(settings, Tracing | bool):
            raise TypeError("tracing= takes True, False or a Tracing, such as Tracing(content=False).")
        self.is_on = settings is not False
        if not isinstance(settings, Tracing):
            settings = Tracing(replay=settings and os.environ.get("REACH_RECORD") == "1")
        self.settings = settings
        self._traces = traces if settings.store else None
        self._max_bytes = int((settings.max_mb or (512 if is_shared else 16)) * (1 << 20))
        self._is_shared, self._secrets, self.scrubber = is_shared, secrets, Scrubber(settings)
        self._sinks: list[Sink] = []
        self._complain_at, self._logs = 0.0, True
        self.met: set[Recorder] = set()
        """For a replay's recorder: those whose spans it takes, and whose secrets it must therefore know."""
        self.after_fork()
        forks.watch(self)
        if settings.otel:
            from agent_reach_lc.tracing.otel import OtelExport

            self.export_to(OtelExport(settings.otel, with_content=settings.otel_content))
        if settings.prometheus:
            from agent_reach_lc.tracing.prometheus import Metrics

            self.export_to(Metrics(None if settings.prometheus is True else settings.prometheus))

    def after_fork(self) -> None:
        self._queue: list[OpenSpan] = []
        self._weight = self.dropped = self._dropped_in_store = self._dropped_in_sinks = 0
        self._lock, self._writing = threading.RLock(), threading.Lock()
        self._hurry, self._idle = threading.Event(), threading.Event()
        self._has_writer = False

    @property
    def dropped_unwritten(self) -> int:
        """Of `dropped`, those that the store has not been told of."""
        return self.dropped - self._dropped_in_store

    def export_to(self, sink: Sink, *, alone: bool = False) -> None:
        """`alone` keeps the spans out of the log."""
        self._sinks.append(sink)
        self._logs &= not alone

    def put(self, span: OpenSpan) -> None:
        weight = span.weight or _weight_of(span)
        with self._lock:
            if len(self._queue) >= MAX_QUEUED or self._weight > MAX_QUEUED_CHARACTERS:
                self.dropped += 1
                return
            self._queue.append(span)
            self._weight += weight
            needs_writer, self._has_writer = not self._has_writer, True
        if needs_writer:
            self._start_writer()
        if (len(self._queue) >= _BATCH or self._weight > _BATCH_CHARACTERS) and not self._hurry.is_set():
            self._hurry.set()

    def drop(self, count: int) -> None:
        with self._lock:
            self.dropped += count

    async def flush(self) -> None:
        """Wait until every span that has ended is written."""
        if self._has_writer:
            await in_thread(self.drain)

    def _start_writer(self) -> None:
        self._idle.clear()
        if self._is_shared or self._sinks or logs.is_wanted():
            _busy.add(self)
            # Hooks run last first, and this one must run before an exporter's own shuts it down.
            atexit.unregister(_finish_at_exit)
            atexit.register(_finish_at_exit)
        try:
            contextvars.Context().run(submit, self._keep_writing)
        except RuntimeError:  # No thread can be started just now. The next span tries again.
            self._has_writer = False

    def _keep_writing(self) -> None:
        while True:
            self._hurry.wait(_GATHER_S)
            self._hurry.clear()
            self.drain()
            with self._lock:
                if not self._queue:
                    self._has_writer = False
                    self._idle.set()
                    return

    def drain(self) -> None:
        """`flush`, for a thread that runs no loop."""
        with self._writing:
            with self._lock:
                spans, self._queue, self._weight = self._queue, [], 0
            try:
                if spans:
                    asyncio.run(self._write(spans))
            except Exception as error:
                self.drop(len(spans))
                self._complain("Spans were dropped", error)

    async def _write(self, spans: list[OpenSpan]) -> None:
        sinks = [*self._sinks, logs.write] if self._logs and logs.is_wanted() else self._sinks
        if not (sinks or self._traces):
            return
        secrets: tuple[str, ...] = ()
        for recorder in (self, *self.met.copy()) if self.settings.content else ():
            secrets += await recorder._secrets() if recorder._secrets else ()
        parts = parts_of(spans, self.scrubber.scrub(spans, secrets))
        if self._traces:
            dropped, keep_s = self.dropped, self.settings.keep_days * 86_400
            try:
                tallies = tallies_of(spans, dropped - self._dropped_in_store)
                await self._traces.add(parts, tallies, keep_s=keep_s, max_bytes=self._max_bytes)
                self._dropped_in_store = dropped
            except StoreError as error:
                self.drop(len(spans))
                self._complain("Spans were dropped", error)
        if sinks:
            finished = [span for part in parts for span in spans_in(part)]
            told, self._dropped_in_sinks = self._dropped_in_sinks, self.dropped
            for sink in sinks:
                try:
                    sink(finished, self._dropped_in_sinks - told)
                except Exception as error:
                    self._complain("Spans could not be exported", error)

    def _complain(self, what: str, error: Exception) -> None:
        if time.monotonic() >= self._complain_at:
            self._complain_at = time.monotonic() + _COMPLAIN_EVERY_S
            # Any other error's message could quote content that is not scrubbed yet.
            logger.warning("%s: %s", what, error if isinstance(error, StoreError) else type(error).__name__)


def _weight_of(span: OpenSpan) -> int:
    with contextlib.suppress(TypeError, RuntimeError):  # Content need not be JSON, nor keep still.
        return rough_length(span.content, MAX_QUEUED_CHARACTERS >> 6)
    return 0


def _finish_at_exit() -> None:
    # The writers do it, as Python 3.12 starts no thread at exit and a store that is down must not hold it up.
    deadline = time.monotonic() + _EXIT_WAIT_S
    for recorder in list(_busy):
        while recorder._has_writer and time.monotonic() < deadline:
            recorder._hurry.set()
            recorder._idle.wait(0.02)
