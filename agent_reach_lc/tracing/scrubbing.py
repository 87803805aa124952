"""Takes secrets and hidden fields out of content, and keeps it short."""

import contextlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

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
# A field in the middle of text, as JSON or as Python writes it.
_QUOTED_FIELD = re.compile(
    r"""(["'])([^"'\n]{1,80})\1\s*:\s*(?=("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?\d[\d.]*+))"""
)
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
        pieces, done = [], 0
        for field in _QUOTED_FIELD.finditer(text):
            if field.start() >= done and self.is_hidden(field[2]):
                mask(field[3].strip("\"'"), found)
                pieces += [text[done : field.end()], f'"{MASK}"']
                done = field.end(3)
        return "".join([*pieces, text[done:]])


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
