"""What discovery keeps, on SQLite: learned intents and vectors."""

import time
from dataclasses import astuple
from sqlite3 import Connection

from agent_reach_lc.store.interfaces import MAX_INTENTS_PER_TOOL, VECTOR_BYTES, VECTOR_LIFE_S, LearnedIntent
from agent_reach_lc.store.sqlite.database import Database, Pruner

_MATCHING = (
    "coalesce(principal = :principal, 1) AND coalesce(tool_id = :tool, 1) AND coalesce(intent = :intent, 1)"
)


class SqliteKnowledge:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pruner = Pruner("vectors", VECTOR_BYTES)

    async def add_intent(self, learned: LearnedIntent) -> None:
        def work(connection: Connection) -> None:
            connection.execute(
                """INSERT INTO intents VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                SET at = excluded.at, is_taught = max(is_taught, excluded.is_taught)""",
                astuple(learned),
            )
            # What a person taught outlasts what was picked up from calls.
            connection.execute(
                """DELETE FROM intents WHERE rowid IN (
                    SELECT rowid FROM intents WHERE tool_id = ? ORDER BY is_taught DESC, at DESC LIMIT -1 OFFSET ?)""",
                (learned.tool_id, MAX_INTENTS_PER_TOOL),
            )

        await self._database.run(work)

    async def intents(
        self, *, principal: str | None = None, tool_id: str | None = None
    ) -> list[LearnedIntent]:
        query = f"SELECT * FROM intents WHERE {_MATCHING} ORDER BY is_taught, at"
        values = {"principal": principal, "tool": tool_id, "intent": None}
        rows = await self._database.run(
            lambda connection: connection.execute(query, values).fetchall(), "read"
        )
        return [LearnedIntent(text, tool, who, at, bool(taught)) for text, tool, who, at, taught in rows]

    async def intents_version(self) -> object:
        query = "SELECT count(*), max(at) FROM intents"
        return await self._database.run(lambda connection: connection.execute(query).fetchone(), "read")

    async def forget(self, *, principal: str | None, tool_id: str | None, intent: str | None) -> int:
        query, values = (
            f"DELETE FROM intents WHERE {_MATCHING}",
            {"principal": principal, "tool": tool_id, "intent": intent},
        )

        def work(connection: Connection) -> int:
            if count := connection.execute(query, values).rowcount:
                connection.execute("DELETE FROM vectors")  # An intent's vector is among them, under a hash.
            return count

        return await self._database.run(work)

    async def vectors(self, keys: list[str]) -> dict[str, bytes]:
        def work(connection: Connection) -> dict[str, bytes]:
            query = "SELECT key, vector FROM vectors WHERE key = ?"
            return dict(row for key in keys for row in connection.execute(query, (key,)))

        return await self._database.run(work, "read")

    async def put_vectors(self, vectors: dict[str, bytes]) -> None:
        def work(connection: Connection) -> None:
            keep_until = time.time() + VECTOR_LIFE_S
            self._pruner.note(connection, sum(map(len, vectors.values())))
            rows = [(key, keep_until, len(vector), vector) for key, vector in vectors.items()]
            connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

        await self._database.run(work)
