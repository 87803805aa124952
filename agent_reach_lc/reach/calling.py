"""The part of `Reach` that makes calls."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from agent_reach_lc.caller import (
    NOBODY,
    Caller,
    Principal,
    PrincipalLike,
    WriteMode,
    calling_as,
    current_caller,
    new_id,
)
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.finder import Finder
from agent_reach_lc.pipeline import handles
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.tracing.spans import span


class Calling:
    _services: Services
    _finder: Finder
    _base: Caller

    def context(
        self,
        *,
        principal: PrincipalLike | None = None,
        agent: str | None = None,
        writes: WriteMode = "allow",
        trace_id: str | None = None,
        intent: str | None = None,
        job: str | None = None,
    ) -> AbstractContextManager[Caller]:
        """Set the circumstances of every call made inside a `with` block.

        Args:
            job: The id of a piece of work that may be run again. Each block with this id is a new attempt at
                it, in which the writes of earlier attempts are not sent again.
        """
        caller = Caller.of(principal=principal, agent=agent, writes=writes, trace_id=trace_id, intent=intent)
        return calling_as(replace(caller, attempts={f"job {job}": new_id()}) if job is not None else caller)

    async def ainvoke(
        self,
        tool_id: str,
        arguments: Any = None,
        *,
        idempotency_key: str | None = None,
        trace_id: str | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Call a tool. A failed call does not raise: the response says so. `caller` is for adapters."""
        caller = self._caller(caller, principal)
        response = await self._services.call(
            ReachRequest(tool_id, arguments, caller, idempotency_key, trace_id or "")
        )
        if response.status == "success":
            await self._finder.note_success(tool_id, caller)
        return response

    invoke = sync_twin(ainvoke)

    async def aread(
        self,
        handle: str,
        query: str | None = None,
        *,
        search: str | None = None,
        offset: int = 0,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Read from a result that was cut: apply the JMESPath `query`, then `search`, then `offset`."""
        caller, services = self._caller(caller, principal), self._services
        count = services.options.token_counter
        asked = {"handle": handle, "query": query, "search": search, "offset": offset}
        with span(services, "tool", READ_TOOL, caller=caller, input=asked) as step:
            response = await handles.read(
                services.store.results, handle, caller, count, query, search, offset
            )
            step.set(status=response.status, output=response.text)
        response.tool_id, response.trace_id = READ_TOOL, step.trace_id
        return response

    read = sync_twin(aread)

    def _caller(self, caller: Caller, principal: PrincipalLike | None) -> Caller:
        if principal is not None:
            caller = replace(caller, principal=Principal.of(principal))
        return caller.within(current_caller.get()).within(self._base)
