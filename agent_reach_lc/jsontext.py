"""JSON as this package reads and writes it: compact, unescaped, with exact integers."""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from pydantic_core import from_json, to_json

_encode_sorted = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode

# A parser holds the GIL throughout, unless it has Python code to call.
_decode_sharing_gil = json.JSONDecoder(object_hook=lambda found: found).decode
# A whole pair or an escaped backslash is matched too, so that it is passed over.
_SURROGATE = re.compile(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..))")

SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
LARGE_TEXT = 500_000
"""Work on more characters than this belongs in a worker thread."""


def dumps(value: Any) -> str:
    """NaN and Infinity are written as text, and bytes as base64. Raises `ValueError` for what has no JSON form."""
    return to_json(value, bytes_mode="base64", inf_nan_mode="strings").decode()


def dumps_sharing_gil(value: Any, _depth: int = 0) -> str:
    """`dumps` for a value of any size, in pieces, so that other threads get their turn."""
    if _depth > 3 or not isinstance(value, dict | list):
        return dumps(value)
    if len(value) > 8:
        items, step = iter(value.items() if isinstance(value, dict) else value), len(value) // 64 + 8
        pieces = [dumps(type(value)(islice(items, step)))[1:-1] for _ in range(0, len(value), step)]
    elif isinstance(value, dict):
        pieces = [f"{dumps(key)}:{dumps_sharing_gil(inner, _depth + 1)}" for key, inner in value.items()]
    else:
        pieces = [dumps_sharing_gil(item, _depth + 1) for item in value]
    return ("{%s}" if isinstance(value, dict) else "[%s]") % ",".join(pieces)


def loads(text: str) -> Any:
    """Parse JSON. Raises `ValueError` for anything else, too deep a nesting included.

    Half of a surrogate pair (an emoji cut in two upstream) becomes U+FFFD, as nothing downstream can carry it.
    """
    if "\\" in text and ("\\ud" in text or "\\uD" in text):  # One character is far quicker to look for.
        text = _SURROGATE.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    try:
        return _decode_sharing_gil(text) if len(text) > LARGE_TEXT else from_json(encodable(text))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def plain(value: Any) -> Any:
    """A copy made of JSON values alone. Decimals and dates become text. Raises `ValueError`."""
    return loads(dumps(value))


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def digest(*values: Any) -> str:
    """A stable fingerprint of JSON values, whatever the order of their keys."""
    return hashlib.sha256(_encode_sorted(values).encode()).hexdigest()[:32]


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters, for a message."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def shared_start(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How many items two texts or prompts have in common before they first differ."""
    unlike = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))
