"""The ledger of writes, on Redis."""

import time
from collections.abc import Callable
from typing import TypeVar

from agent_reach_lc.errors import StoreError
from agent_reach_lc.jsontext import digest
from agent_reach_lc.store.interfaces import LEDGER_FULL, WriteRecord
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.session import Session
from agent_reach_lc.store.redis.shelf import (
    FOREVER,
    Found,
    Put,
    Query,
    Shelf,
    ShelfFull,
    decoded,
    encoded,
    labelled,
)

T = TypeVar("T")

MAX_BYTES = 1 << 30
_UNRESOLVED = "unresolved"
_MOST_REMEMBERED = 1000


class RedisLedger:
    def __init__(self, link: Link) -> None:
        self._link, self._shelf = link, Shelf(link, "ledger", MAX_BYTES, share=0.2)
        self._claimed: Found = {}

    async def claim(
        self, write: WriteRecord, decide: Callable[[list[WriteRecord]], tuple[T, list[WriteRecord]]]
    ) -> T:
        def step(found: Found) -> tuple[tuple[T, list[Put]], list[Put]]:
            verdict, changed = decide(_records(found))
            puts = [_filed(record) for record in changed]
            return (verdict, puts), puts

        def work(session: Session) -> tuple[T, list[Put]]:
            return self._shelf.update(session, _bearing_on(write), step, guess=dict, is_optional=True)

        try:
            verdict, puts = await self._link.run(work)
        except ShelfFull:
            raise StoreError(LEDGER_FULL) from None
        if len(self._claimed) > _MOST_REMEMBERED:
            self._claimed.clear()
        self._claimed.update((put.field, put.value) for put in puts if put.field == write.id)
        return verdict

    async def change(self, write_id: str, change: Callable[[WriteRecord], WriteRecord | None]) -> bool:
        def step(found: Found) -> tuple[bool, list[Put]]:
            changed = [change(record) for record in _records(found)]
            return bool(changed), [_filed(record) if record else Put(write_id) for record in changed]

        claimed = self._claimed.pop(write_id, None)
        guess = (lambda: {write_id: claimed}) if claimed else None
        return await self._link.run(
            lambda session: self._shelf.update(session, Query([write_id]), step, guess=guess)
        )

    async def forget(self, write_id: str) -> None:
        self._claimed.pop(write_id, None)
        await self._shelf.put(Put(write_id))

    async def unresolved(self) -> list[WriteRecord]:
        def work(session: Session) -> list[WriteRecord]:
            return _records(self._shelf.find_many(session, self._shelf.fields(session, _UNRESOLVED)))

        return [record for record in await self._link.run(work) if record.state != "done"]


def _records(found: Found) -> list[WriteRecord]:
    records = [WriteRecord(**decoded(value)) for value in found.values()]
    return sorted(records, key=lambda record: record.started)


def _label(record: WriteRecord, kind: str, text: str) -> str:
    return digest(record.principal, record.tool_id, kind, text)


def _short(text: str) -> str:
    return digest(text)[:16]


def _moment(seconds: float) -> str:
    """Text that sorts as the time does."""
    return f"{min(seconds, 1e11) * 1000:015.0f}"


def _filed(record: WriteRecord) -> Put:
    is_done = record.state == "done"
    alike = _label(record, "fingerprint", record.fingerprint)
    labels = [
        f"{alike}:~{_short(record.shift)}" if record.is_in_flight else f"{alike}:{_moment(record.hold_until)}"
    ]
    labels += [_label(record, "key", record.key)] if record.key else []
    labels += [] if is_done else [_UNRESOLVED]
    # An unknown write is filed under no attempt, so that it bears on every attempt at its units.
    labels += [
        f"{_label(record, 'unit', unit)}:{'' if record.state == 'unknown' else _short(attempt)}"
        for unit, attempt in record.attempts.items()
    ]
    return Put(record.id, encoded(record), record.keep_until if is_done else FOREVER, labels)


def _bearing_on(write: WriteRecord) -> Query:
    alike = _label(write, "fingerprint", write.fingerprint)
    ranges = [labelled(_label(write, "key", write.key))] if write.key else []
    ranges += _around(f"{alike}:~{_short(write.shift)}", f"{alike}:{_moment(time.time())}", f"{alike};")
    for unit, attempt in write.attempts.items():
        label = _label(write, "unit", unit)
        ranges += _around(f"{label}:{_short(attempt)}", f"{label}:", f"{label};")
    return Query(ranges=ranges)


def _around(own: str, first: str, last: str) -> list[tuple[str, str]]:
    """The labels between two, but for the write's own, under which there may be many records."""
    return [(f"({first}", f"({own}"), (f"({own}!", f"({last}")]
