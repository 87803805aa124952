"""A connection to each kind of database: how it is held to reading and to a deadline, and what its errors mean."""

import contextlib
import functools
import json
import math
import os
import re
import socket
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import exc

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import submit
from agent_reach_lc.connectors.common import Login, quoted
from agent_reach_lc.connectors.pool import Job, NotSent, Stale
from agent_reach_lc.connectors.sql_rows import exact_number
from agent_reach_lc.protocol import ReachResponse

_BAD_LOGIN = re.compile(
    r"authentication failed|no password supplied|access denied|login failed", re.IGNORECASE
)
_OPENINGS = {
    "rejected": "The database refused the statement.",
    "forbidden": "The database does not allow this.",
    "read_only": "The statement would change data, and the tool or the database is read-only.",
    "timeout": "The database stopped the statement, as it took too long.",
    "unavailable": "The database could not run the statement just now.",
    "upstream_error": "The database failed.",
    "connection_lost": "The connection to the database broke.",
}
_SQLITE_CODES = {
    8: "read_only",
    9: "timeout",
    **dict.fromkeys((3, 23), "forbidden"),
    **dict.fromkeys((5, 6), "unavailable"),
    **dict.fromkeys((2, 7, 10, 11, 13, 14, 15, 26), "upstream_error"),
}
_SQL_STATES = {
    "25006": "read_only",
    "57014": "timeout",
    "42501": "forbidden",
    **dict.fromkeys(("40", "55P03"), "unavailable"),
    **dict.fromkeys(("08", "40003", "53", "57", "58", "XX"), "upstream_error"),
}
_PASSING = ("timeout", "unavailable", "upstream_error", "connection_lost")


class Database:
    """Any database that SQLAlchemy knows. A read is rolled back; nothing more is enforced."""

    undoes_everything = False
    """Whether a statement that is never committed is known to leave no trace."""

    def __init__(self, url: str, login: Login, job: Job) -> None:
        """Connects. Raises `NotSent`."""
        self.is_broken = False
        try:
            parsed = sqlalchemy.make_url(url)
            parsed = parsed.set(drivername=parsed.drivername.lower(), username=login[0], password=login[1])
            engine = self._engine(parsed, job, poolclass=sqlalchemy.NullPool, hide_parameters=True)
            self.connection = engine.connect()
        except (ImportError, exc.ArgumentError) as error:
            reason = quoted(error, job.attempt)
            raise NotSent("unreachable", f"The database's driver is missing or unfit ({reason}).") from None
        except exc.DBAPIError as error:
            reason = quoted(str(error.orig).partition("\n")[0], job.attempt)
            if _BAD_LOGIN.search(reason):
                raise NotSent("unauthorized", "The database refused the login.") from None
            raise NotSent(
                "unreachable", f"The database cannot be reached ({reason}).", retryable=True
            ) from None
        self._driver: Any = self.connection.connection.dbapi_connection
        # SQLAlchemy would close it when it is collected, which in a forked child ends the parent's session.
        self.connection.detach()

    def _engine(self, url: sqlalchemy.URL, job: Job, **options: Any) -> sqlalchemy.Engine:
        return sqlalchemy.create_engine(url, execution_options={"stream_results": True}, **options)

    @staticmethod
    def limited(select: str, rows: int) -> str:
        """The statement, changed if need be so that the database sends no more than `rows`."""
        return select

    @staticmethod
    def bindable(value: Any) -> Any:
        return jsontext.dumps(value) if isinstance(value, dict | list) else value

    def begin(self, job: Job, *, is_read: bool) -> None:
        """Raises `Stale`."""
        with self._probing():
            self.connection.dialect.do_ping(self._driver)

    @contextlib.contextmanager
    def _probing(self) -> Iterator[None]:
        try:
            yield
        except self.connection.dialect.loaded_dbapi.Error:
            raise Stale from None

    def execute(self, clause: sqlalchemy.TextClause, values: dict[str, Any]) -> tuple[list[str], Any]:
        """The names of the columns, if there are any, and a cursor."""
        result = self.connection.execute(clause, values)
        return list(result.keys()) if result.returns_rows else [], result

    def commit(self) -> None:
        self.connection.commit()

    def _roll_back(self) -> None:
        self.connection.rollback()

    def roll_back(self) -> None:
        try:
            if not self.is_broken:
                self._roll_back()
        except Exception:  # Closing the connection rolls back too.
            self.is_broken = True

    def interrupt(self) -> None:
        pass

    def close(self) -> None:
        self._driver.close()

    def failure(self, error: Exception, job: Job, *, may_have_landed: bool) -> ReachResponse:
        """`may_have_landed` is true from the moment at which a write can no longer be taken back."""
        cause: Any = getattr(error, "orig", None) or error
        dialect = self.connection.dialect
        is_drivers = isinstance(cause, dialect.loaded_dbapi.Error)
        if self.connection.invalidated or (is_drivers and dialect.is_disconnect(cause, self._driver, None)):
            kind, self.is_broken = "connection_lost", True
        else:
            kind = self._kind_of(cause) if is_drivers else "rejected"
        # Even at COMMIT, these are the database's word that it rolled back.
        refused = is_drivers and kind in ("rejected", "forbidden", "read_only", "unavailable")
        no_effect = refused or not may_have_landed
        undone = " Nothing was changed." if no_effect and not job.attempt.sent else ""
        # The later lines quote the row, whose values the tool may not be meant to show.
        said = (
            "" if kind == "timeout" else f" It said: {quoted(str(cause).partition(chr(10))[0], job.attempt)}"
        )
        code = "forbidden" if kind == "read_only" else kind
        message = f"{_OPENINGS[kind]}{undone}{said}"
        return ReachResponse.failure(code, message, retryable=kind in _PASSING, no_effect=no_effect)

    def _kind_of(self, error: Any) -> str:
        names = {kind.__name__ for kind in type(error).__mro__}
        return "rejected" if names & {"IntegrityError", "DataError", "ProgrammingError"} else "upstream_error"


