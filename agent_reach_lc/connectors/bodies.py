"""Turns the bytes of a reply into plain JSON values."""

import base64
from email.message import Message
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.shaping.media import interpret

_TEXTUAL = ("json", "xml", "csv", "yaml", "javascript", "ndjson", "jsonl", "x-www-form-urlencoded")
_UNTYPED = "application/octet-stream"


def binary_result(content: bytes, media_type: str) -> dict[str, Any]:
    return {"media_type": media_type, "bytes": len(content), "base64": base64.b64encode(content).decode()}


def read_body(content: bytes, content_type: str) -> tuple[Any, str | None]:
    """The value, and the text it came from. Raises `ValueError` for JSON that is broken."""
    if not content:
        return None, ""
    media_type, charset = _parse_content_type(content_type)
    is_textual = media_type.startswith("text/") or media_type.endswith(_TEXTUAL)
    if not is_textual and (media_type != _UNTYPED or content.lstrip()[:1] not in (b"{", b"[")):
        return binary_result(content, media_type), None
    text = content.decode(charset, "replace").removeprefix("\ufeff")
    looks_like_json = text[:64].lstrip()[:1] in ("{", "[")
    is_json = media_type.endswith(("/json", "+json"))
    if is_json or (looks_like_json and not media_type.endswith(("ndjson", "jsonl"))):
        try:
            return jsontext.loads(text), text
        except ValueError:
            # Passing it on as text would get round `strip_fields`.
            if is_json and looks_like_json:
                raise
    return interpret(text, media_type), text


@lru_cache(maxsize=256)
def _parse_content_type(header: str) -> tuple[str, str]:
    message = Message()
    message["content-type"] = header
    charset = message.get_content_charset("utf-8")
    try:
        b"a".decode(charset, "replace")  # Python also has codecs that are no charsets, such as base64.
    except (LookupError, ValueError):
        charset = "utf-8"
    return message.get_content_type(), charset
