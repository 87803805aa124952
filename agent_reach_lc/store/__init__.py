"""State that outlives a call: the ledger, the cache, limits, history, cut results, intents, tasks and traces."""

from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.store.sqlite import open_sqlite

_SQLITE = "sqlite:///"


def open_store(url: str | None) -> Store:
    """Open `sqlite:///path`, `redis://...` or `rediss://...`; with None, a store in memory."""
    if url is None:
        return open_sqlite(":memory:")
    url = str(url).strip()
    if url.lower().startswith(("redis://", "rediss://")):
        from agent_reach_lc.store.redis import open_redis

        return open_redis(url)
    if not url.startswith(_SQLITE) or url == _SQLITE:
        # The URL is not quoted, as it may hold a password.
        raise StoreError(
            "A store is given as sqlite:///relative/path.db, sqlite:////absolute/path.db or redis://host:port/0."
        )
    return open_sqlite(url.removeprefix(_SQLITE))
