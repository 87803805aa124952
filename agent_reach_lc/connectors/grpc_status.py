"""Says what a gRPC status means for a call: whether it may pass, and whether it left things unchanged."""

import re

import grpc

from agent_reach_lc.connectors.common import quoted, too_large
from agent_reach_lc.protocol import Attempt, CallError
from agent_reach_lc.registry.endpoints.grpc import GrpcEndpoint
from agent_reach_lc.registry.entries import ToolEntry

_TURNED_AWAY = {
    **dict.fromkeys(
        (
            "INVALID_ARGUMENT",
            "FAILED_PRECONDITION",
            "OUT_OF_RANGE",
            "ALREADY_EXISTS",
            "ABORTED",
            "UNIMPLEMENTED",
        ),
        "rejected",
    ),
    "NOT_FOUND": "not_found",
    "PERMISSION_DENIED": "forbidden",
    "UNAUTHENTICATED": "unauthorized",
    "RESOURCE_EXHAUSTED": "throttled",
}
_FAULTS = {"UNAVAILABLE": "unavailable", "DEADLINE_EXCEEDED": "timeout", "CANCELLED": "connection_lost"}
# gRPC itself reports sizes as RESOURCE_EXHAUSTED, also for the reply to a write that has run.
_ABOUT_SIZE = re.compile(
    r"larger than max|exceeds maximum size|metadata size|message too large", re.IGNORECASE
)
_PUSHBACK = "grpc-retry-pushback-ms"


def error_of(
    error: grpc.RpcError, tool: ToolEntry, attempt: Attempt, *, has_begun: bool = False
) -> CallError:
    """`has_begun`: messages came first, so the method ran whatever the status says."""
    assert isinstance(tool.endpoint, GrpcEndpoint)
    name, details = error.code().name, error.details() or ""
    message = f"gRPC {name}." + (f" It said: {quoted(details, attempt)}" if details else "")
    if name == "RESOURCE_EXHAUSTED" and _ABOUT_SIZE.search(details):
        limit = tool.endpoint.max_response_bytes
        if details.upper().startswith("SERVER: RECEIVED") and not has_begun:
            return CallError("rejected", message)
        ours = too_large(limit).error if f"vs. {limit})" in details else None
        return ours or CallError("upstream_error", message, no_effect=False)
    trailers: dict[str, object] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    pushback = str(trailers.get(_PUSHBACK, ""))[:12]
    wait_s = int(pushback) / 1000 if pushback.isdecimal() else None
    may_retry = not pushback or wait_s is not None  # Any other pushback means "do not".
    if code := _TURNED_AWAY.get(name):
        return CallError(code, message, code == "throttled" and may_retry, not has_begun, wait_s)
    # A broken connection is UNAVAILABLE too, so only one that asks for a retry is known to be the server's.
    is_declined = name == "UNAVAILABLE" and wait_s is not None and 503 in tool.retry_policy.retry_on
    is_passing = may_retry and name != "DATA_LOSS"
    return CallError(
        _FAULTS.get(name, "upstream_error"), message, is_passing, is_declined and not has_begun, wait_s
    )
