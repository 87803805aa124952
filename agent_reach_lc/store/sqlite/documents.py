"""Small shared records, on SQLite."""

import time
from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.store.sqlite.database import Database

T = TypeVar("T")

_LIVE = "FROM documents WHERE kind = ? AND keep_until > ?"


class SqliteDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, kind: str, key: str) -> Any:
        text = await self._database.run(lambda connection: _text_of(connection, kind, key), "read")
        return text and jsontext.loads(text)

    async def all(self, kind: str) -> dict[str, Any]:
        query = f"SELECT key, body {_LIVE} ORDER BY key"
        rows = await self._database.run(
            lambda connection: connection.execute(query, (kind, time.time())).fetchall(), "read"
        )
        return {key: jsontext.loads(text) for key, text in rows}

    async def keys(self, kind: str, *, last: int = -1) -> list[str]:
        query = "SELECT key FROM documents WHERE kind = ? ORDER BY key DESC LIMIT ?"
        rows = await self._database.run(
            lambda connection: connection.execute(query, (kind, last)).fetchall(), "read"
        )
        return [key for (key,) in reversed(rows)]

    async def count(self, kind: str) -> int:
        query = "SELECT count(*) FROM documents WHERE kind = ?"
        return await self._database.run(
            lambda connection: int(connection.execute(query, (kind,)).fetchone()[0]), "read"
        )

    async def put(self, documents: Sequence[tuple[str, str, Any]], keep_until: float = float("inf")) -> None:
        def work(connection: Connection) -> None:
            for document in documents:
                _save(connection, *document, keep_until)

        await self._database.run(work, "ledger")

    async def update(
        self, kind: str, key: str, step: Callable[[Any], tuple[T, Any]], keep_until: float = float("inf")
    ) -> T:
        def work(connection: Connection) -> T:
            text = _text_of(connection, kind, key)
            verdict, body = step(text and jsontext.loads(text))
            if body is not ...:
                _save(connection, kind, key, body, keep_until)
            return verdict

        return await self._database.run(work, "ledger")


def _save(connection: Connection, kind: str, key: str, body: Any, keep_until: float) -> None:
    connection.execute("DELETE FROM documents WHERE keep_until <= ?", (time.time(),))
    if body is None:
        connection.execute("DELETE FROM documents WHERE kind = ? AND key = ?", (kind, key))
    else:
        row = (kind, key, keep_until, jsontext.dumps(body))
        connection.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?)", row)


def _text_of(connection: Connection, kind: str, key: str) -> str | None:
    row = connection.execute(f"SELECT body {_LIVE} AND key = ?", (kind, time.time(), key)).fetchone()
    return row[0] if row else None
