"""Keeps upstream replies for a replay, and lets a replay take the place of everything that could send."""

import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.records import to_record
from agent_reach_lc.pipeline.replay_request import sending_of
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.text import refusal

MAX_RECORDED_REPLY = 8 << 20
NOT_FOLLOWED = "A replay is running in this process, and cannot follow this call. Nothing was sent."

Answer: TypeAlias = Callable[[ReachRequest, Services], Awaitable[ReachResponse]]


@dataclass
class _Switch:
    """`strays` names what was refused."""

    answer: Answer | None = None
    strays: list[str] = field(default_factory=list)


here: ContextVar[Answer | None] = ContextVar("reach_replay", default=None)
"""Answers the calls of a replay, even those of a thread that outlives it."""
under_way = _Switch()
"""Refuses every other call while a replay runs: a thread that lost its context must not send."""


def is_replaying() -> bool:
    return bool(here.get() or under_way.answer)


def refuse(what: str) -> ReachResponse:
    """For whatever a replay cannot answer from its recording."""
    under_way.strays.append(what)
    return refusal("replay_running", NOT_FOLLOWED)


def build(tool: ToolEntry, services: Services) -> Stage | None:
    return keeper_of(tool, services) if services.recorder.settings.replay else None


def keeper_of(tool: ToolEntry, services: Services) -> Stage:
    sending = sending_of(tool, services.registry)

    async def keep(request: ReachRequest, call: Next) -> ReachResponse:
        content, started = request.span.content, time.time()
        if "request" not in content:  # Later pages follow from the first.
            content["request"] = {**sending, "arguments": _copy_of(request.arguments)}
        response = await call(request)
        size = rough_length(response.data, MAX_RECORDED_REPLY)
        reply = {
            **to_record(response),
            "as_of": None,
            "usage": response.usage,
            "upstream_status": response.upstream and response.upstream.status,
            "next_url": request.attempt.next_url,
            "may_have_landed": request.may_have_landed,
        }
        kept = {name: value for name, value in reply.items() if name == "data" or value}
        content.setdefault("replies", []).append(_copy_of(kept) if size <= MAX_RECORDED_REPLY else None)
        content.setdefault("waits", []).append([started, time.time()])
        request.span.weight += size
        return response

    return keep


def _copy_of(value: Any) -> Any:
    """Later stages change things in place. What cannot be copied is not kept, and the call goes on."""
    try:
        return jsontext.plain(value)
    except ValueError:
        return None
