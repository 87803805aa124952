"""The store on SQLite, in memory or in a file."""

from pathlib import Path

from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.store.sqlite.database import Database
from agent_reach_lc.store.sqlite.documents import SqliteDocuments
from agent_reach_lc.store.sqlite.knowledge import SqliteKnowledge
from agent_reach_lc.store.sqlite.ledger import SqliteLedger
from agent_reach_lc.store.sqlite.tables import SqliteCache, SqliteHistory, SqliteMeters, SqliteResults
from agent_reach_lc.store.sqlite.traces import SqliteTraces


def open_sqlite(location: str) -> Store:
    database = Database(None if location == ":memory:" else Path(location).expanduser().absolute())
    traces = SqliteTraces(database.path)

    def close() -> None:
        database.close()
        traces.close()

    return Store(
        SqliteLedger(database),
        SqliteCache(database),
        SqliteMeters(database),
        SqliteHistory(database),
        SqliteResults(database),
        SqliteKnowledge(database),
        SqliteDocuments(database),
        traces,
        is_shared=database.path is not None,
        close=close,
    )
