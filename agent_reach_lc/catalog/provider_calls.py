"""Carries a call to a registered provider: only to allowed addresses, and with what must hold across the hop."""

import json
from dataclasses import dataclass, replace
from typing import Any

from agent_reach_lc.caller import MAX_CHAIN
from agent_reach_lc.catalog.registration import ProviderEndpoint
from agent_reach_lc.catalog.tickets import CALLER_HEADER, TICKET_HEADER, Tickets
from agent_reach_lc.connectors.http import HttpConnector
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Grant, ReachRequest, ReachResponse
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.wire import Wire
from agent_reach_lc.wire.allowlist import Allowlist
from agent_reach_lc.wire.pooled import PooledWire


@dataclass(frozen=True)
class _Guarded:
    """Resources whose wire keeps a pool of its own for each allowlist, so no connection is ever borrowed."""

    services: Services
    networks: tuple[str, ...]

    def wire(self) -> Wire:
        return self.shared("guarded wire", self.networks, make=lambda: PooledWire(Allowlist(self.networks)))  # type: ignore[no-any-return]

    def shared(self, *key: Any, make: Any) -> Any:
        return self.services.shared(*key, make=make)


class ProviderConnector:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        assert isinstance(tool.endpoint, ProviderEndpoint)
        self._http = HttpConnector(tool, _Guarded(services, tool.endpoint.networks))
        self._link = f"provider {tool.tool_id}"
        self._tickets = services.shared(
            "tickets", tool.tool_id, make=lambda: Tickets(services.store.documents, tool.tool_id)
        )

    async def preview(self, request: ReachRequest) -> ReachResponse:
        return await self._http.preview(request)

    async def send(self, request: ReachRequest) -> ReachResponse:
        caller, attempt = request.caller, request.attempt
        chain = (*caller.chain, self._link)
        if self._link in caller.chain:
            return ReachResponse.failure("cycle", f"The calls go round in a circle: {' -> '.join(chain)}.")
        if len(chain) > MAX_CHAIN:
            message = f"The work has passed through more than {MAX_CHAIN} agents: {' -> '.join(chain)}."
            return ReachResponse.failure("too_deep", message)
        try:
            ticket = await self._tickets.current()
        except StoreError:
            return ReachResponse.failure("store_down", "The call cannot be vouched for, so it was not sent.")
        told = {
            "principal": caller.principal and caller.principal.id,
            "writes": caller.writes,
            "trace_id": request.trace_id,
            "chain": chain,
        }
        # As part of the grant, these follow no redirect to another origin.
        own, grant = attempt.grant, attempt.grant or Grant(())
        headers = {**grant.headers, TICKET_HEADER: ticket, CALLER_HEADER: json.dumps(told)}
        attempt.grant, attempt.secrets = replace(grant, headers=headers), (*attempt.secrets, ticket)
        try:
            response = await self._http.send(request)
        finally:
            attempt.grant = own
        if response.error and response.error.code == "unauthorized":
            self._tickets.discard(ticket)
        if ticket in (attempt.reply_text or ""):
            response.data = redactor_for((ticket,)).value(response.data)
        return response
