"""The ledger of writes, on SQLite."""

import time
from collections.abc import Callable
from sqlite3 import Connection
from typing import TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import LEDGER_FULL, WriteRecord, moment
from agent_reach_lc.store.resends import check_remembered, untraced_since
from agent_reach_lc.store.sqlite.database import Database, Pruner

T = TypeVar("T")

MEMORY_BYTES = 32 << 20
FILE_BYTES = 4 << 30
_ROW_OVERHEAD = 500
_DELETE = "DELETE FROM writes WHERE id = ?"
_ROWS = "SELECT writes.rowid, keep_until, record FROM writes"
_BETWEEN = f"{_ROWS} WHERE fingerprint > ? AND fingerprint < ?"
_BY_UNIT = f"{_ROWS} JOIN write_units ON id = write_id WHERE unit = ? AND attempt {{}} ?"
_FORGOTTEN = "SELECT total(body) FROM documents WHERE kind = 'ledger' AND key = 'forgotten until'"
_NOTE_FORGOTTEN = f"""INSERT OR REPLACE INTO documents
    SELECT 'ledger', 'forgotten until', 9e999, max(max(json_extract(record, '$.started')), ({_FORGOTTEN}))
    FROM writes WHERE keep_until IS NOT NULL AND rowid <= ?"""


class SqliteLedger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._max_bytes = FILE_BYTES if database.path else MEMORY_BYTES
        self._pruner = Pruner("writes", self._max_bytes, _NOTE_FORGOTTEN)
        self._room = 0

    async def claim(
        self, write: WriteRecord, decide: Callable[[list[WriteRecord]], tuple[T, list[WriteRecord]]]
    ) -> T:
        def work(connection: Connection) -> T:
            earlier = _bearing_on(connection, write)
            if (since := untraced_since(write, earlier)) is not None:
                check_remembered(since, *connection.execute(_FORGOTTEN).fetchone())
            verdict, changed = decide(earlier)
            for record in changed:
                size = self._save(connection, record)
                if record is write:
                    self._check_room(connection, size)
            return verdict

        return await self._database.run(work, "durable")

    async def change(self, write_id: str, change: Callable[[WriteRecord], WriteRecord | None]) -> bool:
        def work(connection: Connection) -> bool:
            row = connection.execute("SELECT record FROM writes WHERE id = ?", (write_id,)).fetchone()
            if row and (changed := change(_record(row[0]))):
                self._save(connection, changed)
            elif row:
                connection.execute(_DELETE, (write_id,))
            return row is not None

        # Not durable: if power fails and this is lost, the write is unknown, which is safe.
        return await self._database.run(work, "ledger")

    async def forget(self, write_id: str) -> None:
        await self._database.run(
            lambda connection: connection.execute(_DELETE, (write_id,)).close(), "ledger"
        )

    async def unresolved(self) -> list[WriteRecord]:
        query = "SELECT record FROM writes WHERE keep_until IS NULL"
        rows = await self._database.run(lambda connection: connection.execute(query).fetchall(), "read")
        return sorted((_record(text) for (text,) in rows), key=lambda record: record.started)

    def _save(self, connection: Connection, record: WriteRecord) -> int:
        text = jsontext.dumps({name: getattr(record, name) for name in WriteRecord.__slots__})
        size, done, scope = len(text) + _ROW_OVERHEAD, record.state == "done", _scope(record)
        if done:
            self._pruner.note(connection, size)
        connection.execute(
            """INSERT INTO writes VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
            SET (fingerprint, hold_until, keep_until, size, record)
            = (excluded.fingerprint, excluded.hold_until, excluded.keep_until, excluded.size, excluded.record)""",
            (
                record.id,
                record.key and scope + record.key,
                scope
                + record.fingerprint
                + (f" {record.sender} {moment(record.lease_until)}" if record.is_in_flight else ""),
                record.hold_until,
                record.keep_until if done else None,
                size,
                text,
            ),
        )
        # An unknown write is filed under no attempt, so that it bears on every attempt at its units.
        unknown = record.state == "unknown"
        units = [(record.id, scope + unit, "" if unknown else at) for unit, at in record.attempts.items()]
        if units:
            connection.executemany("INSERT OR REPLACE INTO write_units VALUES (?, ?, ?)", units)
        return size

    def _check_room(self, connection: Connection, size: int) -> None:
        """Unresolved writes are never dropped, so when they fill the ledger it takes no more."""
        self._room -= size
        if self._room < 0:
            (used,) = connection.execute("SELECT total(size) FROM writes WHERE keep_until IS NULL").fetchone()
            self._room = self._max_bytes - used
        if self._room < 0:
            raise StoreError(LEDGER_FULL)


def _scope(record: WriteRecord) -> str:
    return f"{len(record.principal)}:{len(record.tool_id)}:{record.principal}{record.tool_id}"


def _record(text: str) -> WriteRecord:
    return WriteRecord(**jsontext.loads(text))


def _bearing_on(connection: Connection, write: WriteRecord) -> list[WriteRecord]:
    scope, now = _scope(write), time.time()
    alike, own = scope + write.fingerprint, f"{scope}{write.fingerprint} {write.sender}"
    selects = [f"{_ROWS} WHERE fingerprint = ? AND hold_until > ?", _BETWEEN, _BETWEEN]
    values: list[object] = [alike, now, alike, f"{own} {moment(now)}", f"{own}!", f"{alike}!"]
    if write.key:
        selects.append(f"{_ROWS} WHERE key = ?")
        values.append(scope + write.key)
    for unit, attempt in () if write.key else write.attempts.items():
        # Two ranges, as `!=` would scan every write of the current attempt.
        selects += [_BY_UNIT.format("<"), _BY_UNIT.format(">")]
        values += [scope + unit, attempt] * 2
    # Merged here, as SQLite would set up temporary tables to do it, even for no rows.
    rows = sorted(set(connection.execute(" UNION ALL ".join(selects), values)))
    return [_record(text) for _, keep_until, text in rows if keep_until is None or keep_until > now]
