"""Tells the owner of refusals, alerts and drift: in the log, in the store and through a callback."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any

from agent_reach_lc.concurrency import bridge
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.errors import StoreError
from agent_reach_lc.protocol import ReachRequest
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.store.interfaces import Event, History
from agent_reach_lc.tracing.spans import diverted

logger = logging.getLogger("agent_reach_lc")
logger.addHandler(logging.NullHandler())


class Events:
    def __init__(self, history: History, listener: Callable[[Event], Any] | None) -> None:
        self._history, self._listener = history, listener

    async def emit(self, kind: str, request: ReachRequest, message: str) -> None:
        """Never fails the call, and does not wait for the listener."""
        if diverted.get():  # What a replay meets has not happened.
            return
        if request.span and (recorder := request.span.recorder):
            message = recorder.scrubber.message(message, request.given_arguments)
        caller = request.caller
        event = Event(
            kind,
            request.tool_id,
            message,
            caller.principal_id or None,
            caller.agent,
            request.trace_id,
            time.time(),
        )
        logger.warning("%s %s: %r", kind, request.tool_id, message, extra={"reach_event": event})
        if self._listener:
            bridge.start(_tell(self._listener, event))
        with contextlib.suppress(StoreError):
            await self._history.add_event(event)


async def _tell(listener: Callable[[Event], Any], event: Event) -> None:
    try:
        await call_user(listener, event)
    except Exception as error:
        logger.error("on_event raised %s", outline_of(error))
