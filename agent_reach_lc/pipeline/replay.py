"""Keeps upstream replies for a replay, and lets a replay take the place of everything that could send."""

import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.records import to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.size import rough_length

MAX_RECORDED_REPLY = 8 << 20


Answer: TypeAlias = Callable[[ReachRequest, Services], Awaitable[ReachResponse]]


@dataclass
class _Switch:
    answer: Answer | None = None


here: ContextVar[Answer | None] = ContextVar("reach_replay", default=None)
"""Answers the calls of a replay, even those of a thread that outlives it."""
under_way = _Switch()
"""Refuses every other call while a replay runs: a thread that lost its context must not send."""


def build(tool: ToolEntry, services: Services) -> Stage | None:
    return keep_reply if services.recorder.settings.replay else None


async def keep_reply(request: ReachRequest, call: Next) -> ReachResponse:
    started = time.time()
    response = await call(request)
    attempt, span = request.attempt, request.span
    size = rough_length(response.data, MAX_RECORDED_REPLY)
    reply = {
        **to_record(response),
        "as_of": None,
        "usage": response.usage,
        "upstream_status": response.upstream and response.upstream.status,
        "next_url": attempt.next_url,
        "may_have_landed": request.may_have_landed,
    }
    kept = {name: value for name, value in reply.items() if name == "data" or value}
    # A copy, as later stages change the data in place.
    span.content.setdefault("replies", []).append(
        jsontext.plain(kept) if size <= MAX_RECORDED_REPLY else None
    )
    span.content.setdefault("waits", []).append([started, time.time()])
    span.weight += size
    return response
