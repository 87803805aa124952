"""Encodes a request's body: JSON, a form, multipart, text or a file."""

import base64
import hashlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import quote_plus

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.http_styles import Escape, UnsendableArgument, named_values
from agent_reach_lc.registry.endpoints.placements import MEDIA_TYPE, Placement
from agent_reach_lc.templates import as_text

FORM = "application/x-www-form-urlencoded"
_UNTYPED = "application/octet-stream"
Encoded: TypeAlias = tuple[bytes, str]
"""The content and its media type."""
_Part: TypeAlias = tuple[str, tuple[str | None, bytes, str | None]]


def field_pairs(
    fields: Mapping[str, Any], styles: Mapping[str, Placement], taken: Collection[str], escape: Escape
) -> Iterator[tuple[str, str]]:
    """An object that is spread over many names must not take the name of another field."""
    for name, value in fields.items():
        for key, text in named_values(name, value, styles.get(name), escape):
            if key != name and (key in taken or key in fields):
                raise UnsendableArgument(f"`{name}` cannot hold `{key}`, which is sent by itself.")
            yield key, text


def encode_fields(kind: str, body: Any, styles: Mapping[str, Placement], taken: Collection[str]) -> Encoded:
    if kind == "json" or not isinstance(body, dict):
        return jsontext.dumps(body).encode(), "application/json"
    if kind == "multipart":
        return _multipart([part for name in body for part in _parts(name, body[name], styles, taken)])
    pairs = field_pairs(body, styles, taken, quote_plus)
    return "&".join(f"{quote_plus(name)}={text}" for name, text in pairs).encode(), FORM


def encode_whole(name: str, value: Any, how: Placement) -> Encoded:
    if how.style == "file":
        _, content, media_type = _file(name, value, how)
        return content, media_type
    if how.style == "text":
        return as_text(value).encode(), how.content_type or "text/plain; charset=utf-8"
    return jsontext.dumps(value).encode(), how.content_type or "application/json"


def _parts(name: str, value: Any, styles: Mapping[str, Placement], taken: Collection[str]) -> Iterator[_Part]:
    how = styles.get(name)
    items = value if isinstance(value, list) else [value]
    stated = how.content_type if how else None
    if how and how.style == "file":
        yield from ((name, _file(name, item, how)) for item in items if item is not None)
    elif how and how.style:
        media_type = stated or ("application/json" if how.style == "json" else None)
        for key, text in field_pairs({name: value}, styles, taken, str):
            yield key, (None, text.encode(), media_type)
    else:
        for item in items:
            media_type = stated or ("application/json" if isinstance(item, dict | list) else None)
            yield name, (None, as_text(item).encode(), media_type)


def _file(name: str, value: Any, how: Placement) -> tuple[str, bytes, str]:
    """A file's content is always in the argument itself. Nothing is ever read from a path or a URL."""
    file = value if isinstance(value, dict) else {"text": as_text(value)}
    text, encoded = file.get("text"), file.get("base64")
    if (text is None) == (encoded is None):
        raise UnsendableArgument(f"`{name}` is a file. Give its content in one of `text` and `base64`.")
    try:
        content = as_text(text).encode() if encoded is None else _decoded(as_text(encoded))
    except ValueError:
        raise UnsendableArgument(f"`{name}.base64` is not valid base64.") from None
    media_type = as_text(file.get("media_type") or how.content_type or _UNTYPED)
    if not MEDIA_TYPE.fullmatch(media_type):
        raise UnsendableArgument(f"`{name}.media_type` must be a media type, such as image/png.")
    filename = as_text(file.get("filename")).replace("\\", "/").rpartition("/")[2]
    return filename if filename.strip(".") else name, content, media_type


def _decoded(text: str) -> bytes:
    return base64.b64decode("".join(text.split()), validate=True)


def _multipart(parts: list[_Part]) -> Encoded:
    import httpx

    # Made from the content, so that every attempt of a write sends the same bytes.
    boundary = hashlib.sha256(b"".join(content for _, (_, content, _) in parts)).hexdigest()[:40]
    media_type = f"multipart/form-data; boundary={boundary}"
    request = httpx.Request("POST", "/", files=parts, headers={"content-type": media_type})
    return request.read() or f"--{boundary}--\r\n".encode(), media_type
