"""Runs calls through each tool's chain, which is built at its first use."""

import time

from agent_reach_lc import jsontext
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.pipeline.order import build_chain
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.shaping.text import refusal


async def run(request: ReachRequest, services: Services) -> ReachResponse:
    started = time.perf_counter()
    chain = services.chains.get(request.tool_id)
    if chain is None and (tool := services.registry.tools.get(request.tool_id)):
        chain = services.chains.setdefault(request.tool_id, build_chain(tool, services))
    response = await chain(request) if chain else _unknown_tool(str(request.tool_id), services)
    response.tool_id, response.trace_id = request.tool_id, request.trace_id
    response.duration_ms = (time.perf_counter() - started) * 1000
    return response


def _unknown_tool(tool_id: str, services: Services) -> ReachResponse:
    hint = did_you_mean(tool_id, services.registry.tools)
    return refusal("unknown_tool", f"There is no tool {jsontext.shorten(tool_id, 100)!r}.{hint}")
