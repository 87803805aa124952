"""Daily counts of each tool's outcomes. They gather in memory, so that counting costs a call no I/O."""

import atexit
import contextlib
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta

from agent_reach_lc.concurrency import bridge, forks
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import OutcomeCount, Store

_FLUSH_EVERY_S = 5.0
_DAY_S = 86_400
_shared: "weakref.WeakSet[Outcomes]" = weakref.WeakSet()


class Outcomes:
    def __init__(self, store: Store) -> None:
        self._history = store.history
        self._flush_at = time.time() + _FLUSH_EVERY_S
        self.listener: Callable[[str, str], None] | None = None
        self.after_fork()
        forks.watch(self)
        if store.is_shared:
            _shared.add(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self.pending: Counter[tuple[int, str, str]] = Counter()

    def count(self, tool_id: str, outcome: str) -> None:
        now = time.time()
        with self._lock:
            self.pending[int(now // _DAY_S), tool_id, outcome] += 1
        if self.listener:
            self.listener(tool_id, outcome)
        if now > self._flush_at:
            self._flush_at = now + _FLUSH_EVERY_S
            bridge.start(self.flush())

    async def flush(self) -> None:
        with self._lock:
            pending, self.pending = self.pending, Counter()
        try:
            if pending:
                await self._history.add_outcomes(
                    [OutcomeCount(_day(day), tool, outcome, n) for (day, tool, outcome), n in pending.items()]
                )
        except StoreError:
            with self._lock:
                self.pending.update(pending)

    async def recent(self, days: int) -> list[OutcomeCount]:
        await self.flush()
        return await self._history.outcomes(_day(int(time.time() // _DAY_S) - days + 1))


def _day(number: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=number)).isoformat()


@atexit.register
def _flush_at_exit() -> None:
    for outcomes in list(_shared):
        if outcomes.pending:
            # Python 3.12 starts no thread at exit, and counts are not worth an error.
            with contextlib.suppress(RuntimeError):
                bridge.run_sync(outcomes.flush())
