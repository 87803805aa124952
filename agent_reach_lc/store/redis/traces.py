"""Traces on Redis. An entry is a part's head on one line, and then its body. Fields sort as they were written."""

import time
from collections.abc import Sequence
from functools import lru_cache

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.session import Session
from agent_reach_lc.store.redis.shelf import PAGE, Put, Query, Shelf
from agent_reach_lc.store.redis.tables import DailyCounts
from agent_reach_lc.store.traces import TALLY_DAYS, Tally, TracePart

# Redis runs one script at a time, and the ledger must not wait long behind one.
_BATCH = 50
_CLOCK_SLACK_S = 3600


class RedisTraces:
    def __init__(self, link: Link) -> None:
        self._link, self._shelf = link, Shelf(link, "traces", share=0.1)
        self._tallies = DailyCounts(link, "tallies", TALLY_DAYS)

    async def add(
        self, parts: Sequence[TracePart], tallies: Sequence[Tally], *, keep_s: float, max_bytes: int
    ) -> None:
        batch = f"{_moment(time.time())}{new_id()[:6]}"
        puts = [_filed(f"{batch}{number:05x}", part, keep_s) for number, part in enumerate(parts)]
        self._shelf.max_bytes = max_bytes

        def work(session: Session) -> None:
            for start in range(0, len(puts), _BATCH):
                self._shelf.put_many(session, puts[start : start + _BATCH])
            self._tallies.add(session, tallies)

        self._link.transact(work)

    async def recent(
        self, *, principal: str | None, label: str | None, since: float, limit: int
    ) -> list[str]:
        def work(session: Session) -> list[str]:
            ids: dict[str, None] = {}
            before, earliest = None, _moment(max(since - _CLOCK_SLACK_S, 0))
            while len(ids) < limit and (before is None or before > earliest):
                page = min(2 * limit if before is None else PAGE, PAGE)
                fields = self._shelf.fields(session, _listing(principal, label), limit=page, before=before)
                if not fields:
                    break
                heads = map(_part, self._shelf.find(session, Query(fields, first_lines=True)).values())
                ids.update((head.trace_id, None) for head in heads if head.at >= since)
                before = fields[-1]
            return list(ids)[:limit]

        return await self._link.run(work)

    async def parts(
        self, trace_id: str, *, principal: str | None, limit: int, bodies: bool = True
    ) -> list[TracePart]:
        def work(session: Session) -> list[TracePart]:
            fields = self._shelf.fields(session, _trace(trace_id, principal), limit=limit)
            found = self._shelf.find_many(session, fields, first_lines=not bodies)
            return [_part(value) for value in reversed(found.values())]

        return await self._link.run(work)

    async def totals(self, since_day: str) -> dict[str, dict[str, int]]:
        totals: dict[str, dict[str, int]] = {}
        rows = await self._link.run(lambda session: list(self._tallies.since(session, since_day)))
        for _, tool_id, counter, amount in rows:
            counters = totals.setdefault(tool_id, {})
            counters[counter] = counters.get(counter, 0) + amount
        return totals


def _moment(seconds: float) -> str:
    return f"{int(seconds * 1e6):014x}"


def _trace(trace_id: str, principal: str | None) -> str:
    return jsontext.digest(trace_id, principal)[:24]


@lru_cache(maxsize=4096)
def _listing(principal: str | None, label: str | None) -> str:
    return jsontext.digest("listing", principal, label)[:24]


def _filed(field: str, part: TracePart, keep_s: float) -> Put:
    owners = (None, part.principal)
    labels = [_trace(part.trace_id, owner) for owner in owners]
    labels += [_listing(owner, label) for owner in owners for label in (None, *part.labels)]
    return Put(field, f"{jsontext.dumps(part[:-1])}\n{part.body}".encode(), part.at + keep_s, labels)


def _part(value: bytes) -> TracePart:
    head, _, body = value.decode().partition("\n")
    return TracePart._make((*jsontext.loads(head), body))
