"""What the two transports share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from mcp import types

from agent_reach_lc import jsontext
from agent_reach_lc.connectors import common
from agent_reach_lc.connectors.http_status import StatusReader
from agent_reach_lc.protocol import Attempt, CallError, ReachResponse

Message: TypeAlias = dict[str, Any]


@dataclass(slots=True, repr=False)
class Errand:
    """The circumstances of one exchange. A channel sets `attempt.sent` when the message may have left."""

    attempt: Attempt
    max_bytes: int
    statuses: StatusReader
    is_write: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)


class Channel(Protocol):
    @property
    def is_open(self) -> bool: ...

    async def exchange(self, message: Message, headers: Mapping[str, str], errand: Errand) -> Message:
        """Send once, and wait for the reply, if the message has an id. Raises `Fault`."""

    async def aclose(self) -> None: ...


class Fault(Exception):
    """An exchange gave no result. `said` is what the server gave as its reason, not yet redacted."""

    def __init__(self, error: CallError, said: Any = None) -> None:
        super().__init__(error.message)
        self.error, self.said = error, said

    def response(self) -> ReachResponse:
        return ReachResponse("failed", self.said, error=self.error)


class SessionLost(Fault):
    """The server no longer knows the session, and has turned the request away."""

    def __init__(self) -> None:
        super().__init__(CallError("unavailable", "The server has ended the session.", retryable=True))


class ConnectionLost(Fault):
    def __init__(self, reason: str) -> None:
        message = f"The connection broke before the reply was complete ({reason})."
        super().__init__(CallError("connection_lost", message, retryable=True, no_effect=False))
        self.reason = reason


def unreachable(reason: str, *, passing: bool = True) -> Fault:
    return Fault(CallError("unreachable", f"The MCP server cannot be reached ({reason}).", passing))


def too_large(max_bytes: int) -> Fault:
    error = common.too_large(max_bytes).error
    assert error is not None
    return Fault(error)


def bad_reply(flaw: str) -> Fault:
    return Fault(CallError("bad_reply", f"The reply {flaw}.", retryable=True, no_effect=False))


def parsed(content: bytes | bytearray) -> Message | None:
    try:
        message = jsontext.loads(content.decode("utf-8-sig", "replace"))
    except ValueError:
        return None
    return message if isinstance(message, dict) else None


def is_reply(message: Message) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def answer_to(message: Message) -> Message | None:
    """The reply to a server's own request. It gets no input, no files and no use of a model."""
    if "id" not in message or "method" not in message:
        return None
    refusal = {"error": {"code": types.INVALID_REQUEST, "message": "This client does not support that."}}
    return {
        "jsonrpc": "2.0",
        "id": message["id"],
        **({"result": {}} if message["method"] == "ping" else refusal),
    }


def cancellation_of(message: Message) -> Message:
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": message["id"]}}
