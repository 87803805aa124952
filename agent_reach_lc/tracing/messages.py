"""The one form in which a trace keeps prompts and replies, whichever framework or provider they came from."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.tracing.scrubbing import as_json, inert

_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
# These are kept as tool calls, or are the provider's own business.
_UNSHOWN = ("tool_use", "tool_call", "function_call", "thinking", "redacted_thinking", "reasoning")


def message(
    role: str, content: Any, calls: Iterable[Mapping[str, Any]] = (), call_id: str | None = None
) -> dict[str, Any]:
    """`calls` are in LangChain's, OpenAI's, Anthropic's or Google's form."""
    kept: dict[str, Any] = {"role": _ROLES.get(role, role), "content": text_of(content)}
    if made := [_call(call) for call in calls]:
        kept["tool_calls"] = made
    if call_id:
        kept["tool_call_id"] = call_id
    return kept


def text_of(content: Any) -> str:
    """An image or a file goes by its type alone."""
    if isinstance(content, list):
        return "".join(map(_text_in, content))
    return str.__str__(content) if isinstance(content, str) else "" if content is None else _as_text(content)


def _text_in(block: Any) -> str:
    if not isinstance(block, Mapping):
        return text_of(block)
    kind = block.get("type")
    if kind in _UNSHOWN:
        return ""
    return text_of(block["text"]) if "text" in block else f"[{kind}]" if kind else _as_text(block)


def _as_text(value: Any) -> str:
    kept = inert(value)
    return kept if type(kept) is str else as_json(kept).decode()


def _call(call: Mapping[str, Any]) -> dict[str, Any]:
    inner = call.get("function") or call.get("function_call") or call
    arguments: Any = next((inner[key] for key in ("args", "arguments", "input") if key in inner), {})
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            arguments = jsontext.loads(arguments or "{}")
    return {"name": inner.get("name"), "args": arguments, "id": call.get("id")}
