"""State that outlives a call: the ledger, the cache, limits, history, cut results and learned intents."""

from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.store.sqlite import open_sqlite

_SQLITE = "sqlite:///"


def open_store(url: str | None) -> Store:
    """Open `sqlite:///relative/path` or `sqlite:////absolute/path`; with None, a store in memory."""
    if url is not None and (not str(url).startswith(_SQLITE) or url == _SQLITE):
        # The URL is not quoted, as it may hold a password.
        raise StoreError("A store is given as sqlite:///relative/path.db or sqlite:////absolute/path.db.")
    return open_sqlite(url.removeprefix(_SQLITE) if url else ":memory:")
