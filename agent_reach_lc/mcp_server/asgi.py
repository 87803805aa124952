"""Streamable HTTP, with no state between requests.

A well-formed `tools/call` is answered here, as the SDK's general path costs more than the call itself.
Every other request, and every doubtful one, goes to the SDK.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER, InboundModernRoute, classify_inbound_request
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic_core import from_json, to_json
from starlette.types import Message, Receive, Scope, Send

from agent_reach_lc.caller import Caller
from agent_reach_lc.mcp_server.results import result_of
from agent_reach_lc.mcp_server.service import McpService
from agent_reach_lc.redaction import outline_of

logger = logging.getLogger("agent_reach_lc")

_CALLER = "agent_reach_lc.caller"
_BODY_WITHIN_S = 60
_JSON = "application/json"


class McpApp:
    """An ASGI application that answers at whatever path it is given. It needs no lifespan.

    Args:
        caller_of: Says who sends a request, from its ASGI scope. For None, the request gets a 401.
        max_request_bytes: A larger request gets a 413.
    """

    def __init__(
        self,
        service: McpService,
        *,
        caller_of: Callable[[Scope], Caller | None],
        max_request_bytes: int = 4 * 1024 * 1024,
    ) -> None:
        self._service, self._caller_of, self._max_bytes = service, caller_of, max_request_bytes
        self._server = service.sdk_server(lambda context: context.request.scope[_CALLER])  # type: ignore[union-attr]
        self._stamp = {types.SERVER_INFO_META_KEY: self._server.server_info_stamp}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if (caller := self._caller_of(scope)) is None:
            await _refuse(send, 401, "A token is needed.", (b"www-authenticate", b"Bearer"))
        elif (body := await self._read(receive)) is None:
            await _refuse(send, 413, f"The request is larger than {self._max_bytes:,} bytes.")
        elif call := _plain_call(scope, body):
            await _reply(send, 200, await self._answer(*call, caller))
        else:
            await self._through_sdk({**scope, _CALLER: caller}, body, receive, send)

    async def _read(self, receive: Receive) -> bytes | None:
        """None if the body is too large, and empty if it never came whole."""
        try:
            return await read_body(receive, self._max_bytes)
        except TimeoutError:
            return b""

    async def _answer(self, request: dict[str, Any], is_modern: bool, caller: Caller) -> dict[str, Any]:
        params, reply = request["params"], {"jsonrpc": "2.0", "id": request["id"]}
        try:
            response = await self._service.call(
                params["name"], params.get("arguments"), params.get("_meta", {}), caller
            )
        except Exception as error:
            logger.error("An MCP call broke with %s", outline_of(error))
            return {**reply, "error": {"code": types.INTERNAL_ERROR, "message": "Internal server error"}}
        result = reply["result"] = result_of(response)
        if is_modern:
            result["resultType"] = "complete"
            result["_meta"].update(self._stamp)
        return reply

    async def _through_sdk(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        manager = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=self._max_bytes
        )
        async with manager.run():
            await manager.handle_request(scope, replay, send)


async def read_body(receive: Receive, max_bytes: int) -> bytes | None:
    """None if it is too large. Raises `TimeoutError` if it does not come whole."""
    chunks, size = [], 0
    async with asyncio.timeout(_BODY_WITHIN_S):
        while (message := await receive())["type"] == "http.request":
            chunks.append(chunk := message.get("body", b""))
            if (size := size + len(chunk)) > max_bytes:
                return None
            if not message.get("more_body"):
                return b"".join(chunks)
    raise TimeoutError


def _plain_call(scope: Scope, body: bytes) -> tuple[dict[str, Any], bool] | None:
    """A `tools/call` that the SDK would accept too, and whether it is of the protocol that has no handshake."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    if (
        scope["method"] != "POST"
        or len(headers) != len(scope["headers"])
        or headers.get("content-type", "").partition(";")[0] != _JSON
        or _JSON not in headers.get("accept", "").replace(" ", "").split(",")
    ):
        return None
    try:
        request = from_json(body, allow_inf_nan=False)
    except ValueError:
        return None
    match request:
        case {"jsonrpc": "2.0", "method": "tools/call", "id": identity, "params": {"name": str()} as params}:
            meta = params.get("_meta", {})
        case _:
            return None
    if (
        type(identity) not in (int, str)
        or type(meta) is not dict
        or type(params.get("arguments", {})) is not dict
    ):
        return None
    version = headers.get(MCP_PROTOCOL_VERSION_HEADER)
    if version is None or version in HANDSHAKE_PROTOCOL_VERSIONS:
        return None if types.PROTOCOL_VERSION_META_KEY in meta else (request, False)
    route = classify_inbound_request(request, headers=headers)
    is_sound = isinstance(route, InboundModernRoute) and type(route.client_capabilities) is dict
    return (request, True) if is_sound else None


async def _refuse(send: Send, status: int, reason: str, *headers: tuple[bytes, bytes]) -> None:
    error = {"code": types.INVALID_REQUEST, "message": reason}
    await _reply(send, status, {"jsonrpc": "2.0", "id": None, "error": error}, *headers)


async def _reply(send: Send, status: int, message: dict[str, Any], *headers: tuple[bytes, bytes]) -> None:
    body = to_json(message, inf_nan_mode="strings")
    head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": head})
    await send({"type": "http.response.body", "body": body})
