"""Traces on SQLite. They have a database of their own, as SQLite lets only one writer into a file."""

import os
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from agent_reach_lc.store.sqlite.database import Database
from agent_reach_lc.store.sqlite.migrations import TRACE_STEPS
from agent_reach_lc.store.traces import TALLY_DAYS, Tally, TracePart

_EXPIRE_EVERY_S = 60.0
# Bounds the time for which one transaction keeps other processes out.
_MOST_PRUNED = 20_000
_TALLY_BYTES = 64
# Each page is a system call or two, and traces are written in bulk.
_PAGE_BYTES = 16 << 10
_ROWS_AT_ONCE = 512

# A child that is forked in the middle of a batch would inherit SQLite's own locks, held for ever.
_no_fork = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_no_fork.release
    )


class SqliteTraces:
    def __init__(self, beside: Path | None) -> None:
        path = beside and beside.with_name(f"{beside.name}-traces")
        self._database = Database(path, TRACE_STEPS, is_lazy=True, page_bytes=_PAGE_BYTES)
        self.close = self._database.close
        self._expire_at = 0.0

    async def add(
        self, parts: Sequence[TracePart], tallies: Sequence[Tally], *, keep_s: float, max_bytes: int
    ) -> None:
        def work(connection: Connection) -> None:
            (last,) = connection.execute("SELECT coalesce(max(id), 0) FROM heads").fetchone()
            heads: list[Any] = []
            bodies: list[Any] = []
            for number, (trace_id, principal, at, labels, summary, body) in enumerate(parts, last + 1):
                heads += number, trace_id, principal, at, "\n".join(labels), summary
                bodies += number, body
            _insert(connection, "heads", 6, heads)
            _insert(connection, "bodies", 2, bodies)
            _insert(
                connection,
                "tallies",
                4,
                list(chain.from_iterable(tallies)),
                "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
            )
            self._expire(connection, keep_s, max_bytes)
            _shrink(connection, max_bytes)

        with _no_fork:
            self._database.transact(work, "batch")

    def _expire(self, connection: Connection, keep_s: float, max_bytes: int) -> None:
        now = time.time()
        if now < self._expire_at:
            return
        oldest = "SELECT id, at FROM heads ORDER BY id LIMIT ?"
        query = f"SELECT coalesce(min(id) FILTER (WHERE at >= ?), max(id) + 1, 0) FROM ({oldest})"
        (first_kept,) = connection.execute(query, (now - keep_s, _MOST_PRUNED)).fetchone()
        if _drop_before(connection, first_kept) < _MOST_PRUNED:
            self._expire_at = now + min(_EXPIRE_EVERY_S, keep_s)
        first_day = (datetime.now(UTC) - timedelta(days=TALLY_DAYS)).date().isoformat()
        connection.execute("DELETE FROM tallies WHERE day < ?", (first_day,))
        # Tallies may take a quarter of the room. Today's always stay.
        connection.execute(
            """DELETE FROM tallies WHERE day < (SELECT max(day) FROM tallies)
            AND day <= (SELECT day FROM tallies ORDER BY day DESC LIMIT 1 OFFSET ?)""",
            (max_bytes // 4 // _TALLY_BYTES,),
        )

    async def recent(
        self, *, principal: str | None, label: str | None, since: float, limit: int
    ) -> list[str]:
        query = """SELECT DISTINCT trace_id FROM heads NOT INDEXED
            WHERE (:principal IS NULL OR principal = :principal) AND at >= :since
            AND (:label IS NULL OR instr(labels, :label)
                AND instr(char(10) || labels || char(10), char(10) || :label || char(10)))
            ORDER BY id DESC LIMIT :limit"""
        values = {"principal": principal, "label": label, "since": since, "limit": limit}
        rows = await self._database.run(
            lambda connection: connection.execute(query, values).fetchall(), "scan"
        )
        return [trace_id for (trace_id,) in rows]

    async def parts(
        self, trace_id: str, *, principal: str | None, limit: int, bodies: bool = True
    ) -> list[TracePart]:
        body = "(SELECT body FROM bodies WHERE bodies.id = heads.id)" if bodies else "''"
        query = f"""SELECT principal, at, labels, summary, {body} FROM heads
            WHERE trace_id = ? AND coalesce(principal = ?, 1) ORDER BY id DESC LIMIT ?"""
        rows = await self._database.run(
            lambda connection: connection.execute(query, (trace_id, principal, limit)).fetchall(), "scan"
        )
        return [
            TracePart(trace_id, who, at, labels.split("\n") if labels else [], summary, text)
            for who, at, labels, summary, text in reversed(rows)
        ]

    async def totals(self, since_day: str) -> dict[str, dict[str, int]]:
        query = "SELECT tool_id, counter, sum(amount) FROM tallies WHERE day >= ? GROUP BY 1, 2"
        rows = await self._database.run(
            lambda connection: connection.execute(query, (since_day,)).fetchall(), "scan"
        )
        totals: dict[str, dict[str, int]] = {}
        for tool_id, counter, amount in rows:
            totals.setdefault(tool_id, {})[counter] = amount
        return totals


def _insert(connection: Connection, table: str, width: int, values: list[Any], conflict: str = "") -> None:
    """Many rows to a statement. `executemany` gives up the GIL for each, and a busy program is slow to return it."""
    done, count = 0, _ROWS_AT_ONCE
    while done < len(values):
        # Powers of two, so that a few cached statements serve any batch.
        while count * width > len(values) - done:
            count //= 2
        places = ",".join([f"({','.join('?' * width)})"] * count)
        connection.execute(
            f"INSERT INTO {table} VALUES {places} {conflict}", values[done : done + count * width]
        )
        done += count * width


def _shrink(connection: Connection, max_bytes: int) -> None:
    """Drop the oldest parts until the pages in use fit. Freed pages are used again, so the file stops growing."""
    used = """SELECT (page_count - freelist_count) * page_size, (SELECT min(id) FROM heads),
        (SELECT max(id) FROM heads) FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    while True:
        size, first, last = connection.execute(used).fetchone()
        if size <= max_bytes or first == last:
            return
        surplus = int((last - first) * (1 - max_bytes / size) / 2) + 1
        _drop_before(connection, min(first + surplus, last))


def _drop_before(connection: Connection, first_kept: int) -> int:
    connection.execute("DELETE FROM bodies WHERE id < ?", (first_kept,))
    return connection.execute("DELETE FROM heads WHERE id < ?", (first_kept,)).rowcount
