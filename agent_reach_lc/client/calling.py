"""The part of `ReachClient` that makes calls and finds tools."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY, Caller, PrincipalLike
from agent_reach_lc.client.connection import Connection, as_type, context_of
from agent_reach_lc.client.deliveries import Deliveries
from agent_reach_lc.client.listing import Listing
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.discovery.score import Match, Ranking
from agent_reach_lc.errors import GatewayError
from agent_reach_lc.pipeline.approval import DENIED, ask_approver
from agent_reach_lc.pipeline.journal import watched
from agent_reach_lc.pipeline.services import Approver
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.run_config import InRun
from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.shaping.text import refusal

Rule = Callable[[ToolEntry], bool]


class RemoteCalling(InRun):
    _connection: Connection
    _listing: Listing
    _deliveries: Deliveries
    _approver: Approver | None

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
        """Call a tool. A failed call does not raise, even if the gateway is down. `caller` is for adapters."""
        started, caller = time.perf_counter(), self._caller(caller, principal)
        if trace_id and trace_id != caller.trace_id:
            caller = replace(caller, trace_id=trace_id, span_id=None)
        name = jsontext.encodable(str(tool_id))
        body = {"tool_id": name, "arguments": arguments, "idempotency_key": idempotency_key}
        try:
            tool = await self._listing.tool(name)
        except GatewayError as error:
            tool = self._listing.at_hand.get(name)
            if tool is None:
                return refusal(error.code, str(error), tool_id=tool_id)
        if caller.watchers and tool:
            response = await watched(
                tool, arguments, caller, lambda: self._call("/invoke", name, body, caller, tool)
            )
        else:
            response = await self._call("/invoke", name, body, caller, tool)
        response.tool_id, response.duration_ms = tool_id, (time.perf_counter() - started) * 1000
        return response

    invoke = sync_twin(ainvoke)

    async def aact(
        self,
        intent: str,
        arguments: Any = None,
        *,
        domain: str | None = None,
        where: Rule | None = None,
        idempotency_key: str | None = None,
        principal: PrincipalLike | None = None,
    ) -> ReachResponse:
        """Pick a tool and call it. A write runs only on a clear match; otherwise `data` lists the candidates."""
        try:
            body = {
                **await self._search(intent, arguments, domain, where),
                "idempotency_key": idempotency_key,
            }
        except GatewayError as error:
            return refusal(error.code, str(error))
        return await self._call("/reach", intent, body, self._caller(NOBODY, principal), None)

    act = sync_twin(aact)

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
        body = {"handle": handle, "query": query, "search": search, "offset": offset}
        context = context_of(self._caller(caller, principal))
        try:
            return as_type(
                ReachResponse, await self._connection.ask("POST", "/read", {**body, "context": context})
            )
        except ValueError as error:
            return refusal("bad_query", str(error), tool_id=READ_TOOL)
        except GatewayError as error:
            return refusal(error.code, str(error), tool_id=READ_TOOL)

    read = sync_twin(aread)

    async def adiscover(
        self,
        intent: str,
        *,
        k: int = 5,
        domain: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        where: Rule | None = None,
        threshold: float | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> list[Match]:
        """The best tools that the caller may use, best first, as in `Reach.discover`. Raises `GatewayError`."""
        body = {**await self._search(intent, arguments, domain, where), "k": k, "threshold": threshold}
        body["context"], among = context_of(self._caller(caller, principal)), body.get("among")
        if among is not None and len(among) == len((await self._listing.latest()).tools):
            del body["among"]  # The usual case, in which thousands of ids would say nothing.
        matches = as_type(list[Match], await self._connection.ask("POST", "/discover", body))
        kept = [match for match in matches if among is None or match.tool_id in among]
        return Ranking.of(kept, intent, self._listing.at_hand)

    discover = sync_twin(adiscover)

    async def _search(
        self, intent: str, arguments: Any, domain: str | None, where: Rule | None
    ) -> dict[str, Any]:
        """A function cannot travel, so the ids that it accepts do."""
        body = {"intent": jsontext.encodable(intent), "arguments": arguments, "domain": domain}
        if where is None:
            return body
        listed = await self._listing.latest()
        return {**body, "among": [tool_id for tool_id, tool in listed.tools.items() if where(tool)]}

    async def _call(
        self, path: str, subject: str, body: dict[str, Any], caller: Caller, tool: ToolEntry | None
    ) -> ReachResponse:
        while True:
            response = await self._deliveries.deliver(path, subject, body, caller, tool)
            asked = response.approval
            if asked is None or self._approver is None or asked.id in caller.approved:
                return response
            agreed = await ask_approver(self._approver, asked)
            if agreed is None:
                return response
            if not agreed:
                return refusal(*DENIED, tool_id=response.tool_id)
            caller = replace(caller, approved=(*caller.approved, asked.id))
