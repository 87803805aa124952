"""The ids of traces and spans, and the headers in which they travel."""

import hashlib
import os
import re
import time
from collections.abc import Mapping
from random import Random

from agent_reach_lc.caller import NOBODY, Caller

_HEX = "0123456789abcdef"
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}(-.*)?"
)
_SPAN = re.compile(r"(?!0{16})[0-9a-f]{16}")

# Not the module's own generator, which a program may seed. An id grants nothing, so it need not be secret.
_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_trace_id() -> str:
    """It starts with the time, so that a store's index grows at one end."""
    return (int(time.time()) << 96 | _random.getrandbits(96)).to_bytes(16).hex()


def new_span_id() -> str:
    return _random.getrandbits(64).to_bytes(8).hex()


def w3c_trace_id(trace_id: str) -> str:
    """A user's own id, such as `order-17`, goes by its hash where only 32 hex digits will do."""
    if len(trace_id) == 32 and not trace_id.strip(_HEX):
        return trace_id
    return hashlib.sha256(trace_id.encode(errors="replace")).hexdigest()[:32]


def is_span_id(text: str) -> bool:
    return _SPAN.fullmatch(text) is not None


def headers_for(trace_id: str, span_id: str, parent_id: str | None = None) -> dict[str, str]:
    headers = {"traceparent": f"00-{w3c_trace_id(trace_id)}-{span_id}-01", "x-request-id": span_id}
    if parent_id and is_span_id(parent_id):
        headers["x-parent-request-id"] = parent_id
    return headers


def caller_from(headers: Mapping[str, str], *, trace_id: str | None = None) -> Caller:
    """The place in a trace that a request's `traceparent` names. A malformed one is ignored, as W3C asks.

    Args:
        trace_id: The id that the request gives in its body, which comes first.
    """
    found = _TRACEPARENT.fullmatch(headers.get("traceparent", "").strip())
    if found and (not trace_id or w3c_trace_id(trace_id) == found[1]):
        return Caller(trace_id=trace_id or found[1], span_id=found[2])
    return Caller(trace_id=trace_id) if trace_id else NOBODY
