"""A request as the routes see it, and the replies that they give."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, Principal
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.gateway.messages import Context, Refusal
from agent_reach_lc.gateway.rights import Holder, Right
from agent_reach_lc.gateway.state import Gateway
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.reach import Reach
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.tracing.ids import caller_from

HOLDER, BODY, GATEWAY = "reach.holder", "reach.body", "reach.gateway"
_NO_CLAIMS = Context()


class Refused(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Visit(Request):
    """The door has checked its token and read its body."""

    @property
    def holder(self) -> Holder:
        holder: Holder = self.scope[HOLDER]
        return holder

    @property
    def gateway(self) -> Gateway:
        gateway: Gateway = self.scope[GATEWAY]
        return gateway

    def reach(self, right: Right) -> Reach:
        self.holder.need(right)
        return self.gateway.reach

    def caller(self, context: Context | None) -> Caller:
        """Raises `PermissionError` for a claim that the token has no right to."""
        holder, claims = self.holder, context or _NO_CLAIMS
        if claims.approved:
            holder.need("approve")
        place = claims if claims.span_id else caller_from(self.headers, trace_id=claims.trace_id)
        return Caller(
            holder.principal(Principal.of(claims.principal)),
            holder.agent(claims.agent),
            claims.writes,
            place.trace_id,
            claims.intent,
            claims.attempts,
            claims.approved,
            place.span_id,
            claims.chain,
            {holder.task(task): lease for task, lease in claims.leases.items()},
        ).within(holder.caller)

    def as_principal(self, claimed: str | None) -> Caller:
        return Caller(self.holder.principal(Principal.of(claimed or None)))

    def scope_for(self, claimed: str | None) -> str | None:
        """Whose records are read. An auditor reads anyone's, and with None, everyone's."""
        return claimed if "audit" in self.holder.rights else self.as_principal(claimed).principal_id

    async def answer(self, response: ReachResponse) -> Response:
        if "audit" not in self.holder.rights:
            # Secrets are masked, but the request still maps what lies behind the gateway.
            response.upstream = None
            response.data = None if response.error and response.error.code == "dry_run" else response.data
        if response.handle is None or rough_length(response.data, jsontext.LARGE_TEXT) <= jsontext.LARGE_TEXT:
            return reply(response)
        fields = {name: getattr(response, name) for name in response.__slots__}
        return reply((await in_thread(jsontext.dumps_sharing_gil, fields)).encode())

    async def body(self) -> bytes:
        body: bytes = self.scope[BODY]
        return body

    async def json(self) -> Any:
        text = self.scope[BODY].decode("utf-8-sig")
        return (
            await in_thread(jsontext.loads, text) if len(text) > jsontext.LARGE_TEXT else jsontext.loads(text)
        )


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_visit(request: Request) -> Response:
            return await handle(Visit(request.scope, request.receive))

        return handle_visit


def router(tag: str) -> APIRouter:
    refusals: Any = {status: {"model": Refusal} for status in (400, 401, 403, 404, 409, 413, 422, 503)}
    return APIRouter(tags=[tag], route_class=_Route, responses=refusals)


def reply(value: Any, status: int = 200) -> Response:
    """It is written here, as FastAPI would first copy and check the whole value."""
    content = value if isinstance(value, bytes) else jsontext.dumps(value).encode()
    return Response(content, status, media_type="application/json")


def refusal(status: int, code: str, message: str, **details: Any) -> Response:
    return reply({"error": {"code": code, "message": jsontext.encodable(message), **details}}, status)
