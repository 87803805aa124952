"""Checks that a Redis server is set up to keep the ledger, and that what it holds is in our format."""

import time
import warnings
from collections.abc import Callable
from typing import Any

from redis.exceptions import ResponseError

from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.redis.address import Address

FORMAT = 1
_OLDEST = (6, 2)


class DurabilityWarning(UserWarning):
    """Redis may lose the ledger's last records when it stops."""


def check(ask: Callable[..., Any], address: Address) -> int:
    """Returns the server's `maxmemory`, or 0. Raises `StoreError` for one that would lose records as it runs."""
    info = _info(ask)
    limit, policy = int(info.get("maxmemory", 0)), info.get("maxmemory_policy", "")
    version = tuple(map(int, info.get("redis_version", "0").split(".")[:2]))
    faults = {
        "is older than 6.2": version < _OLDEST,
        "is a cluster. Use a single primary": info.get("cluster_enabled") == "1",
        "is a replica. Use its primary": info.get("role") == "slave",
        f"has maxmemory-policy {policy}, which would drop records of writes. Set it to noeviction": (
            limit and policy.startswith("allkeys")
        ),
    }
    for fault, is_found in faults.items():
        if is_found:
            raise StoreError(f"Redis at {address.name} {fault}.")
    key = f"{address.prefix}:format"
    if ask("GET", key) is None:
        ask("SET", key, FORMAT, "NX")
    if (found := ask("GET", key).decode(errors="replace")) != str(FORMAT):
        raise StoreError(
            f"The store in Redis at {address.name} is of format {found:.20}; this release reads {FORMAT}."
        )
    if weakness := _weakness(ask, info):
        message = (
            f"Redis at {address.name} has {weakness}. If it crashes, it forgets recent writes and tasks, and a "
            "write may then be repeated. Set appendonly yes and appendfsync always."
        )
        warnings.warn(message, DurabilityWarning, stacklevel=1)
    return limit


def forgetful_until(ask: Callable[..., Any]) -> float:
    """When it last started, if it can have come back without its last records; otherwise 0."""
    info = _info(ask)
    return time.time() - int(info.get("uptime_in_seconds", 0)) if _weakness(ask, info) else 0


def _info(ask: Callable[..., Any]) -> dict[str, str]:
    # Hosted servers often turn CONFIG off, and INFO says nearly as much.
    lines = ask("INFO").decode(errors="replace").splitlines()
    return {name: value for name, _, value in (line.partition(":") for line in lines)}


def _weakness(ask: Callable[..., Any], info: dict[str, str]) -> str | None:
    if info.get("aof_enabled") != "1":
        return "appendonly no"
    try:
        _, syncing = ask("CONFIG", "GET", "appendfsync")
    except (ResponseError, ValueError):
        return None
    return None if syncing == b"always" else f"appendfsync {syncing.decode()}"
