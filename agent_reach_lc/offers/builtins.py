"""The tools that come with every registry."""

from collections.abc import Awaitable, Callable
from typing import Any

from agent_reach_lc.caller import Caller
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.pipeline.arguments import ArgumentChecker, BadArguments
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.schemas.portable import PortableSchema
from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.tasks.model import WAIT_TOOL

SEARCH_TOOL = "search_tools"
CALL_TOOL = "call_tool"
BUILTIN_NAMES = (READ_TOOL, SEARCH_TOOL, CALL_TOOL, WAIT_TOOL)

_READ_PARAMETERS = {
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


def read_offer(reach: ReachLike, owner: Caller, *, strict: bool) -> Offer:
    def read(arguments: dict[str, Any], caller: Caller) -> Awaitable[ReachResponse]:
        return reach.aread(**arguments, caller=caller)

    description = "Select, filter, count, search or page a result that was cut short, by its handle."
    return builtin(reach, READ_TOOL, description, _READ_PARAMETERS, read, owner, strict=strict)


def builtin(
    reach: ReachLike,
    name: str,
    description: str,
    parameters: dict[str, Any],
    run: Callable[[dict[str, Any], Caller], Awaitable[ReachResponse]],
    owner: Caller,
    *,
    strict: bool,
    is_read: bool = True,
) -> Offer:
    """An offer whose arguments are repaired and checked like any tool's."""
    checker = ArgumentChecker(parameters)

    async def send(written: Any, caller: Caller) -> ReachResponse:
        try:
            _, arguments = checker.check(written, None)
        except BadArguments as error:
            return refusal(error.code, error.message, tool_id=name)
        return await run(arguments, caller)

    return Offer(
        reach,
        name,
        name,
        description,
        PortableSchema(parameters, strict=strict),
        is_read,
        send,
        owner,
        is_builtin=True,
    )
