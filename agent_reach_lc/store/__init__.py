"""State that outlives a call: the ledger, the cache, limits, history, cut results and learned intents."""

from pathlib import Path

from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.database import Database
from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.store.sqlite_knowledge import SqliteKnowledge
from agent_reach_lc.store.sqlite_ledger import SqliteLedger
from agent_reach_lc.store.sqlite_tables import SqliteCache, SqliteHistory, SqliteMeters, SqliteResults

_SQLITE = "sqlite:///"


def open_store(url: str | None) -> Store:
    """Open `sqlite:///relative/path` or `sqlite:////absolute/path`; with None, a store in memory."""
    if url is not None and (not str(url).startswith(_SQLITE) or url == _SQLITE):
        # The URL is not quoted, as it may hold a password.
        raise StoreError("A store is given as sqlite:///relative/path.db or sqlite:////absolute/path.db.")
    location = url.removeprefix(_SQLITE) if url else ":memory:"
    database = Database(None if location == ":memory:" else Path(location).expanduser().absolute())
    return Store(
        SqliteLedger(database),
        SqliteCache(database),
        SqliteMeters(database),
        SqliteHistory(database),
        SqliteResults(database),
        SqliteKnowledge(database),
        is_shared=database.path is not None,
        close=database.close,
    )
