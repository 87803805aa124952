"""Says what an HTTP status means for a call: whether it may pass, and whether it left things unchanged."""

import contextlib
import time
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

from agent_reach_lc.expressions import Expression
from agent_reach_lc.protocol import CallError
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.wire import WireReply

_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}
_CLIENT_CODES = {401: "unauthorized", 403: "forbidden", 404: "not_found"}
_GATEWAY_FAULTS = (502, 503, 504)
_PERMANENT_FAULTS = (501, 505)
# Larger numbers in a reset header are points in time, in seconds or in milliseconds.
_EPOCH_S, _EPOCH_MS = 1e9, 1e12


class StatusReader:
    def __init__(self, tool: ToolEntry) -> None:
        self._throttling = tool.throttling
        self._when = Expression(tool.throttling.when) if tool.throttling and tool.throttling.when else None
        self._turned_away = frozenset(tool.retry_policy.retry_on)
        self._is_repeatable = tool.is_repeatable

    def error_of(self, reply: WireReply, data: Any) -> CallError | None:
        status = reply.status
        throttled = status == 429 or (self._throttling is not None and self._looks_throttled(reply, data))
        if status < 300 and not throttled and status not in self._turned_away:
            return None
        message, wait = f"HTTP {status}{_PHRASES.get(status, '')}.", self._wait_s(reply, throttled)
        if throttled:
            return CallError(
                "throttled", f"The service is throttling calls ({message[:-1]}).", True, True, wait
            )
        if status in self._turned_away:
            return CallError("unavailable", message, True, True, wait)
        if status >= 500:
            code = "unavailable" if status in _GATEWAY_FAULTS else "upstream_error"
            return CallError(code, message, status not in _PERMANENT_FAULTS, False, wait)
        if status == 408:
            return CallError("timeout", message, self._is_repeatable, False, wait)
        return CallError(_CLIENT_CODES.get(status, "rejected"), message)

    def _looks_throttled(self, reply: WireReply, data: Any) -> bool:
        looks = self._throttling
        assert looks is not None
        if looks.status and reply.status not in looks.status:
            return False
        if any(reply.headers.get(name.lower()) != value for name, value in looks.headers.items()):
            return False
        with contextlib.suppress(ValueError):
            return self._when is None or self._when(data) is True
        return False

    def _wait_s(self, reply: WireReply, throttled: bool) -> float | None:
        written = reply.headers.get("retry-after")
        if written is None and throttled and self._throttling and self._throttling.reset_header:
            written = reply.headers.get(self._throttling.reset_header.lower())
        if written is None:
            return None
        with contextlib.suppress(ValueError, OverflowError):
            if not written.replace(".", "", 1).isdigit():
                return max(parsedate_to_datetime(written).timestamp() - time.time(), 0)
            number = float(written[:20])
            moment = number / 1000 if number > _EPOCH_MS else number
            return max(moment - time.time(), 0) if number > _EPOCH_S else number
        return None
