"""Tries a call again when that is safe, and calls a write `unknown` when it may have landed."""

import asyncio
import random
import time

from agent_reach_lc.pipeline.faults import without_result
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Attempt, CallError, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry


def build(tool: ToolEntry, services: Services) -> Stage:
    policy, timeout_s = tool.retry_policy, tool.timeout_ms / 1000
    is_write, is_repeatable = not tool.is_read, tool.is_repeatable

    def wait_before(retry: int, error: CallError) -> float | None:
        """Seconds to wait, or None to give up."""
        is_safe = is_repeatable or error.no_effect
        asked_s, longest_s = error.retry_after_s or 0, policy.max_wait_ms / 1000
        if retry > policy.max_retries or not (error.retryable and is_safe) or asked_s > longest_s:
            return None
        backoff_s = policy.backoff_ms / 1000 * 2.0 ** (retry - 1) * random.uniform(0.75, 1.25)
        return min(max(backoff_s, asked_s * random.uniform(1, 1.1)), longest_s)

    async def retry(request: ReachRequest, call: Next) -> ReachResponse:
        retries, doubted = 0, None
        while True:
            attempt = request.attempt = Attempt(asyncio.get_running_loop().time() + timeout_s)
            started = time.time()
            try:
                response = await call(request)
            except BaseException:
                request.may_have_landed |= is_write and (attempt.sent or attempt.accepted)
                raise
            response.retries, error = retries, response.error
            if (error or retries) and (
                span := request.span
            ):  # A lone attempt that worked is the call itself.
                status = response.upstream and response.upstream.status
                tried = (started, time.time() - started, error and error.code, status)
                span.facts.setdefault("attempts", []).append(tried)
            if error is None or (is_write and attempt.accepted):
                request.may_have_landed |= is_write
                response.as_of = time.time()
                return (
                    without_result(response, error.code, error.message, is_read=False) if error else response
                )
            if error.code == "write_failed" and not request.may_have_landed:
                # The service ran it and says that it failed. Its key stays taken, as a part may have been done.
                request.may_have_landed = True
                return response
            if is_write and not error.no_effect:
                request.may_have_landed, doubted = True, response
            retries += 1
            if (wait_s := wait_before(retries, error)) is None:
                break
            await asyncio.sleep(wait_s)
        if request.may_have_landed:
            # A later refusal, such as 404 or 409, may be the very trace of the attempt that landed.
            response = doubted or response
            response.status, response.retries = "unknown", retries - 1
        return response

    return retry
