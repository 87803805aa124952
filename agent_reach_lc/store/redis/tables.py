"""The store's simple concerns, on Redis: the cache, history, cut results and documents."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.store.interfaces import HISTORY_DAYS, CachedRead, Event, OutcomeCount
from agent_reach_lc.store.redis.link import Link, apply
from agent_reach_lc.store.redis.session import Session
from agent_reach_lc.store.redis.shelf import FOREVER, Found, Put, Query, Shelf, decoded, encoded, labelled

T = TypeVar("T")

MAX_EVENTS = 20_000


class RedisCache:
    """Generations are on the shelf too, and never give way."""

    def __init__(self, link: Link) -> None:
        self._link, self._shelf = link, Shelf(link, "cache", 256 << 20, share=0.1)

    async def get(self, key: str, upstream: str) -> tuple[CachedRead | None, int]:
        field, counter = f"read {key}", f"generation {upstream}"
        found = await self._link.run(lambda session: self._shelf.find(session, Query([field, counter])))
        if field not in found:
            return None, int(found.get(counter, 0))
        stored_at, generation, result = found[field].decode().split(" ", 2)
        return CachedRead(result, float(stored_at), int(generation)), int(found.get(counter, 0))

    async def put(self, key: str, entry: CachedRead, keep_until: float) -> None:
        value = f"{entry.stored_at} {entry.generation} {entry.result}".encode()
        await self._shelf.put(Put(f"read {key}", value, keep_until))

    async def advance(self, upstream: str) -> None:
        field = f"generation {upstream}"

        def work(session: Session) -> None:
            apply(
                session,
                ("HINCRBY", self._shelf.key(), field, 1),
                ("ZADD", self._shelf.key("until"), FOREVER, field),
            )

        await self._link.run(work)


class DailyCounts:
    """Counters for each tool and UTC day, which expire by themselves."""

    def __init__(self, link: Link, name: str, days: int) -> None:
        self._key, self._days = link.key(name), days

    def add(self, session: Session, rows: Iterable[tuple[str, str, str, int]]) -> None:
        """A row is a day, a tool, a counter and an amount."""
        commands: list[tuple[Any, ...]] = []
        days = set()
        for day, tool_id, counter, amount in rows:
            commands.append(("HINCRBY", f"{self._key}:{day}", jsontext.dumps([tool_id, counter]), amount))
            days.add(day)
        commands += [("EXPIRE", f"{self._key}:{day}", (self._days + 1) * 86_400) for day in days]
        if commands:
            apply(session, *commands)

    def since(self, session: Session, first_day: str) -> Iterator[tuple[str, str, str, int]]:
        today = datetime.fromtimestamp(time.time(), UTC).date()
        # From tomorrow, as another machine's clock may be ahead.
        days = [(today - timedelta(days=back)).isoformat() for back in range(self._days, -2, -1)]
        for day in (day for day in days if day >= first_day):
            flat = session.ask("HGETALL", f"{self._key}:{day}")
            for field, amount in zip(flat[::2], flat[1::2], strict=True):
                tool_id, counter = decoded(field)
                yield day, tool_id, counter, int(amount)


class RedisHistory:
    def __init__(self, link: Link) -> None:
        self._link, self._outcomes = link, DailyCounts(link, "outcomes", HISTORY_DAYS)
        self._events, self._shapes = link.key("events"), link.key("shapes")

    async def add_outcomes(self, counts: Sequence[OutcomeCount]) -> None:
        rows = [(row.day, row.tool_id, row.outcome, row.count) for row in counts]
        await self._link.run(lambda session: self._outcomes.add(session, rows))

    async def outcomes(self, since_day: str) -> list[OutcomeCount]:
        return await self._link.run(
            lambda session: [OutcomeCount(*row) for row in self._outcomes.since(session, since_day)]
        )

    async def add_event(self, event: Event) -> None:
        commands = ("LPUSH", self._events, jsontext.dumps(event)), ("LTRIM", self._events, 0, MAX_EVENTS - 1)
        await self._link.run(lambda session: apply(session, *commands))

    async def events(self, limit: int) -> list[Event]:
        rows = await self._link.ask("LRANGE", self._events, 0, limit - 1) if limit > 0 else []
        return [Event(**decoded(row)) for row in rows]

    async def shape(self, key: str) -> str | None:
        found: bytes | None = await self._link.ask("HGET", self._shapes, key)
        return None if found is None else found.decode()

    async def put_shape(self, key: str, shape: str) -> None:
        await self._link.ask("HSET", self._shapes, key, shape)


class RedisResults:
    def __init__(self, link: Link) -> None:
        self._shelf = Shelf(link, "results", 1 << 30, share=0.15)

    async def put(self, handle: str, principal: str, result: str, keep_until: float) -> None:
        await self._shelf.put(Put(jsontext.digest(handle, principal), result.encode(), keep_until))

    async def get(self, handle: str, principal: str) -> str | None:
        found = await self._shelf.get(jsontext.digest(handle, principal))
        return None if found is None else found.decode()


class RedisDocuments:
    """A field is its kind's digest, which is also its label, and then its key."""

    def __init__(self, link: Link) -> None:
        self._link, self._shelf = link, Shelf(link, "documents")

    async def get(self, kind: str, key: str) -> Any:
        return decoded(await self._shelf.get(jsontext.digest(kind) + key))

    async def all(self, kind: str) -> dict[str, Any]:
        label, shelf = jsontext.digest(kind), self._shelf
        found = await self._link.run(lambda session: shelf.find_many(session, shelf.fields(session, label)))
        return {field.removeprefix(label): decoded(value) for field, value in reversed(found.items())}

    async def keys(self, kind: str, *, last: int = -1) -> list[str]:
        label = jsontext.digest(kind)
        fields = await self._link.run(lambda session: self._shelf.fields(session, label, limit=last))
        return [field.removeprefix(label) for field in reversed(fields)]

    async def count(self, kind: str) -> int:
        return int(
            await self._link.ask("ZLEXCOUNT", self._shelf.key("index"), *labelled(jsontext.digest(kind)))
        )

    async def put(self, documents: Sequence[tuple[str, str, Any]], keep_until: float = FOREVER) -> None:
        await self._shelf.put(*(_filed(*document, keep_until) for document in documents))

    async def update(
        self, kind: str, key: str, step: Callable[[Any], tuple[T, Any]], keep_until: float = FOREVER
    ) -> T:
        field = jsontext.digest(kind) + key

        def change(found: Found) -> tuple[T, list[Put]]:
            verdict, body = step(decoded(found.get(field)))
            return verdict, [] if body is ... else [_filed(kind, key, body, keep_until)]

        return await self._link.run(lambda session: self._shelf.update(session, Query([field]), change))


def _filed(kind: str, key: str, body: Any, keep_until: float) -> Put:
    label = jsontext.digest(kind)
    return Put(label + key, b"" if body is None else encoded(body), keep_until, [label])
