"""Runs one SQL statement in a transaction of its own.

A write takes effect only at COMMIT, so it counts as sent only from then: a fault or a timeout before that
provably changed nothing.
"""

import base64
import contextlib
import functools
from typing import Any

from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.common import login_for, note_more, too_large, with_key
from agent_reach_lc.connectors.pool import Job, NotSent, Pool, may_refuse
from agent_reach_lc.connectors.sql_rows import Rows, read_rows
from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.protocol import ReachRequest, ReachResponse, Upstream
from agent_reach_lc.registry.checks import declared_arguments
from agent_reach_lc.registry.endpoints.sql import SqlEndpoint
from agent_reach_lc.registry.endpoints.sql_text import IS_ABSENT
from agent_reach_lc.registry.entries import ToolEntry

try:
    import sqlalchemy
except ImportError:
    raise MissingExtra("sql") from None

from agent_reach_lc.connectors.sql_databases import Database
from agent_reach_lc.connectors.sql_postgres import Postgres
from agent_reach_lc.connectors.sql_sqlite import Sqlite

_DATABASES: dict[str, type[Database]] = {"postgresql": Postgres, "sqlite": Sqlite}


class SqlConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, SqlEndpoint)
        self._tool, self._endpoint, self._is_read = tool, tool.endpoint, tool.is_read
        endpoint, statement = tool.endpoint, tool.endpoint.statement
        self._kind = _DATABASES.get(endpoint.address.family, Database)
        text = statement.text_with_arrays() if self._kind.has_arrays else statement.text
        if statement.only_selects and self._is_read:
            text = self._kind.limited(text, endpoint.max_rows + 1)
        expanded = () if self._kind.has_arrays else statement.lists
        lists: list[Any] = [sqlalchemy.bindparam(name, expanding=True) for name in expanded]
        self._clause = sqlalchemy.text(text).bindparams(*lists)
        self._assigned = [name for name in statement.assigned() if name != tool.idempotency.body_field]
        self._arrays = statement.arrays()
        self._binary = {name for name, schema in declared_arguments(tool).items() if _is_binary(schema)}
        # A database in memory is its one connection.
        in_memory = self._kind is Sqlite and endpoint.address.path in ("", "/", "/:memory:")
        size = 1 if in_memory else endpoint.max_connections
        self._pool: Pool[Database] = resources.shared(
            "sql", endpoint.url, size, make=lambda: Pool(size, is_lasting=in_memory)
        )

    def _describe(self, arguments: dict[str, Any]) -> Upstream:
        body = {"query": self._endpoint.query, "parameters": arguments}
        return Upstream("SQL", self._endpoint.upstream, request_body=body)

    @may_refuse
    async def preview(self, request: ReachRequest) -> ReachResponse:
        self._values(request)
        return ReachResponse(upstream=self._describe(request.arguments))

    @may_refuse
    async def send(self, request: ReachRequest) -> ReachResponse:
        attempt = request.attempt
        values, login = self._values(request), login_for(self._endpoint.address, attempt)
        attempt.upstream = self._describe(with_key(self._tool, request))
        connect = functools.partial(self._kind, self._endpoint.url, login)
        return await self._pool.run(attempt, login, connect, functools.partial(self._run, values))

    def _values(self, request: ReachRequest) -> dict[str, Any]:
        statement, arguments = self._endpoint.statement, with_key(self._tool, request)
        for name in request.arguments:
            if name not in statement.names:
                raise NotSent("invalid_arguments", f"`{name[:60]}` is not a parameter of the query.")
        for name in self._assigned:
            if name not in arguments:
                raise NotSent(
                    "invalid_arguments", f"`{name}` is missing. Without it the column would be emptied."
                )
        absences = {name + IS_ABSENT: int(arguments.get(name) is None) for name in statement.tested}
        return {name: self._value(name, arguments.get(name)) for name in statement.names} | absences

    def _value(self, name: str, value: Any) -> Any:
        statement = self._endpoint.statement
        if name in statement.lists:
            if value is None and name not in statement.tested:  # Empty, it would make NOT IN match every row.
                raise NotSent("invalid_arguments", f"`{name}` is missing. Give a list.")
            items = value if isinstance(value, list) else [] if value is None else [value]
            if self._kind.has_arrays:
                return self._kind.bindable(items, as_array=True)
            return list(map(self._kind.bindable, items))
        if name in self._binary and isinstance(value, str):
            try:
                return base64.b64decode(value, validate=True)
            except ValueError:
                raise NotSent("invalid_arguments", f"`{name}` must be in base64.") from None
        return self._kind.bindable(value, as_array=name in self._arrays)

    def _run(self, values: dict[str, Any], job: Job, database: Database) -> ReachResponse:
        limits = (self._endpoint.max_rows, self._endpoint.max_response_bytes)
        try:
            database.begin(job, is_read=self._is_read)
            if self._is_read or not database.undoes_everything:
                job.depart()
            names, cursor = database.execute(self._clause, values)
            with contextlib.closing(cursor):
                rows = read_rows(names, cursor, *limits, drain=not self._is_read) if names else None
                count = rows.count if rows else cursor.rowcount
            if not self._is_read:
                if not job.attempt.sent:
                    job.depart()
                database.commit()
                job.attempt.accepted = True
        except NotSent:
            raise
        except Exception as error:
            return database.failure(error, job, may_have_landed=job.attempt.sent and not self._is_read)
        finally:
            if not job.attempt.accepted:
                database.roll_back()
        return self._response(job, rows, count)

    def _response(self, job: Job, rows: Rows | None, count: int) -> ReachResponse:
        if rows and rows.text is None:
            return too_large(self._endpoint.max_response_bytes)
        job.attempt.reply_text = rows.text if rows else ""
        if self._is_read:
            response = ReachResponse(data=rows.values if rows else [])
        else:
            # A SELECT that calls a function tells nothing of how many rows the function changed.
            is_counted = count >= 0 and not self._endpoint.statement.only_selects
            data: dict[str, Any] = {"rows_affected": count} if is_counted else {}
            response = ReachResponse(data={**data, "rows": rows.values} if rows else data or None)
        if rows and rows.count > len(rows.values):
            note_more(response, self._tool, f"{len(rows.values):,} rows")
        return response


def _is_binary(schema: Any) -> bool:
    return isinstance(schema, dict) and (
        schema.get("contentEncoding") == "base64" or schema.get("format") == "byte"
    )
