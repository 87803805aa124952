"""What a connector does, and what it is given.

A connector carries one attempt to an endpoint, and holds no policy. It sets `request.attempt.sent` before
anything can have an effect and `accepted` once the upstream has taken a write. It reports a fault as a failed
response whose `error.no_effect` says whether the request provably changed nothing.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.wire import Wire

T = TypeVar("T")


class Resources(Protocol):
    def wire(self) -> Wire:
        """The pooled HTTP client."""

    def shared(self, *key: Any, make: Callable[[], T]) -> T:
        """One object for each key, such as a pool. Its `aclose`, if any, is awaited when the `Reach` closes."""


class Connector(Protocol):
    """Made as `connector(tool, resources)`, at the tool's first call."""

    async def send(self, request: ReachRequest) -> ReachResponse: ...

    async def preview(self, request: ReachRequest) -> ReachResponse:
        """A response whose `upstream` is the request that `send` would make."""
