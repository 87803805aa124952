"""Takes secrets and hidden fields out of content, and keeps it short."""

import contextlib
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote_plus
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import SchemaSerializer, core_schema

from agent_reach_lc import jsontext
from agent_reach_lc.redaction import MASK

# Narrower than what a registry's headers are judged by: a result's `key` or `page_token` is worth seeing.
_ALWAYS = re.compile(
    r"(passw(or)?d|secret|authorization|cookie|(api|access|private|secret)key"
    r"|(^|access|refresh|auth|api|session|bearer|^id)token)$"
)
_ALWAYS_HINTS = (b"passw", b"secret", b"authorization", b"cookie", b"key", b"token")
_SEPARATORS = re.compile(r"[-_\s]")
_PATH_STEPS = re.compile(r'[^.\[\]"]+')
_LITERAL = r"""(?=(?P<value>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?\d[\d.]*+))"""
# A field in the middle of text, and its mask: in a URL, in JSON or a dict, and in an object's `repr`.
_FIELDS_IN_TEXT = (
    (re.compile(r"""[?&](?P<name>[\w.%\[\]-]{1,80})=(?=(?P<value>[^\s?&#"'\\]++))"""), MASK),
    (re.compile(rf"""(["'])(?P<name>[^"'\n]{{1,80}})\1\s*:\s*{_LITERAL}"""), f'"{MASK}"'),
    (re.compile(rf"(?<![\w?&])(?P<name>\w{{1,80}}+)={_LITERAL}"), f"'{MASK}'"),
)
_LEAVES = (str, int, float, bytes, Decimal, date, time, timedelta, UUID, PurePath, Enum)
# A shorter value is too likely to be in ordinary text too.
_SHORTEST_ECHO = 4
_MAX_DEPTH = 64
MAX_TEXT = 16_000
MAX_CONTENT = 200_000
_to_json = SchemaSerializer(
    core_schema.any_schema(), {"ser_json_bytes": "base64", "ser_json_inf_nan": "strings"}
).to_json


def as_json(value: Any) -> bytes:
    """Anything at all. What has no JSON form goes by the name of its type, as its `repr` could hold a secret."""
    try:
        return _to_json(value, fallback=_type_name)
    except ValueError:
        return _to_json(_tamed(value, 0))


def _type_name(value: Any) -> str:
    return f"<{type(value).__name__}>"


