"""SQLite: held to reading by a pragma, and to its deadline by a progress handler."""

import math
import os
from pathlib import Path
from typing import Any

import sqlalchemy

from agent_reach_lc.connectors.pool import Job, NotSent
from agent_reach_lc.connectors.sql_databases import OwnTransactions

_SQLITE_CODES = {
    8: "read_only",
    9: "timeout",
    **dict.fromkeys((3, 23), "forbidden"),
    **dict.fromkeys((5, 6), "unavailable"),
    **dict.fromkeys((2, 7, 10, 11, 13, 14, 15, 26), "upstream_error"),
}


class Sqlite(OwnTransactions):
    def _engine(self, url: sqlalchemy.URL, job: Job, **options: Any) -> sqlalchemy.Engine:
        # SQLite would create a file that is missing, and a slip in the path would pass for an empty database.
        name = url.database
        if name and name != ":memory:" and not name.startswith("file:") and not os.path.isfile(name):
            raise NotSent(
                "unreachable", f"The database {Path(name).absolute()} does not exist.", retryable=True
            )
        arguments = {"check_same_thread": False}
        return sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", connect_args=arguments, **options)

    def begin(self, job: Job, *, is_read: bool) -> None:
        wait_ms = math.ceil(job.left_s * 1000)
        self._driver.executescript(f"PRAGMA query_only={int(is_read)}; PRAGMA busy_timeout={wait_ms}; BEGIN")
        self._driver.set_progress_handler(lambda: job.is_over, 20_000)

    def commit(self) -> None:
        self._driver.set_progress_handler(None, 0)
        super().commit()

    def _roll_back(self) -> None:
        self._driver.set_progress_handler(None, 0)
        self._driver.rollback()

    def interrupt(self) -> None:
        # The progress handler stops the statement, and the connection is none the worse.
        self.is_broken = False

    def _kind_of(self, error: Any) -> str:
        return _SQLITE_CODES.get(getattr(error, "sqlite_errorcode", 1) & 0xFF, "rejected")
