"""Remembers which record answers which write, while a long unit of work is run again.

The ledger shows each write all that earlier attempts have left, so without this a rerun would take quadratic time.
"""

from collections import deque

from agent_reach_lc.store.interfaces import WriteRecord
from agent_reach_lc.store.resends import untraced_since

_WORTH_REMEMBERING = 32
_MOST_REMEMBERED = 100_000


class Backlog:
    """For one tool. What it names is a guess, which the ledger must confirm."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, ...], deque[str | None]] = {}

    def note(self, write: WriteRecord, earlier: list[WriteRecord]) -> None:
        """`earlier` is all that bears on the write, oldest first, as its verdict has left it."""
        if len(earlier) < _WORTH_REMEMBERING or write.key:
            return
        waiting: dict[tuple[str, ...], deque[str | None]] = {}
        for record in earlier:
            for unit, attempt in write.attempts.items():
                if record.attempts.get(unit, attempt) != attempt:
                    ids = waiting.setdefault((write.principal, unit, attempt, record.fingerprint), deque())
                    ids.append(record.id if record.state == "done" else None)
                    break
        if len(self._waiting) > _MOST_REMEMBERED:
            self._waiting.clear()
        self._waiting.update(waiting)

    def take(self, write: WriteRecord) -> str | None:
        # A resend must find the record of its own first delivery.
        if not self._waiting or write.key or untraced_since(write, ()) is not None:
            return None
        for unit, attempt in write.attempts.items():
            if ids := self._waiting.pop(key := (write.principal, unit, attempt, write.fingerprint), None):
                found = ids.popleft()
                if found and ids:
                    self._waiting[key] = ids
                return found
        return None
