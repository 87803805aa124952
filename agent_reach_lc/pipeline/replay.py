"""Keeps upstream replies for a replay, and lets a replay take the place of everything that could send."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.records import from_record, to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Attempt, Next, ReachRequest, ReachResponse, Stage, Upstream
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.size import rough_length

MAX_RECORDED_REPLY = 8 << 20


@dataclass
class _Switch:
    answer: Callable[[ReachRequest, Services], Awaitable[ReachResponse]] | None = None


under_way = _Switch()
"""While a replay runs, it answers every call in the process: a thread that lost its context must not send."""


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


def recalled(reply: dict[str, Any], request: ReachRequest) -> ReachResponse:
    """The response that a kept reply stands for. The request is left as the attempt left it."""
    record = {"data": None, "error": None, "warnings": (), "as_of": None, **jsontext.plain(reply)}
    response = from_record(record, reply.get("source", "live"))
    response.usage = reply.get("usage")
    if status := reply.get("upstream_status"):
        response.upstream = Upstream("CALL", "replay", status=status)
    request.attempt = Attempt(next_url=reply.get("next_url"))
    request.may_have_landed |= bool(reply.get("may_have_landed"))
    return response
