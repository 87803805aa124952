"""PostgreSQL: held to reading and to its deadline by the transaction's own settings."""

import contextlib
import functools
import json
import math
import os
import socket
from decimal import Decimal
from typing import Any

import sqlalchemy

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import submit
from agent_reach_lc.connectors.common import Login
from agent_reach_lc.connectors.pool import Job
from agent_reach_lc.connectors.sql_databases import Database, OwnTransactions
from agent_reach_lc.connectors.sql_rows import exact_number
from agent_reach_lc.templates import as_text

_INTERVAL_TYPES = (1186, 1187)
_SQL_STATES = {
    "25006": "read_only",
    "57014": "timeout",
    "42501": "forbidden",
    **dict.fromkeys(("40", "55P03"), "unavailable"),
    **dict.fromkeys(("08", "40003", "53", "57", "58", "XX"), "upstream_error"),
}


class Postgres(OwnTransactions):
    has_arrays = True

    def __init__(self, url: str, login: Login, job: Job) -> None:
        super().__init__(url, login, job)
        if self.connection.dialect.driver == "psycopg":
            self._driver.prepare_threshold = None  # A prepared statement does not survive a pooling proxy.
            for name, loader in _exact_loaders().items():
                self._driver.adapters.register_loader(name, loader)
        elif self.connection.dialect.driver == "psycopg2":  # It cannot parse an interval in ISO 8601.
            types = self.connection.dialect.loaded_dbapi.extensions
            types.register_type(types.new_type(_INTERVAL_TYPES, "ISO", lambda text, _: text), self._driver)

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
    def bindable(value: Any, *, as_array: bool = False) -> Any:
        if as_array and isinstance(value, list):
            return _array_text(value)  # As text, it takes the type of whatever it is compared with.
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
    if isinstance(value, str | dict):
        return '"' + as_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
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

    unparsed = ("numeric", "date", "time", "interval", "uuid", "inet", "cidr")
    return {**dict.fromkeys(unparsed, TextLoader), "timestamp": Moment, "timestamptz": Moment}
