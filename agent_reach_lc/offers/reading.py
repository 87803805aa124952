"""The tool with which an agent reads back a result that was cut."""

from collections.abc import Awaitable
from typing import Any

from agent_reach_lc.caller import Caller
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.selection import Offers
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.shaping.budget import READ_TOOL

_PARAMETERS = {
    "type": "object",
    "properties": {
        "handle": {"type": "string"},
        "query": {
            "type": "string",
            "description": "JMESPath, such as items[?state=='open'].id or length(items)",
        },
        "search": {"type": "string", "description": "Text to find"},
        "offset": {"type": "integer"},
    },
    "required": ["handle"],
}


def read_offer(offers: Offers) -> Offer:
    def read(arguments: dict[str, Any], caller: Caller) -> Awaitable[ReachResponse]:
        return offers.reach.aread(**arguments, caller=caller)

    description = "Select, filter, count, search or page a result that was cut short, by its handle."
    return offers.builtin(READ_TOOL, description, _PARAMETERS, read)
