"""The start of a JSON value of any size, with the fields that trimming removed struck out."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.display.markup import Content, Html, tag
from agent_reach_lc.display.parts import count

_MAX_LINES = 150
_MAX_DEPTH = 8
_KEYS, _SCALARS, _CHARACTERS = 40, 3, 160
_UNITS = {list: "item", dict: "field", str: "character"}


def excerpt(value: Any, removed: Mapping[str, Any]) -> Html:
    lines = list(islice(_lines(value, removed, "", 0), _MAX_LINES + 1))
    if len(lines) > _MAX_LINES:
        lines[-1] = "…"
    return tag("pre", "block", (["\n" if number else "", line] for number, line in enumerate(lines)))


def _lines(value: Any, removed: Mapping[str, Any], key: str, depth: int) -> Iterator[Content]:
    indent = "  " * depth
    if not isinstance(value, dict | list) or not (value or removed):
        yield f"{indent}{key}{_scalar(value)}"
        return
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    if depth >= _MAX_DEPTH:
        yield f"{indent}{key}{opening}…{closing}"
        return
    yield f"{indent}{key}{opening}"
    if isinstance(value, dict):
        shown, noun = _KEYS, "more field"
        yield from _fields(value, removed, depth + 1)
    else:
        shown, noun = 1 if value and isinstance(value[0], dict | list) else _SCALARS, "more item"
        for item in value[:shown]:
            yield from _lines(item, removed, "", depth + 1)
    if len(value) > shown:
        yield tag("span", "muted", f"{indent}  … {count(len(value) - shown, noun)}")
    yield f"{indent}{closing}"


def _fields(value: dict[str, Any], removed: Mapping[str, Any], depth: int) -> Iterator[Content]:
    for key, inner in islice(value.items(), _KEYS):
        inside = removed.get(key)
        yield from _lines(inner, inside if isinstance(inside, dict) else {}, f"{_scalar(key)}: ", depth)
    for key, shape in removed.items():
        if isinstance(shape, tuple):
            kind, length = shape
            size = f"  {count(length, _UNITS[kind])}" if kind in _UNITS else ""
            yield ["  " * depth, tag("del", "gone", _scalar(key)), tag("span", "muted", size)]


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        value = jsontext.encodable(value[:_CHARACTERS]) + "…" * (len(value) > _CHARACTERS)
    return jsontext.dumps(value)[: _CHARACTERS * 2]
