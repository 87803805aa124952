"""Runs a provider's long task in the background, and reports through the task's callback."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.task import RunningTask, running_task
from agent_reach_lc.protocol import Attempt, ReachResponse
from agent_reach_lc.wire import Wire, WireError, WireRequest

logger = logging.getLogger("agent_reach_lc")
_REPORT_EVERY_S = 0.2
_RESULT_PAUSES_S = (0, 0.5, 2, 5, *[15] * 20)
_ANSWER_WITHIN_S = 30


async def run_task(wire: Wire, task: RunningTask, call: Coroutine[Any, Any, ReachResponse]) -> None:
    """`report_progress` works within the call. `task.is_stopped` is set when a report finds that the task has ended."""
    running_task.set(task)
    running = asyncio.create_task(call)
    while not running.done():
        await asyncio.wait([running], timeout=_REPORT_EVERY_S)
        while task.reports:
            message, done, total = task.reports.popleft()
            status = await _post(wire, task, {"progress": message, "done": done, "total": total})
            task.is_stopped |= status in (404, 409)
    response = running.result()
    ending = {"error": response.error.message} if response.error else {"result": response.data}
    for pause_s in _RESULT_PAUSES_S:
        await asyncio.sleep(pause_s)
        if (status := await _post(wire, task, ending)) == 413:
            ending = {"error": "The work was done, but its result is larger than the gateway takes."}
        elif status < 500:
            return
    logger.error("The result of task %s could not be handed to the gateway.", task.id)


async def _post(wire: Wire, task: RunningTask, body: dict[str, Any]) -> int:
    headers = {"content-type": "application/json"}
    request = WireRequest("POST", str(task.callback_url), headers, jsontext.dumps(body).encode())
    try:
        async with asyncio.timeout(_ANSWER_WITHIN_S):
            return (await wire.send(request, 1 << 16, Attempt())).status
    except (WireError, TimeoutError):
        return 503
