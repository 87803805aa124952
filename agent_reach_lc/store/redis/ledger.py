"""The ledger of writes, on Redis."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from agent_reach_lc.errors import StoreError
from agent_reach_lc.jsontext import digest
from agent_reach_lc.store.interfaces import LEDGER_FULL, WriteRecord, moment
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.session import Session
from agent_reach_lc.store.redis.settings import forgetful_until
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
from agent_reach_lc.store.resends import check_remembered, untraced_since
from agent_reach_lc.store.senders import has_died

T = TypeVar("T")

MAX_BYTES = 1 << 30
_UNRESOLVED = "unresolved"
_MOST_REMEMBERED, _MOST_PEERS = 1000, 100


class RedisLedger:
    def __init__(self, link: Link) -> None:
        self._link, self._shelf = link, Shelf(link, "ledger", MAX_BYTES, share=0.2)
        self._claimed: Found = {}
        self._peers: dict[str, tuple[str, ...]] = {}

    async def claim(
        self, write: WriteRecord, decide: Callable[[list[WriteRecord]], tuple[T, list[WriteRecord]]]
    ) -> T:
        # Other processes' same writes come and go, and no claim could be made if it had to find them still.
        alive = {
            write.sender,
            *(peer for peer in self._peers.get(write.fingerprint, ()) if not has_died(peer)),
        }

        def step(session: Session, found: Found) -> tuple[tuple[T, list[Put]] | None, list[Put]]:
            records = _records(found)
            peers = {record.sender for record in records if record.is_in_flight} - alive
            if living := {peer for peer in peers if not has_died(peer)}:
                alive.update(living)
                self._peers[write.fingerprint] = tuple(alive)[:_MOST_PEERS]
                return None, []
            if (since := untraced_since(write, records)) is not None:
                gave_way = self._shelf.gave_way_until(session) - (write.keep_until - write.started)
                check_remembered(since, max(gave_way, forgetful_until(session.ask)))
            verdict, changed = decide(records)
            puts = [_filed(record) for record in changed]
            return (verdict, puts), puts

        def work(session: Session) -> tuple[T, list[Put]]:
            scope, own_step = write.principal + write.tool_id, partial(step, session)
            # A write is seldom on record, unless it is a resend.
            guess = dict if untraced_since(write, ()) is None else None
            while True:
                query = _bearing_on(write, alive)
                claimed = self._shelf.update(
                    session, query, own_step, guess=guess, turn=scope, is_optional=True
                )
                if claimed:
                    return claimed

        try:
            verdict, puts = await self._link.run(work)
        except ShelfFull:
            raise StoreError(LEDGER_FULL) from None
        for remembered in (self._claimed, self._peers):
            if len(remembered) > _MOST_REMEMBERED:
                remembered.clear()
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


def _filed(record: WriteRecord) -> Put:
    is_done = record.state == "done"
    alike = _label(record, "fingerprint", record.fingerprint)
    in_flight = f"~{_short(record.sender)}:{moment(record.lease_until)}"
    labels = [f"{alike}:{in_flight if record.is_in_flight else moment(record.hold_until)}"]
    labels += [_label(record, "key", record.key)] if record.key else []
    labels += [] if is_done else [_UNRESOLVED]
    # An unknown write is filed under no attempt, so that it bears on every attempt at its units.
    labels += [
        f"{_label(record, 'unit', unit)}:{'' if record.state == 'unknown' else _short(attempt)}"
        for unit, attempt in record.attempts.items()
    ]
    return Put(record.id, encoded(record), record.keep_until if is_done else FOREVER, labels)


def _bearing_on(write: WriteRecord, alive: Iterable[str]) -> Query:
    alike, now = _label(write, "fingerprint", write.fingerprint), moment(time.time())
    ranges = [labelled(_label(write, "key", write.key))] if write.key else []
    # What holds past now, and what is in flight, but for the leases of living senders that last.
    edges = [f"{alike}:~{sender}{end}" for sender in sorted(map(_short, alive)) for end in (f":{now}", ";")]
    ranges += _between(f"{alike}:{now}", *edges, f"{alike};")
    for unit, attempt in () if write.key else write.attempts.items():
        # Either side of this attempt, whose own writes may be many.
        label, own = _label(write, "unit", unit), _short(attempt)
        ranges += _between(f"{label}:", f"{label}:{own}", f"{label}:{own}!", f"{label};")
    return Query(ranges=ranges)


def _between(*edges: str) -> list[tuple[str, str]]:
    return [(f"({first}", f"({last}") for first, last in zip(edges[::2], edges[1::2], strict=True)]
