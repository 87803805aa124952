"""One SQLite connection, in memory or on a file, that any thread or loop can use."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from agent_reach_lc.concurrency import forks
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.sqlite.migrations import APPLICATION_ID, STEPS

T = TypeVar("T")
Mode = Literal["read", "write", "ledger", "durable", "scan", "batch"]

# A write has no way round the ledger, so it waits longer. A read can go on without its cache.
# No call waits for a scan or a batch.
_PATIENCE_S = {"read": 1.0, "write": 1.0, "ledger": 10.0, "durable": 10.0, "scan": 10.0, "batch": 5.0}
_REST_S = 2.0


class Database:
    def __init__(
        self,
        path: Path | None,
        steps: Sequence[str] = STEPS,
        *,
        is_lazy: bool = False,
        page_bytes: int = 4096,
    ) -> None:
        """A lazy database is made, or brought up to date, at its first use."""
        self.path, self._steps, self._is_migrated = path, steps, False
        self._page_bytes = page_bytes
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._mode: Mode | None = None
        self._resting_until = 0.0
        if not is_lazy:
            self._prepare()
        forks.watch(self)

    async def run(self, work: Callable[[sqlite3.Connection], T], mode: Mode = "write") -> T:
        """Run `work` as one transaction. A `durable` one is on the disk before this returns."""
        if self.path is None:
            return self.transact(work, mode)
        if mode in ("read", "write") and time.monotonic() < self._resting_until:
            raise StoreError(f"The store {self.path} failed a moment ago.")
        return await in_thread(self.transact, work, mode)

    def transact(self, work: Callable[[sqlite3.Connection], T], mode: Mode) -> T:
        """`run`, for a thread that may wait."""
        if not self._is_migrated:
            self._prepare()
        return self._transact(work, mode)

    def _prepare(self) -> None:
        self._transact(self._migrate, "durable")
        self._is_migrated = True

    def _transact(self, work: Callable[[sqlite3.Connection], T], mode: Mode) -> T:
        try:
            if not self._lock.acquire(timeout=_PATIENCE_S[mode]):
                raise sqlite3.OperationalError("database is locked")
            try:
                with self._connect(mode) as connection:
                    connection.execute("BEGIN" if mode in ("read", "scan") else "BEGIN IMMEDIATE")
                    return work(connection)
            finally:
                self._lock.release()
        except (sqlite3.Error, OSError) as error:
            self._resting_until = time.monotonic() + _REST_S
            raise StoreError(f"The store {self.path or 'in memory'} cannot be used: {error}.") from None

    def _connect(self, mode: Mode) -> sqlite3.Connection:
        if self._connection is None:
            self._connection, self._mode = self._open(), None
        if self.path and mode != self._mode:
            self._connection.execute(f"PRAGMA busy_timeout = {_PATIENCE_S[mode] * 1000:.0f}")
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if mode == 'durable' else 'NORMAL'}")
            self._mode = mode
        return self._connection

    def _open(self) -> sqlite3.Connection:
        # Closing any other descriptor of an open database would drop SQLite's locks on it.
        if self.path and not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
        connection = sqlite3.connect(self.path or ":memory:", isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA foreign_keys = ON")
        if self.path:
            connection.execute(f"PRAGMA page_size = {self._page_bytes}")  # Only a new file takes it.
            self._check_is_ours(connection)
            _use_write_ahead_log(connection)
        return connection

    def _check_is_ours(self, connection: sqlite3.Connection) -> None:
        found = "SELECT (SELECT count(*) FROM sqlite_master), application_id FROM pragma_application_id"
        tables, application = connection.execute(found).fetchone()
        if tables and application != APPLICATION_ID:
            connection.close()
            raise StoreError(f"{self.path} is another program's database. Give the store a file of its own.")

    def _migrate(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > (known := len(self._steps)):
            raise StoreError(f"{self.path} is of format {version}; this release reads up to {known}.")
        for number, step in enumerate(self._steps[version:], version + 1):
            for statement in step.split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {number}")

    def close(self) -> None:
        """Close a file, which the next use opens again. Memory keeps its records until it is collected."""
        with self._lock:
            if self.path and self._connection:
                self._connection.close()
                self._connection = None

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self.path:
            forks.inherited.append(self._connection)
            self._connection = None
        elif self._connection and self._connection.in_transaction:
            self._connection.rollback()

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait its turn for this switch, which processes that start together all ask for.
    deadline = time.monotonic() + _PATIENCE_S["durable"]
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


class Pruner:
    """Keeps one table within a size, by dropping expired rows and then the oldest that may expire.

    Args:
        before_dropping: A statement that is given the last rowid of those that go before their time.
    """

    def __init__(self, table: str, max_bytes: int, before_dropping: str | None = None) -> None:
        self._table, self._max_bytes, self._before_dropping = table, max_bytes, before_dropping
        self._added = 0
        self._due = 0.0

    def note(self, connection: sqlite3.Connection, size: int) -> None:
        """Count a row about to be added. Pruning only now and then keeps its cost for each row constant."""
        self._added += size
        now = time.time()
        if self._added < self._max_bytes // 16 and now < self._due:
            return
        self._added, self._due = 0, now + 600
        connection.execute(f"DELETE FROM {self._table} WHERE keep_until < ?", (now,))
        last = connection.execute(
            f"""SELECT max(rowid) FROM (
                SELECT rowid, sum(size) OVER (ORDER BY rowid DESC) AS total
                FROM {self._table} WHERE keep_until IS NOT NULL
            ) WHERE total > ?""",
            (self._max_bytes - size,),
        ).fetchone()
        if self._before_dropping and last[0] is not None:
            connection.execute(self._before_dropping, last)
        connection.execute(f"DELETE FROM {self._table} WHERE keep_until IS NOT NULL AND rowid <= ?", last)
