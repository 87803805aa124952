"""The store on Redis, which many machines can share."""

from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.store.interfaces import Broker, Store

try:
    from agent_reach_lc.store.redis.address import Address
except ImportError as error:
    raise MissingExtra("redis") from error

from agent_reach_lc.store.redis.knowledge import RedisKnowledge
from agent_reach_lc.store.redis.ledger import RedisLedger
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.meters import RedisMeters
from agent_reach_lc.store.redis.tables import (
    RedisCache,
    RedisDocuments,
    RedisHistory,
    RedisResults,
)
from agent_reach_lc.store.redis.traces import RedisTraces


def open_redis(url: str) -> Store:
    link = Link(Address.of(url))
    return Store(
        RedisLedger(link),
        RedisCache(link),
        RedisMeters(link),
        RedisHistory(link),
        RedisResults(link),
        RedisKnowledge(link),
        RedisDocuments(link),
        RedisTraces(link),
        is_shared=True,
        close=link.close,
        broker=Broker(link.address.queue_url, link.address.prefix),
    )
