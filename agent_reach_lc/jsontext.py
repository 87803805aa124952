"""JSON as this package reads and writes it: compact, unescaped, with exact integers."""

import hashlib
import json
from itertools import islice
from typing import Any

from pydantic_core import to_json

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_encode_sorted = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode

# NaN and Infinity are not JSON. As text they survive, and what we write stays valid.
_decode = json.JSONDecoder(parse_constant=str).decode
# The C parser holds the GIL throughout, unless it has Python code to call.
_decode_sharing_gil = json.JSONDecoder(parse_constant=str, object_hook=lambda found: found).decode

LARGE_TEXT = 500_000
"""Work on more characters than this belongs in a worker thread."""


def dumps(value: Any) -> str:
    return encodable(_encode(value))


def dumps_sharing_gil(value: Any, _depth: int = 0) -> str:
    """`dumps` for a value of any size, in pieces, so that other threads get their turn."""
    if _depth > 3 or not isinstance(value, dict | list):
        return dumps(value)
    if len(value) > 8:
        kind, items, step = (
            type(value),
            iter(value.items() if isinstance(value, dict) else value),
            len(value) // 256 + 8,
        )
        pieces = [dumps(kind(islice(items, step)))[1:-1] for _ in range(0, len(value), step)]
    elif isinstance(value, dict):
        pieces = [f"{dumps(key)}:{dumps_sharing_gil(inner, _depth + 1)}" for key, inner in value.items()]
    else:
        pieces = [dumps_sharing_gil(item, _depth + 1) for item in value]
    return ("{%s}" if isinstance(value, dict) else "[%s]") % ",".join(pieces)


def loads(text: str) -> Any:
    """Parse JSON. Raises `ValueError` for anything else, too deep a nesting included."""
    try:
        return _decode_sharing_gil(text) if len(text) > LARGE_TEXT else _decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def plain(value: Any) -> Any:
    """A copy made of JSON values alone. Decimals and dates become text. Raises `ValueError`."""
    return loads(to_json(value, bytes_mode="base64", inf_nan_mode="strings").decode())


def encodable(text: str) -> str:
    """Escape lone surrogates (an emoji cut in half upstream), which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def digest(*values: Any) -> str:
    """A stable fingerprint of JSON values, whatever the order of their keys."""
    return hashlib.sha256(_encode_sorted(values).encode()).hexdigest()[:32]


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters, for a message."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"
