"""The tool with which an agent waits for a long task."""

from collections.abc import Iterable
from typing import Any

from agent_reach_lc.caller import Caller, current_caller
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.selection import Offers
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.tasks.model import WAIT_TOOL

_DEFAULT_WAIT_S, _LONGEST_WAIT_S = 50, 600
_PARAMETERS = {
    "type": "object",
    "properties": {
        "task_id": {"type": "string"},
        "seconds": {"type": "number", "description": f"The longest to wait; {_DEFAULT_WAIT_S} by default"},
    },
    "required": ["task_id"],
}


def wait_offers(offers: Offers, tools: Iterable[ToolEntry]) -> list[Offer]:
    """Nothing, unless one of the tools starts tasks."""
    if not any(tool.mode == "task" for tool in tools):
        return []

    async def wait(arguments: dict[str, Any], caller: Caller) -> ReachResponse:
        wait_s = min(max(arguments.get("seconds", _DEFAULT_WAIT_S), 0), _LONGEST_WAIT_S)
        response = await offers.reach.tasks.aresult(arguments["task_id"], wait_s=wait_s, caller=caller)
        _tell_journals(caller.within(current_caller.get()), response)
        return response

    description = "Wait for a pending task, and get its result or its progress."
    return [offers.builtin(WAIT_TOOL, description, _PARAMETERS, wait)]


def _tell_journals(caller: Caller, response: ReachResponse) -> None:
    """A run's record should say how the task ended, and not that it is pending."""
    for journal in caller.watchers if response.task_id and response.status != "pending" else ():
        for call in journal.calls:
            if call.response and call.response.task_id == response.task_id:
                call.response = response
