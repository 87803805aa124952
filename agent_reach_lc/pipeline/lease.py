"""Leases, by which one agent at a time holds a task, and the stage that refuses a late holder's writes."""

import time
from collections.abc import Awaitable
from typing import Any, Protocol

from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.store.interfaces import Documents

LEASE_ENDED = ("lease_ended", "You no longer hold this task, so nothing was sent. Stop working on it.")
_KIND = "lease"
_FORMAT = 1
_FENCED_FOR_S = 7 * 86_400


class Leases(Protocol):
    async def hold(self, task: str, lease: str, seconds: float, *, is_new: bool) -> bool:
        """Take a task that nobody holds, or extend a lease that still lasts. Says whether it is now held."""

    async def release(self, task: str, lease: str, *, has_stopped: bool) -> bool:
        """End a lease, and say whether it had lasted. `has_stopped` promises that its holder calls no more."""


class StoredLeases:
    """A record is `is_fenced` if a late holder may be at large. It then outlives the lease, to refuse them."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    async def hold(self, task: str, lease: str, seconds: float, *, is_new: bool) -> bool:
        def step(record: Any) -> tuple[bool, Any]:
            now = time.time()
            is_free = record is None or record["until"] <= now
            if not (_lasts(record, lease) or (is_new and is_free)):
                return False, ...
            is_fenced = record is not None and (is_free or record["is_fenced"])
            return True, {"version": _FORMAT, "lease": lease, "until": now + seconds, "is_fenced": is_fenced}

        return await self._documents.update(_KIND, task, step, time.time() + seconds + _FENCED_FOR_S)

    async def release(self, task: str, lease: str, *, has_stopped: bool) -> bool:
        def step(record: Any) -> tuple[bool, Any]:
            if not _lasts(record, lease):
                return False, ...
            return True, None if has_stopped and not record["is_fenced"] else {**record, "until": 0}

        return await self._documents.update(_KIND, task, step, time.time() + _FENCED_FOR_S)


def _lasts(record: Any, lease: str) -> bool:
    return bool(record and record["lease"] == lease and record["until"] > time.time())


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.is_read:
        return None

    async def checked(request: ReachRequest, call: Next) -> ReachResponse:
        for task, lease in request.caller.leases.items():
            try:
                record = await services.store.documents.get(_KIND, task)
            except StoreError:
                return ReachResponse.failure(
                    "store_down", "The lease cannot be checked, so nothing was sent."
                )
            # With no record, the lease is another store's: an agent may use several registries.
            if record and not _lasts(record, lease):
                await services.events.emit(LEASE_ENDED[0], request, "A late holder of a task tried to write.")
                return ReachResponse.failure(*LEASE_ENDED)
        return await call(request)

    def lease(request: ReachRequest, call: Next) -> Awaitable[ReachResponse]:
        return checked(request, call) if request.caller.leases else call(request)

    return lease