class _OwnTransactions(Database):
    """Says BEGIN and COMMIT itself, as drivers choose for themselves when a transaction starts."""

    undoes_everything = True

    def __init__(self, url: str, login: Login, job: Job) -> None:
        super().__init__(url, login, job)
        dialect = self.connection.dialect
        self._compile = functools.lru_cache(256)(lambda clause: clause.compile(dialect=dialect))

    def execute(self, clause: sqlalchemy.TextClause, values: dict[str, Any]) -> tuple[list[str], Any]:
        # The driver's own tuples are far quicker to read than SQLAlchemy's rows.
        bound, cursor = self._compile(clause).construct_expanded_state(values), self._driver.cursor()
        cursor.execute(
            bound.statement, bound.parameters if bound.positiontup is None else bound.positional_parameters
        )
        return [column[0] for column in cursor.description or ()], cursor

    def _say(self, statement: str) -> None:
        cursor = self._driver.cursor()
        cursor.execute(statement)
        cursor.close()

    def commit(self) -> None:
        self._say("COMMIT")


class Sqlite(_OwnTransactions):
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
        self.is_broken = (
            False  # The progress handler stops the statement, and the connection is none the worse.
        )

    def _kind_of(self, error: Any) -> str:
        return _SQLITE_CODES.get(getattr(error, "sqlite_errorcode", 1) & 0xFF, "rejected")


class Postgres(_OwnTransactions):
    def __init__(self, url: str, login: Login, job: Job) -> None:
        super().__init__(url, login, job)
        if self.connection.dialect.driver == "psycopg":
            self._driver.prepare_threshold = None  # A prepared statement does not survive a pooling proxy.
            for name, loader in _exact_loaders().items():
                self._driver.adapters.register_loader(name, loader)

    def _engine(self, url: sqlalchemy.URL, job: Job, **options: Any) -> sqlalchemy.Engine:
        url = url.set(drivername="postgresql+psycopg") if url.drivername == "postgresql" else url
        if url.get_driver_name().startswith("psycopg"):
            url = url.set(query={"connect_timeout": str(math.ceil(job.left_s)), **url.query})
        read_json = functools.partial(json.loads, parse_float=exact_number)
        return sqlalchemy.create_engine(
            url, isolation_level="AUTOCOMMIT", json_deserializer=read_json, **options
        )

    @staticmethod
    def limited(select: str, rows: int) -> str:
        return f"SELECT * FROM (\n{select}\n) AS limited LIMIT {rows}"

    @staticmethod
    def bindable(value: Any) -> Any:
        if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
            # As the text of an array, it takes the type of whatever it is compared with.
            return _array_text(value)
        # As a float, 0.1 would be compared with a numeric column in binary.
        return Decimal(repr(value)) if isinstance(value, float) else Database.bindable(value)

    def begin(self, job: Job, *, is_read: bool) -> None:
        with self._probing():
            self._say(
                f"BEGIN{' READ ONLY' if is_read else ''}; SET LOCAL statement_timeout={math.ceil(job.left_s * 1000)};"
                "SET LOCAL datestyle=ISO; SET LOCAL intervalstyle=iso_8601"
            )

    def _roll_back(self) -> None:
        self._say("ROLLBACK")

    def interrupt(self) -> None:
        line = socket.socket(fileno=os.dup(self._driver.fileno()))
        submit(self._cancel, line)

    def _cancel(self, line: socket.socket) -> None:
        with line:
            with contextlib.suppress(Exception):
                safe = getattr(self._driver, "cancel_safe", None)
                safe(timeout=2) if safe else self._driver.cancel()
            line.shutdown(socket.SHUT_RDWR)  # Frees the thread, should the server be past answering.

    def _kind_of(self, error: Any) -> str:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if not state:
            return super()._kind_of(error)
        return _SQL_STATES.get(state) or _SQL_STATES.get(state[:2], "rejected")


def _array_text(value: Any) -> str:
    if isinstance(value, list):
        return f"{{{','.join(map(_array_text, value))}}}"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return jsontext.dumps(value)


@functools.cache
def _exact_loaders() -> dict[str, Any]:
    """Python's types would turn a month into 30 days, and refuse the date `infinity`."""
    from psycopg.adapt import Loader
    from psycopg.types.string import TextLoader

    class Moment(Loader):
        def load(self, data: Any) -> str:
            text = str(data, "ascii").replace(" ", "T", 1)
            return f"{text}:00" if text[-3] in "+-" else text

    as_text = ("numeric", "date", "time", "interval", "uuid", "inet", "cidr")
    return {**dict.fromkeys(as_text, TextLoader), "timestamp": Moment, "timestamptz": Moment}