def _tamed(value: Any, depth: int) -> Any:
    if isinstance(value, dict) and depth < 8:
        return {jsontext.encodable(str(key)): _tamed(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple) and depth < 8:
        return [_tamed(item, depth + 1) for item in value]
    if isinstance(value, str):
        return jsontext.encodable(value)
    return value if value is None or type(value) in (bool, int, float) else _type_name(value)


def inert(value: Any, above: tuple[int, ...] = ()) -> Any:
    """A copy of a user's value that is safe to write. Pydantic would use up a generator or an open file in it."""
    if value is None or isinstance(value, _LEAVES):
        return value
    if id(value) in above or len(above) > _MAX_DEPTH:
        return _type_name(value)
    above += (id(value),)
    # Each container is copied in one step, as its owner may still be changing it.
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [inert(item, above) for item in list(value)]
    if isinstance(value, dict):
        named = list(value.items())
    elif isinstance(value, BaseModel):
        unshown = {name for name, one in type(value).model_fields.items() if one.exclude or not one.repr}
        named = [(name, inner) for name, inner in BaseModel.__iter__(value) if name not in unshown]
    elif is_dataclass(value) and not isinstance(value, type):
        named = [(one.name, getattr(value, one.name, None)) for one in fields(value) if one.repr]
    else:
        return _type_name(value)
    return {key if isinstance(key, _LEAVES) else _type_name(key): inert(inner, above) for key, inner in named}


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


class Hider:
    """Masks fields by their names, and gathers their values so that echoes of them can be masked too."""

    def __init__(self, names: Iterable[str]) -> None:
        # Of a path such as `customer.ssn`, the last step counts: a table or a query may leave out the rest.
        self._names = {_folded(name.rstrip(".").rpartition(".")[2]) for name in names}
        self._hints = (*_ALWAYS_HINTS, *[_ascii_lower(name) for name in self._names])
        self.is_hidden = lru_cache(maxsize=4096)(self._is_hidden)

    def _is_hidden(self, path: str) -> bool:
        steps = map(_folded, _PATH_STEPS.findall(path))
        return any(step in self._names or _ALWAYS.search(step) for step in steps)

    def may_apply(self, text: bytes) -> bool:
        """A quick test, which spares most content the walk."""
        if self._names and not text.isascii():
            return True
        folded = text.lower().translate(None, b"-_ ") if self._names else text.lower()
        return any(folded.find(hint) >= 0 for hint in self._hints)

    def masked(self, value: Any, found: set[str], depth: int = 0) -> Any:
        """A copy of a JSON value. What it masks is added to `found`."""
        if depth > _MAX_DEPTH:
            return MASK
        if isinstance(value, str):
            return self._in_text(value, found, depth)
        if isinstance(value, list):
            return [self.masked(item, found, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("columns"), list) and isinstance(value.get("rows"), list | dict):
            value = {**value, "rows": self._in_rows(value["columns"], value["rows"], found)}
        return {
            key: mask(inner, found) if self.is_hidden(key) else self.masked(inner, found, depth + 1)
            for key, inner in value.items()
        }

    def in_record(self, record: Any, found: set[str]) -> Any:
        """`masked`, for a message or a reply in our own form, whose keys (`name`, `status`) are no user's fields."""
        if isinstance(record, list):
            return [self.in_record(one, found) for one in record]
        if not isinstance(record, dict):
            return self.masked(record, found)
        return {
            key: (self.in_record if key in ("tool_calls", "error") else self.masked)(inner, found)
            for key, inner in record.items()
        }

    def _in_rows(self, columns: list[Any], rows: Any, found: set[str]) -> Any:
        hidden = {n for n, name in enumerate(columns) if self.is_hidden(str(name))}

        def masked_row(row: Any) -> Any:
            if not isinstance(row, list):
                return row
            return [mask(cell, found) if n in hidden else cell for n, cell in enumerate(row)]

        if isinstance(rows, dict):
            return {key: masked_row(row) for key, row in rows.items()}
        return list(map(masked_row, rows))

    def _in_text(self, text: str, found: set[str], depth: int) -> str:
        if not self.may_apply(text.encode()):
            return text
        if text[:64].lstrip()[:1] in ("{", "["):
            with contextlib.suppress(ValueError):
                parsed = jsontext.loads(text)
                masked = self.masked(parsed, found, depth + 1)
                return text if masked == parsed else jsontext.dumps(masked)
        for pattern, written in _FIELDS_IN_TEXT:
            decode = unquote_plus if written == MASK else str
            pieces, done = [], 0
            for field in pattern.finditer(text):
                if field.start() >= done and self.is_hidden(decode(field["name"])):
                    mask(decode(field["value"].strip("\"'")), found)
                    pieces += [text[done : field.end()], written]
                    done = field.end("value")
            text = "".join([*pieces, text[done:]])
        return text


def _ascii_lower(name: str) -> bytes:
    return name.encode(errors="replace").lower()


def mask(value: Any, found: set[str]) -> Any:
    """The mask for a hidden field's value, whose leaves are added to `found`."""
    if value is None or isinstance(value, bool):
        return value
    pending = [value]
    while pending:
        leaf = pending.pop()
        if isinstance(leaf, dict | list):
            pending += leaf.values() if isinstance(leaf, dict) else leaf
        elif type(leaf) in (str, int) and len(text := str(leaf)) >= _SHORTEST_ECHO and text != MASK:
            found.add(text[:MAX_TEXT])
    return MASK


def clipped(value: Any, room: int = MAX_CONTENT) -> Any:
    """Long text and long lists lose their middle, and say so."""
    if isinstance(value, str):
        half = min(room, MAX_TEXT) // 2
        if len(value) <= 2 * half + 40:
            return value
        return f"{value[:half]}…[{len(value) - 2 * half:,} characters not kept]…{value[-half:]}"
    if not isinstance(value, dict | list):
        return value
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    sizes = [len(as_json(item)) for _, item in items]
    if room < 200 and sum(sizes) > 200:
        return f"[{len(items):,} items not kept]"
    half = max(room // 400, 1)
    if sum(sizes) > room and len(items) > 2 * half:
        gap = f"[{len(items) - 2 * half:,} items not kept]"
        items, sizes = [*items[:half], ("…", gap), *items[-half:]], [*sizes[:half], 0, *sizes[-half:]]
    share = _fair_share(sizes, room)
    kept = [(key, clipped(item, share)) for key, item in items]
    return dict(kept) if isinstance(value, dict) else [item for _, item in kept]


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that one item may take: the small ones stay whole, and the large share what is left."""
    left = room
    for number, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - number)):
            return max(share, 100)
        left -= size
    return room
