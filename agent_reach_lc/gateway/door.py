"""What every request passes first: its token is checked, and only then is its body read, within a cap."""

import time
from functools import cache
from weakref import WeakKeyDictionary

from prometheus_client import Counter, Gauge, Histogram
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach_lc.caller import NOBODY, current_caller
from agent_reach_lc.client.connection import CATALOG_HEADER, LEDGER_HEADER
from agent_reach_lc.gateway.messages import Invoke
from agent_reach_lc.gateway.refusals import REFUSALS, refusal_for
from agent_reach_lc.gateway.rights import Holder
from agent_reach_lc.gateway.routes.calls import invoke
from agent_reach_lc.gateway.state import Gateway
from agent_reach_lc.gateway.visits import BODY, GATEWAY, HOLDER, Visit, refusal
from agent_reach_lc.mcp_server import McpApp, McpService
from agent_reach_lc.mcp_server.asgi import read_body
from agent_reach_lc.pipeline.access import agent_names

OPEN_PATHS = ("/health", "/ready", "/docs", "/openapi.json")
CALLBACKS = "/callbacks"
_MCP_PATHS = ("/mcp", "/mcp/")
_INVOKE = "/invoke"
_UNROUTED = (_INVOKE, *_MCP_PATHS)
_LEDGER, _CATALOG = LEDGER_HEADER.encode(), CATALOG_HEADER.encode()


class Door:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app, self._gateway, metrics = app, gateway, gateway.metrics
        self._mcp_apps: WeakKeyDictionary[Holder, McpApp] = WeakKeyDictionary()
        self._in_flight = 0
        requests = Counter("reach_gateway_requests", "Requests.", ["route", "status"], registry=metrics)
        seconds = Histogram("reach_gateway_request_seconds", "Time to answer.", ["route"], registry=metrics)
        self._meters = cache(lambda route, status: (requests.labels(route, status), seconds.labels(route)))
        for name, meaning, read in (
            ("reach_gateway_requests_in_flight", "Requests being served.", lambda: self._in_flight),
            ("reach_catalog_version", "The version being served.", lambda: gateway.reach.catalog.version),
            (
                "reach_catalog_problem",
                "1 if a newer one is not.",
                lambda: bool(gateway.reach.catalog.problem),
            ),
        ):
            Gauge(name, meaning, registry=metrics).set_function(read)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None
        gateway, started, status = self._gateway, time.perf_counter(), 500
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        holder = scope[HOLDER] = self._holder_of(scope)
        scope[GATEWAY] = gateway

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], [*message["headers"], (_LEDGER, gateway.ledger.encode())]
                message["headers"] = (
                    [*headers, (_CATALOG, gateway.tag_for(holder).encode())] if holder else headers
                )
            await send(message)

        # Whatever context the server was started in must lend nothing to a request.
        context = current_caller.set(NOBODY)
        self._in_flight += 1
        try:
            app = await self._app_for(path, holder, scope, receive)
            await app(scope, receive, stamped)
        finally:
            current_caller.reset(context)
            self._in_flight -= 1
            route = path if path in _UNROUTED else getattr(scope.get("route"), "path", "other")
            requests, seconds = self._meters(route, status)
            requests.inc()
            seconds.observe(time.perf_counter() - started)

    def _holder_of(self, scope: Scope) -> Holder | None:
        for name, value in scope["headers"]:
            if name == b"authorization" and value[:7].lower() == b"bearer ":
                return self._gateway.tokens.holder(value[7:].strip())
        return None

    async def _app_for(self, path: str, holder: Holder | None, scope: Scope, receive: Receive) -> ASGIApp:
        if holder is None and path not in OPEN_PATHS and not path.startswith(f"{CALLBACKS}/"):
            refused = refusal(
                401, "unauthorized", "The gateway wants a valid token, as `Authorization: Bearer ...`."
            )
            refused.headers["www-authenticate"] = "Bearer"
            return refused
        # Checked here, as the pipeline would excuse the name for a chain that the token itself can claim.
        held_to = holder.entry.agent if holder and path not in OPEN_PATHS else None
        if held_to and (complaint := agent_names(self._gateway.services).complaint(held_to)):
            return refusal(403, "access_denied", f"The token is held to an agent (see `agent`). {complaint}")
        if holder and path in _MCP_PATHS:
            try:
                holder.need("call")
            except PermissionError as error:
                return refusal(403, "access_denied", str(error))
            return self._mcp_app(holder)
        body = await self._body(receive) if scope["method"] != "GET" else b""
        if isinstance(body, Response):
            return body
        scope[BODY] = body
        if path == _INVOKE and scope["method"] == "POST" and (answer := await _invoked(scope)):
            return answer
        # Every body is JSON, whatever `curl -d` calls it. No browser's form can carry a token, so that is safe.
        headers = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*headers, (b"content-type", b"application/json")]
        return self._app

    async def _body(self, receive: Receive) -> bytes | Response:
        cap = self._gateway.settings.max_request_bytes
        try:
            body = await read_body(receive, cap)
        except TimeoutError:
            return refusal(408, "timeout", "The request's body did not arrive whole.")
        if body is None:
            return refusal(413, "request_too_large", f"A request can be at most {cap:,} bytes.")
        return body

    def _mcp_app(self, holder: Holder) -> McpApp:
        if holder not in self._mcp_apps:
            reach, cap = self._gateway.reach, self._gateway.settings.max_request_bytes
            service = McpService(reach, holder.entry.tools, must_match=False)
            self._mcp_apps[holder] = McpApp(
                service, caller_of=lambda scope: scope[HOLDER].caller, max_request_bytes=cap
            )
        return self._mcp_apps[holder]


async def _invoked(scope: Scope) -> Response | None:
    """Runs a well-formed call's route directly, as FastAPI's way there would slow the busiest one."""
    visit = Visit(scope)
    try:
        call = Invoke.model_validate(await visit.json())
    except ValueError:
        return None
    try:
        return await invoke(visit, call)
    except REFUSALS as error:
        return await refusal_for(visit, error)
