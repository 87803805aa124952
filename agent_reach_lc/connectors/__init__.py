"""Connectors carry one attempt to an endpoint. They hold no policy.

A connector sets `request.attempt.sent` before anything can have an effect, and reports a fault as a failed
response whose `error.no_effect` says whether the request provably changed nothing.
"""

from collections.abc import Callable
from typing import Protocol

from agent_reach_lc.connectors.http import HttpConnector
from agent_reach_lc.connectors.python import PythonConnector
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.wire import Wire


class Connector(Protocol):
    async def send(self, request: ReachRequest) -> ReachResponse: ...

    async def preview(self, request: ReachRequest) -> ReachResponse:
        """A response whose `upstream` is the request that `send` would make."""


CONNECTORS: dict[str, Callable[[ToolEntry, Callable[[], Wire]], Connector]] = {
    "http": HttpConnector,
    "python": lambda tool, wire: PythonConnector(tool),
}
