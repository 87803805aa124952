"""The store's simple concerns, on SQLite: the cache, meters, history and cut results."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple
from sqlite3 import Connection
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import HISTORY_DAYS, CachedRead, Event, OutcomeCount
from agent_reach_lc.store.sqlite.database import Database, Pruner

T = TypeVar("T")

_ROW_OVERHEAD = 150
_FILE_FACTOR = 8


class _Table:
    name: str
    memory_bytes: int
    """The most that the table holds in memory. A file holds `_FILE_FACTOR` times as much."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._max_bytes = self.memory_bytes * (_FILE_FACTOR if database.path else 1)
        self._pruner = Pruner(self.name, self._max_bytes)

    def _insert(self, connection: Connection, *leading: Any, keep_until: float, text: str) -> None:
        size = len(text) + _ROW_OVERHEAD
        if size > self._max_bytes:
            raise StoreError(
                f"It is larger than the {self._max_bytes >> 20} MB that the store has for {self.name}."
            )
        self._pruner.note(connection, size)
        row = (*leading, keep_until, size, text)
        connection.execute(f"INSERT OR REPLACE INTO {self.name} VALUES ({', '.join('?' * len(row))})", row)

    async def _select(self, query: str, *values: Any) -> list[Any]:
        return await self._database.run(
            lambda connection: connection.execute(query, values).fetchall(), "read"
        )


class SqliteCache(_Table):
    name, memory_bytes = "cache", 32 << 20

    async def get(self, key: str, upstream: str) -> tuple[CachedRead | None, int]:
        [(current, result, stored_at, generation)] = await self._select(
            """SELECT coalesce((SELECT generation FROM generations WHERE upstream = ?), 0), result, stored_at,
            generation FROM (SELECT 1) LEFT JOIN cache ON key = ? AND keep_until > ?""",
            upstream,
            key,
            time.time(),
        )
        return (None if result is None else CachedRead(result, stored_at, generation)), current

    async def put(self, key: str, entry: CachedRead, keep_until: float) -> None:
        await self._database.run(
            lambda connection: self._insert(
                connection, key, entry.stored_at, entry.generation, keep_until=keep_until, text=entry.result
            )
        )

    async def advance(self, upstream: str) -> None:
        query = "INSERT INTO generations VALUES (?, 1) ON CONFLICT DO UPDATE SET generation = generation + 1"
        await self._database.run(lambda connection: connection.execute(query, (upstream,)).close())


class SqliteMeters(_Table):
    name, memory_bytes = "meters", 32 << 20

    async def update(
        self, keys: Sequence[str], step: Callable[[list[Any]], tuple[T, list[Any] | None]], keep_until: float
    ) -> T:
        def work(connection: Connection) -> T:
            rows = [
                connection.execute("SELECT state FROM meters WHERE key = ?", (k,)).fetchone() for k in keys
            ]
            verdict, states = step([row and jsontext.loads(row[0]) for row in rows])
            for key, state in zip(keys, states or (), strict=False):
                self._insert(connection, key, keep_until=keep_until, text=jsontext.dumps(state))
            return verdict

        return await self._database.run(work)


class SqliteHistory(_Table):
    name, memory_bytes = "events", 2 << 20

    async def add_outcomes(self, counts: Sequence[OutcomeCount]) -> None:
        def work(connection: Connection) -> None:
            connection.executemany(
                "INSERT INTO outcomes VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
                map(astuple, counts),
            )
            connection.execute(f"DELETE FROM outcomes WHERE day < date('now', '-{HISTORY_DAYS} days')")

        await self._database.run(work)

    async def outcomes(self, since_day: str) -> list[OutcomeCount]:
        return [
            OutcomeCount(*row)
            for row in await self._select("SELECT * FROM outcomes WHERE day >= ?", since_day)
        ]

    async def add_event(self, event: Event) -> None:
        text, keep_until = jsontext.dumps(asdict(event)), event.at + HISTORY_DAYS * 86_400
        await self._database.run(
            lambda connection: self._insert(connection, keep_until=keep_until, text=text)
        )

    async def events(self, limit: int) -> list[Event]:
        rows = await self._select("SELECT event FROM events ORDER BY rowid DESC LIMIT ?", limit)
        return [Event(**jsontext.loads(text)) for (text,) in rows]

    async def shape(self, key: str) -> str | None:
        rows = await self._select("SELECT shape FROM shapes WHERE key = ?", key)
        return rows[0][0] if rows else None

    async def put_shape(self, key: str, shape: str) -> None:
        query = "INSERT OR REPLACE INTO shapes VALUES (?, ?)"
        await self._database.run(lambda connection: connection.execute(query, (key, shape)).close())


class SqliteResults(_Table):
    name, memory_bytes = "results", 128 << 20

    async def put(self, handle: str, principal: str, result: str, keep_until: float) -> None:
        await self._database.run(
            lambda connection: self._insert(connection, handle, principal, keep_until=keep_until, text=result)
        )

    async def get(self, handle: str, principal: str) -> str | None:
        query = "SELECT result FROM results WHERE handle = ? AND principal = ? AND keep_until > ?"
        rows = await self._select(query, handle, principal, time.time())
        return rows[0][0] if rows else None
