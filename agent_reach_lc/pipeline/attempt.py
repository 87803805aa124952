"""Bounds one attempt: by the tool's timeout, and by its upstream's share of calls in flight."""

import asyncio

from agent_reach_lc.concurrency.slots import Slots
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry


def build(tool: ToolEntry, services: Services) -> Stage:
    upstream = tool.upstream_name or tool.tool_id
    cap = services.registry.upstream_policy(upstream).max_concurrency
    slots = services.shared("slots", upstream, cap, make=lambda: Slots(cap))

    async def attempt(request: ReachRequest, call: Next) -> ReachResponse:
        progress, has_slot = request.attempt, False
        try:
            async with asyncio.timeout_at(progress.deadline):
                await slots.acquire()
                has_slot = True
                response = await call(request)
        except TimeoutError:
            limit = f"{tool.timeout_ms:g} ms"
            if not has_slot:
                message = (
                    f"The service was still busy with {cap} other calls after {limit}. Nothing was sent."
                )
                return ReachResponse.failure("busy", message, retryable=True)
            message = (
                f"No complete reply came within {limit}."
                if progress.sent
                else f"The limit of {limit} passed before the request could take effect."
            )
            response = ReachResponse.failure("timeout", message, retryable=True, no_effect=not progress.sent)
        finally:
            if has_slot:
                slots.release()
        response.upstream = progress.upstream
        return response

    return attempt
