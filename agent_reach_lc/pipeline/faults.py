"""Faults of ours that come after the upstream has answered."""

from agent_reach_lc.protocol import CallError, ReachResponse


def without_result(response: ReachResponse, code: str, message: str, *, is_read: bool) -> ReachResponse:
    """Drop a result that cannot be passed on. A write has still happened, and must not look failed."""
    response.data = None
    if is_read:
        response.status, response.error = "failed", CallError(code, message)
    else:
        response.error = None
        response.doubt(code, f"{message} The service did accept the write; do not send it again.")
    return response
