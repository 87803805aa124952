"""A connection to a database, its transactions, and what its errors mean for a call."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy
from sqlalchemy import exc

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.common import Login, quoted
from agent_reach_lc.connectors.pool import Job, NotSent, Stale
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
_PASSING = ("timeout", "unavailable", "upstream_error", "connection_lost")


class Database:
    """Any database that SQLAlchemy knows. A read is rolled back; nothing more is enforced."""

    undoes_everything = False
    """Whether a statement that is never committed is known to leave no trace."""
    has_arrays = False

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
            reason = _first_line(error.orig, job)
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
    def bindable(value: Any, *, as_array: bool = False) -> Any:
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
        said = "" if kind == "timeout" else f" It said: {_first_line(cause, job)}"
        code = "forbidden" if kind == "read_only" else kind
        message = f"{_OPENINGS[kind]}{undone}{said}"
        return ReachResponse.failure(code, message, retryable=kind in _PASSING, no_effect=no_effect)

    def _kind_of(self, error: Any) -> str:
        names = {kind.__name__ for kind in type(error).__mro__}
        return "rejected" if names & {"IntegrityError", "DataError", "ProgrammingError"} else "upstream_error"


def _first_line(error: object, job: Job) -> str:
    """The later lines quote the row, whose values the tool may not be meant to show."""
    return quoted(str(error).partition("\n")[0], job.attempt)


class OwnTransactions(Database):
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
