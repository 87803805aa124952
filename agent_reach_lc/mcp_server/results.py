"""A response as the result of an MCP call."""

from typing import Any

from mcp.types import CallToolResult

from agent_reach_lc.connectors.mcp.meta import OUTCOME
from agent_reach_lc.protocol import ReachResponse

_BINARY_KEYS = {"media_type", "bytes", "base64"}
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_IMAGE_BYTES = 3_000_000


def result_of(response: ReachResponse) -> dict[str, Any]:
    """In its wire form."""
    # A task that has begun is no error, or the model would start it again.
    is_error = not response.ok and not (response.status == "pending" and response.task_id)
    content: list[dict[str, Any]] = [{"type": "text", "text": response.text}]
    result: dict[str, Any] = {
        "content": content,
        "isError": is_error,
        "_meta": {OUTCOME: _outcome(response)},
    }
    data = response.data
    if not response.ok or type(data) is not dict:
        return result
    if data.keys() == _BINARY_KEYS:
        if data["media_type"] in _IMAGES and len(data["base64"]) * 3 // 4 <= _MAX_IMAGE_BYTES:
            content.append({"type": "image", "mimeType": data["media_type"], "data": data["base64"]})
    elif response.status == "success" and not response.handle and not response.warnings:
        # Some clients show the model this in place of the text, so it must hold neither more nor less.
        result["structuredContent"] = data
    return result


def sdk_result_of(response: ReachResponse) -> CallToolResult:
    return CallToolResult.model_validate(result_of(response))


def _outcome(response: ReachResponse) -> dict[str, Any]:
    outcome: dict[str, Any] = {"status": response.status, "source": response.source}
    for key in ("trace_id", "handle", "write_id", "task_id"):
        if value := getattr(response, key):
            outcome[key] = value
    if error := response.error:
        outcome["code"] = error.code
        if error.retry_after_s:
            outcome["retry_after_s"] = error.retry_after_s
    return outcome
