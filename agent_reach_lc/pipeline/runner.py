"""Runs calls through each tool's chain, which is built at its first use."""

import time
from collections.abc import Awaitable

from agent_reach_lc import jsontext
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.pipeline import replay, trace
from agent_reach_lc.pipeline.order import build_chain
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.tracing.ids import new_trace_id


async def run(request: ReachRequest, services: Services) -> ReachResponse:
    started = time.perf_counter()
    if answer := replay.here.get() or replay.under_way.answer:
        response = await answer(request, services)
    else:
        response = await (services.chains.get(request.tool_id) or _new_chain(request, services))(request)
    response.tool_id, response.trace_id = request.tool_id, request.trace_id
    response.duration_ms = (time.perf_counter() - started) * 1000
    return response


def _new_chain(request: ReachRequest, services: Services) -> Next:
    chains, tool = services.chains, services.registry.tools.get(request.tool_id)
    if tool is None:
        return _recorded(unknown_tool(services), None, services)
    return chains.setdefault(request.tool_id, _recorded(build_chain(tool, services), tool, services))


def _recorded(chain: Next, tool: ToolEntry | None, services: Services) -> Next:
    if services.recorder.is_on:
        return trace.around(chain, tool, services)

    def with_an_id(request: ReachRequest) -> Awaitable[ReachResponse]:
        request.trace_id = request.trace_id or request.caller.trace_id or new_trace_id()
        return chain(request)

    return with_an_id


def unknown_tool(services: Services) -> Next:
    async def refuse(request: ReachRequest) -> ReachResponse:
        tool_id = str(request.tool_id)
        hint = did_you_mean(tool_id, services.registry.tools)
        return refusal("unknown_tool", f"There is no tool {jsontext.shorten(tool_id, 100)!r}.{hint}")

    return refuse
