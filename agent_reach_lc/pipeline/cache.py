"""Serves a read again while it is fresh, and joins identical reads that are under way.

Each upstream has a generation, which every write advances. A result counts as fresh, and a read under way can
be joined, only within the generation in which that read began.
"""

import asyncio
import contextlib
import time
from concurrent.futures import Future
from typing import TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.errors import CredentialError, StoreError
from agent_reach_lc.pipeline.records import from_record, to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Source, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.text import age
from agent_reach_lc.store.interfaces import CachedRead

MAX_CACHED_RESULT = 4 << 20
_Flight: TypeAlias = Future[str | None]
"""The recorded response of a read under way; None if its joiners must make their own."""
_DOUBTS = ("incomplete:", "low_quality:", "page_failed:")


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.is_read:
        return _CachedReads(tool, services) if tool.cache and not tool.calls_back else None
    upstream, cache, unannounced = _upstream_of(tool), services.store.cache, _unannounced(services)
    is_cached = any(
        other.cache and _upstream_of(other) == upstream for other in services.registry.tools.values()
    )
    if not is_cached and not services.store.is_shared:
        return None

    async def advance() -> None:
        try:
            await cache.advance(upstream)
        except StoreError:
            unannounced.add(upstream)

    async def invalidate(request: ReachRequest, call: Next) -> ReachResponse:
        if is_cached and services.store.is_shared:
            await advance()  # Before too, in case this process does not live to see the end.
        try:
            return await call(request)
        finally:
            await advance()

    return invalidate


def _upstream_of(tool: ToolEntry) -> str:
    # Python tools may share any state, so unless they name an upstream they count as one.
    return tool.upstream_name or "python"


def _version_of(tool: ToolEntry) -> str:
    # A function counts by its identity, so its results are not shared with another process.
    return jsontext.digest(repr(tool.model_dump(warnings=False)))


def _unannounced(services: Services) -> set[str]:
    """Upstreams that were written to while the store was down."""
    return services.shared("unannounced", make=set)


class _CachedReads:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        assert tool.cache is not None
        self._policy, self._store = tool.cache, services.store.cache
        self._upstream, self._unannounced = _upstream_of(tool), _unannounced(services)
        self._credential = services.credential_of(tool)
        self._version, self._timeout_s = _version_of(tool), tool.timeout_ms / 1000
        self._kept_s = tool.cache.ttl_s + tool.cache.stale_if_error_s
        self._flights: dict[tuple[str, int], _Flight] = {}

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        try:
            key = await self._key(request)
            if self._upstream in self._unannounced:
                await self._store.advance(self._upstream)
                self._unannounced.discard(self._upstream)
            entry, generation = await self._store.get(key, self._upstream)
        except (StoreError, CredentialError, TimeoutError):
            return await call(request)
        if entry and entry.generation == generation and time.time() - entry.stored_at < self._policy.ttl_s:
            return _recalled(entry.result, "cache")
        response = await self._lead_or_join(request, call, key, generation)
        elapsed = time.time() - entry.stored_at if entry else 0.0
        if entry and response.error and self._policy.stale_if_error_s and elapsed < self._kept_s:
            request.stale = _recalled(entry.result, "stale")
            changed = "" if entry.generation == generation else " It is from before a later write."
            cause = f"The service is down ({response.error.code})"
            request.stale.doubt("stale", f"{cause}, so this result is {age(elapsed)} old.{changed} Say so.")
        return response

    async def _key(self, request: ReachRequest) -> str:
        principal, secrets = request.caller.principal, None
        if self._credential:
            async with asyncio.timeout(self._timeout_s):
                secrets = await self._credential.reveal(principal)
        # Attributes are part of it, because validation and Python tools can see them.
        who = principal and repr(sorted(principal.as_dict().items(), key=lambda item: str(item[0])))
        return jsontext.digest(self._version, who, secrets, request.arguments)

    async def _lead_or_join(
        self, request: ReachRequest, call: Next, key: str, generation: int
    ) -> ReachResponse:
        mine: _Flight = Future()
        mine.set_running_or_notify_cancel()  # A joiner that gives up must not cancel it for the others.
        flight = self._flights.setdefault((key, generation), mine)
        if flight is not mine:
            joined = await asyncio.wrap_future(flight)
            if joined is None:
                return await call(request)
            shared = _recalled(joined, "cache")
            shared.source = "cache" if shared.ok else "live"
            return shared
        recorded = None
        try:
            response = await call(request)
            if rough_length(response.data, MAX_CACHED_RESULT) <= MAX_CACHED_RESULT:
                recorded = jsontext.dumps(to_record(response))
            if recorded and response.ok and not any(w.startswith(_DOUBTS) for w in response.warnings):
                now = time.time()
                with contextlib.suppress(StoreError):
                    await self._store.put(key, CachedRead(recorded, now, generation), now + self._kept_s)
            return response
        finally:
            del self._flights[key, generation]
            mine.set_result(recorded)


def _recalled(recorded: str, source: Source) -> ReachResponse:
    return from_record(jsontext.loads(recorded), source)
