"""Carries one attempt to a tool of an MCP server."""

from collections.abc import Hashable, Mapping
from typing import Any
from urllib.parse import urlsplit

from mcp.shared import inbound

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.common import with_key
from agent_reach_lc.connectors.http_status import StatusReader
from agent_reach_lc.connectors.mcp.messages import Errand, Fault, Message, SessionLost
from agent_reach_lc.connectors.mcp.meta import IDEMPOTENCY_KEY, TRACEPARENT
from agent_reach_lc.connectors.mcp.results import response_of
from agent_reach_lc.connectors.mcp.sessions import Sessions
from agent_reach_lc.protocol import ReachRequest, ReachResponse, Upstream
from agent_reach_lc.registry.endpoints.mcp import McpEndpoint
from agent_reach_lc.registry.entries import ToolEntry


class McpConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, McpEndpoint)
        self._tool, self._statuses = tool, StatusReader(tool)
        self._endpoint = endpoint = tool.endpoint
        self._target = endpoint.label + urlsplit(endpoint.url or "").path
        self._sessions = resources.shared(
            "mcp", endpoint.identity, make=lambda: Sessions(endpoint, resources.wire)
        )
        self._mirrored = {tuple(path): name for name, path in endpoint.mirrored.items()}

    async def preview(self, request: ReachRequest) -> ReachResponse:
        return ReachResponse(upstream=self._describe(request))

    async def send(self, request: ReachRequest) -> ReachResponse:
        endpoint, attempt = self._endpoint, request.attempt
        attempt.upstream = self._describe(request)
        if endpoint.credential_env and not (attempt.grant and attempt.grant.token):
            message = f"{endpoint.credential_env} needs an auth_ref that gives a token or a key."
            return ReachResponse.failure("credential_error", message)
        meta = {IDEMPOTENCY_KEY: request.upstream_key, TRACEPARENT: request.trace_headers.get(TRACEPARENT)}
        params: dict[str, Any] = {"name": endpoint.tool, "arguments": with_key(self._tool, request)}
        if meta := {key: value for key, value in meta.items() if value}:
            params["_meta"] = meta
        mirrored = inbound.mcp_param_headers(self._mirrored, request.arguments)
        try:
            response = response_of(
                await self.ask("tools/call", params, request, mirrored),
                errors_have_no_effect=endpoint.errors_have_no_effect,
                hides_fields=bool(self._tool.return_schema.strip_fields),
            )
        except Fault as fault:
            # No error is that long, so the write was taken.
            attempt.accepted = fault.error.code == "reply_too_large" and not fault.error.no_effect
            return fault.response()
        attempt.accepted = response.ok
        # Later stages measure and search this, which is far cheaper than walking the values.
        attempt.reply_text = data if isinstance(data := response.data, str) else jsontext.dumps(data)
        return response

    async def ask(
        self,
        method: str,
        params: dict[str, Any],
        request: ReachRequest,
        mirrored: Mapping[str, str] | None = None,
    ) -> Message:
        """Raises `Fault`."""
        tool, attempt = self._tool, request.attempt
        errand = Errand(
            attempt,
            self._endpoint.max_response_bytes,
            self._statuses,
            not tool.is_read,
            request.trace_headers,
        )

        async def once() -> Message:
            with self._sessions.using(self._owner(request), errand, tool.timeout_ms / 1000) as kept:
                return await (await kept.session()).request(method, params, errand, mirrored)

        try:
            return await once()
        except SessionLost:
            attempt.sent = False  # It was turned away unread, so this is its first delivery.
            return await once()

    def _owner(self, request: ReachRequest) -> Hashable:
        """Who may share a session, and so whatever the server keeps in it."""
        endpoint, grant, principal = self._endpoint, request.attempt.grant, request.caller.principal_id
        if endpoint.url:
            return self._tool.auth_ref, principal
        token = grant.token if grant and endpoint.credential_env else None
        return token, principal if endpoint.per_principal else None

    def _describe(self, request: ReachRequest) -> Upstream:
        body = {"name": self._endpoint.tool, "arguments": request.arguments}
        return Upstream("MCP", self._target, request_body=body)
