"""Sends one HTTP request and reads one reply. Redirects, retries and credentials are decided above."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeAlias

from agent_reach_lc.protocol import Attempt

if TYPE_CHECKING:
    import httpx

HttpClient: TypeAlias = "httpx.AsyncClient | httpx.AsyncBaseTransport"


@dataclass(slots=True, repr=False)
class WireRequest:
    """`url` is already percent-encoded, and is sent as it is."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None = None
    is_write: bool = False
    watch: Callable[[dict[str, str], bytes], None] | None = None
    """Given the reply's headers and each piece of its body as it comes, perhaps on another thread."""


@dataclass(slots=True, repr=False)
class WireReply:
    """Header names are in lower case. `body` is None if it is over the size limit."""

    status: int
    headers: dict[str, str]
    body: bytes | None


class WireError(Exception):
    """The exchange broke. The message holds no URL, which may carry a key."""

    def __init__(self, message: str, *, passing: bool = True) -> None:
        super().__init__(message)
        self.passing = passing


class Wire(Protocol):
    async def send(self, request: WireRequest, max_bytes: int, attempt: Attempt) -> WireReply:
        """Send once. Sets `attempt.sent` when bytes may have left, and `attempt.accepted` on a 2xx."""

    async def aclose(self) -> None: ...


def open_wire(client: "HttpClient | None") -> Wire:
    # Imported here, as each takes a good part of a second that `reach list` should not pay.
    if client is None:
        from agent_reach_lc.wire.pooled import PooledWire

        return PooledWire()
    from agent_reach_lc.wire.through_httpx import HttpxWire

    return HttpxWire(client)
