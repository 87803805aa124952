"""The part of `Reach` that makes calls."""

from typing import Any

from agent_reach_lc.caller import (
    NOBODY,
    Caller,
    PrincipalLike,
)
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.finder import Finder
from agent_reach_lc.pipeline import handles
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.run_config import InRun, calling_node, current_config, node_execution
from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.tracing.spans import span


class Calling(InRun):
    _services: Services
    _finder: Finder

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
        token = calling_node.set(node_execution(current_config()))
        try:
            response = await self._services.call(
                ReachRequest(tool_id, arguments, caller, idempotency_key, trace_id or "")
            )
        finally:
            calling_node.reset(token)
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
