"""The result of `tools/call` as a response."""

import contextlib
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.mcp import messages
from agent_reach_lc.connectors.mcp.messages import Message
from agent_reach_lc.connectors.mcp.meta import OUTCOME
from agent_reach_lc.protocol import CallError, ReachResponse

OTHER_CONTENT = "_content"
_REPORTED = "The tool reported an error."


def response_of(result: Message, *, errors_have_no_effect: bool, hides_fields: bool) -> ReachResponse:
    """Raises `Fault` for what is no result.

    Args:
        hides_fields: Leave out prose that goes with a structured result, as it could repeat those fields.
    """
    if (kind := result.get("resultType") or "complete") != "complete":
        wanted = "input from a person or a model" if kind == "input_required" else "an extension of MCP"
        # With no state to take up again, the server expects the call anew.
        is_untouched = kind == "input_required" and (errors_have_no_effect or "requestState" not in result)
        message = f"The tool needs {wanted}, which this client cannot give."
        return ReachResponse.failure("unsupported", message, no_effect=is_untouched)
    blocks, meta = result.get("content") or [], result.get("_meta")
    structured: Any = result.get("structuredContent")
    if not isinstance(blocks, list) or not result.keys() & {"content", "structuredContent", "isError"}:
        raise messages.bad_reply("is not a tool's result")
    # Another registry says how the call ended, and its text only repeats its structured result.
    outcome = meta.get(OUTCOME) if isinstance(meta, dict) else None
    status = outcome.get("status") if isinstance(outcome, dict) else None
    if result.get("isError"):
        no_effect = errors_have_no_effect or status == "failed"
        said = " ".join(filter(None, map(_text_of, blocks)))
        error = CallError("rejected", _REPORTED, no_effect=no_effect)
        return ReachResponse("failed", _value_of_text(said) if said else structured, error=error)
    only_wraps = _only_wraps(structured, blocks)
    if only_wraps and isinstance(structured["content"], str):
        response = ReachResponse(data=structured["content"])  # It may be a file, which parsing would rewrite.
    elif structured is None or only_wraps:
        values = list(map(_value_of, blocks))
        response = ReachResponse(data=values[0] if len(values) == 1 else values or None)
    else:
        response = ReachResponse(
            data=_with_others(structured, blocks, keeps_prose=not (hides_fields or status))
        )
    if status in ("partial", "pending"):
        response.doubt("partial", "The server calls this result stale, doubtful or not yet complete.")
    return response


def _only_wraps(structured: Any, blocks: list[Any]) -> bool:
    """Some servers repeat their blocks, or their one text, as `{"content": ...}`."""
    if not blocks or not isinstance(structured, dict) or structured.keys() != {"content"}:
        return False
    inner = structured["content"]
    return bool(
        inner == blocks or [inner] == blocks or (inner is not None and [inner] == list(map(_text_of, blocks)))
    )


def _with_others(structured: Any, blocks: list[Any], *, keeps_prose: bool) -> Any:
    """The structured result, with whatever content does not merely repeat it."""
    value = _unwrapped(structured, blocks)
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    scalars = {
        item if isinstance(item, str) else jsontext.dumps(item)
        for item in items
        if not isinstance(item, dict | list)
    }

    def is_news(index: int, block: Any) -> bool:
        if (text := _text_of(block)) is None:
            return True
        if not keeps_prose or not text or text in scalars:
            return False
        # Python's servers give each item of a list a block of its own, in order.
        parts = items[index : index + 1] if isinstance(value, list) else items
        parsed = _value_of_text(text)
        return parsed is text or (parsed not in (value, structured) and parsed not in parts)

    if isinstance(value, str):
        value = _value_of_text(value)
    if not (others := [_value_of(block) for index, block in enumerate(blocks) if is_news(index, block)]):
        return value
    is_open = isinstance(value, dict) and OTHER_CONTENT not in value
    return {**(value if is_open else {"result": value}), OTHER_CONTENT: others}


def _unwrapped(structured: Any, blocks: list[Any]) -> Any:
    """Python's servers put what is not an object under `result`, but leave it bare in the text."""
    if not isinstance(structured, dict) or structured.keys() != {"result"}:
        return structured
    text = _text_of(blocks[0]) if len(blocks) == 1 else None
    is_own_key = text is not None and '"result"' in text[:30] and _value_of_text(text) == structured
    return structured if is_own_key else structured["result"]


def _text_of(block: Any) -> str | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    return None


def _value_of(block: Any) -> Any:
    match block:
        case {"type": "text", "text": str(text)}:
            return _value_of_text(text)
        case {"type": "image" | "audio", "data": str(encoded)}:
            return _binary(encoded, block.get("mimeType"))
        case {"type": "resource", "resource": {"blob": str(encoded)} as resource}:
            return _binary(encoded, resource.get("mimeType"))
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return {"uri": resource.get("uri"), "content": _value_of_text(text)}
        case dict():  # A link is passed on, and never followed.
            return {
                key: value for key, value in block.items() if key not in ("_meta", "annotations", "icons")
            }
    return block


def _binary(encoded: str, media_type: Any) -> dict[str, Any]:
    size = len(encoded.rstrip("=")) * 3 // 4
    return {"media_type": str(media_type or "application/octet-stream"), "bytes": size, "base64": encoded}


def _value_of_text(text: str) -> Any:
    """JSON in a text is parsed, or `return_schema` could not trim it."""
    if text[:64].lstrip()[:1] + text[-64:].rstrip()[-1:] in ("{}", "[]"):
        with contextlib.suppress(ValueError):
            return jsontext.loads(text)
    return text
