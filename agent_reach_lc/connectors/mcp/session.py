"""A channel on which a version of the protocol has been agreed."""

import asyncio
import itertools
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.shared import inbound

from agent_reach_lc.connectors.mcp import messages
from agent_reach_lc.connectors.mcp.messages import Channel, Errand, Fault, Message
from agent_reach_lc.protocol import CallError

_CLIENT = {"name": "agent-reach-lc", "version": version("agent-reach-lc")}
# These are given before a tool runs. Any other code may come from the middle of one.
_TURNED_AWAY = (
    types.PARSE_ERROR,
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.UNSUPPORTED_PROTOCOL_VERSION,
)
# The TypeScript SDK checks a tool's result too, and reports a flaw in it as invalid params.
_ABOUT_THE_RESULT = re.compile(r"output (schema|validation)|structured content", re.IGNORECASE)
_NOT_ABOUT_VERSIONS = ("unreachable", "unauthorized", "throttled", "redirect")


class Session:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._ids = itertools.count(1)
        self._envelope: dict[str, Any] = {}

    async def agree(self, errand: Errand, *, handshake_first: bool) -> None:
        """The SDK negotiates. A server speaks the protocol with a handshake, the one without, or both."""
        dispatcher: Any = _Negotiation(self, errand)
        sdk = ClientSession(dispatcher=dispatcher, client_info=types.Implementation.model_validate(_CLIENT))
        ways = (sdk.initialize, sdk.discover) if handshake_first else (sdk.discover, sdk.initialize)
        for way in ways:
            try:
                await way()
                break
            except Fault as fault:
                if way is ways[-1] or handshake_first or fault.error.code in _NOT_ABOUT_VERSIONS:
                    raise
            except (MCPError, ValueError, RuntimeError) as error:
                if way is ways[-1]:
                    said = error.message if isinstance(error, MCPError) else None
                    refusal = CallError("unreachable", "The server agreed to no version of MCP.")
                    raise Fault(refusal, said) from None
        self._version = str(sdk.protocol_version)
        if sdk.discover_result:
            self._envelope = {
                types.PROTOCOL_VERSION_META_KEY: self._version,
                types.CLIENT_INFO_META_KEY: _CLIENT,
                types.CLIENT_CAPABILITIES_META_KEY: {},
            }

    async def request(
        self, method: str, params: dict[str, Any], errand: Errand, mirrored: Mapping[str, str] | None = None
    ) -> Message:
        """The result. `mirrored` holds the arguments that the server wants in headers too. Raises `Fault`."""
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self._version}
        if self._envelope:
            params = {**params, "_meta": {**params.get("_meta", {}), **self._envelope}}
            headers |= {inbound.MCP_METHOD_HEADER: method, **(mirrored or {})}
            if "name" in params:
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params["name"])
        try:
            return await self.exchange(method, params, headers, errand)
        except MCPError as error:
            never_ran = error.code in _TURNED_AWAY and not _ABOUT_THE_RESULT.search(error.message)
            code = "rejected" if never_ran else "upstream_error"
            failure = CallError(code, f"MCP error {error.code}.", not never_ran, never_ran)
            raise Fault(failure, error.message) from None

    async def exchange(self, method: str, params: Any, headers: Mapping[str, str], errand: Errand) -> Message:
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params or {}}
        match await self.channel.exchange(message, headers, errand):
            case {"error": {"code": int(code)} as error}:
                raise MCPError(code, str(error.get("message", "")), error.get("data"))
            case {"result": dict() as result}:
                return result
        raise messages.bad_reply("is neither a result nor an error")


class _Negotiation:
    """What the SDK's session needs of a dispatcher, to negotiate."""

    def __init__(self, session: Session, errand: Errand) -> None:
        self._session, self._errand = session, errand

    async def send_raw_request(self, method: str, params: Any, options: dict[str, Any]) -> Message:
        try:
            async with asyncio.timeout(options.get("timeout")):
                return await self._session.exchange(method, params, options.get("headers", {}), self._errand)
        except TimeoutError:
            raise MCPError(types.REQUEST_TIMEOUT, "No reply came.") from None

    async def notify(self, method: str, params: Any, options: dict[str, Any]) -> None:
        message = {"jsonrpc": "2.0", "method": method}
        await self._session.channel.exchange(message, options.get("headers", {}), self._errand)
