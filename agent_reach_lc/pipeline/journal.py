"""Keeps a record of every call made within a run, for whoever watches it through `Caller.watchers`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from agent_reach_lc.caller import Caller
from agent_reach_lc.pipeline.lease import LEASE_ENDED
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage, Status
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.text import refusal


@dataclass(slots=True, eq=False)
class Call:
    """One call. `arguments` are as they were written, and `response` is None until it ends."""

    tool_id: str
    arguments: Any
    is_read: bool
    agent: str | None
    chain: tuple[str, ...]
    response: ReachResponse | None = field(default=None, repr=False)
    is_running: bool = True

    @property
    def status(self) -> Status:
        """A write that is under way, or was cut short, is `unknown`."""
        return self.response.status if self.response else "failed" if self.is_read else "unknown"

    def as_dict(self) -> dict[str, Any]:
        response = self.response
        return {
            "tool": self.tool_id,
            "arguments": self.arguments,
            "agent": self.agent,
            "status": self.status,
            "source": response and response.source,
            "result": response and response.data,
            "error": response and response.error and response.error.code,
        }


class Journal:
    """The calls of one run, in the order in which they began. Any thread may add to it.

    Attributes:
        on_call: Given each call as it ends, on the thread that made it.
        is_closed: Once it is set, every write made within the run is refused.
        doubts: The warnings of work that was handed on from within the run.
        given_up: The ids of the tasks that were handed on from within the run, and failed after a write.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.on_call: Callable[[Call], Any] | None = None
        self.is_closed = False
        self.doubts: list[str] = []
        self.given_up: list[str] = []

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if not call.is_read]

    def __deepcopy__(self, memo: Any) -> "Journal":
        return self


async def watched(
    tool: ToolEntry, arguments: Any, caller: Caller, send: Callable[[], Awaitable[ReachResponse]]
) -> ReachResponse:
    """Make a call in sight of the caller's journals."""
    journals: tuple[Journal, ...] = caller.watchers
    call = Call(tool.tool_id, arguments, tool.is_read, caller.agent, caller.chain)
    for journal in journals:
        journal.calls.append(call)
    try:
        # Listed first and checked second, so that whoever closes a journal sees every write that got past.
        is_late = not call.is_read and any(journal.is_closed for journal in journals)
        call.response = refusal(*LEASE_ENDED, tool_id=tool.tool_id) if is_late else await send()
    finally:
        call.is_running = False
    for journal in journals:
        if journal.on_call:
            journal.on_call(call)
    return call.response


def build(tool: ToolEntry, services: Services) -> Stage:
    def journal(request: ReachRequest, call: Next) -> Awaitable[ReachResponse]:
        if not request.caller.watchers or request.stands_in_for:
            return call(request)
        return watched(tool, request.arguments, request.caller, lambda: call(request))

    return journal
