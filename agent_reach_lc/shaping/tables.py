"""Writes a value smaller without loss, and reads it back.

Like objects become a table:

    {"shared_by_these_rows": {"state": "open"}, "columns": ["id", "user.login", "labels[].name"],
     "rows": [[1, "ann", ["bug"]], [2, "bo", []]]}

`rows` is an object when the like objects were the values of one. `absent_mark` names the cell that stands
for a missing key. Data that could be mistaken for any of this is wrapped in `{"verbatim": ...}`. The order
of an object's keys is not kept.
"""

import json
import re
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

from agent_reach_lc.jsontext import SCALAR_TYPES, dumps

_ABSENT: Any = object()

_TABLE_KEYS = frozenset({"shared_by_these_rows", "absent_mark", "columns", "rows"})
_TABLE_OVERHEAD = 45
_MAX_DEPTH = 40
# Parallel lists are easy to line up only while they are short.
_MAX_PARALLEL = 4

_PLAIN_KEY = re.compile(r'[^."\[]+')
_STEP = re.compile(r'"(?:[^"\\]|\\.)*"|\[\]|[^."\[]+')


@dataclass(slots=True)
class _Column:
    name: str
    cells: list[Any]
    key_length: int
    """The characters that each cell's key would take in ordinary JSON."""


def compact(value: Any) -> Any:
    """An equivalent of `value` that is shorter as JSON wherever it holds like objects."""
    return _compact(value, 0)


def expand(value: Any) -> Any:
    """The inverse of `compact`."""
    if isinstance(value, list):
        return [expand(item) for item in value]
    if not isinstance(value, dict):
        return value
    if not _is_reserved(value):
        return {key: expand(inner) for key, inner in value.items()}
    return value["verbatim"] if "verbatim" in value else _expand_table(value)


def all_same(values: list[Any]) -> bool:
    """Whether these are one JSON value. To Python alone, 1, 1.0 and True are."""
    first = values[0]
    if values[-1] != first or values.count(first) < len(values):
        return False
    if isinstance(first, dict | list):
        return dumps(values) == dumps([first] * len(values))
    return isinstance(first, str) or len(set(map(repr, values))) == 1


def _is_reserved(value: dict[str, Any]) -> bool:
    if "rows" in value:
        return "columns" in value and value.keys() <= _TABLE_KEYS
    return len(value) == 1 and "verbatim" in value


def _compact(value: Any, depth: int) -> Any:
    if not isinstance(value, (dict, list)) or not value:
        return value
    if depth > _MAX_DEPTH:
        return {"verbatim": value}
    if isinstance(value, list):
        return _table(value, None, depth) or [_compact(item, depth + 1) for item in value]
    if _is_reserved(value):
        return {"verbatim": value}
    # Two or three like values are more often parts of a record (from, to) than rows.
    table = _table(list(value.values()), list(value), depth) if len(value) > 3 else None
    return table or {key: _compact(inner, depth + 1) for key, inner in value.items()}


def _table(rows: list[Any], row_keys: list[str] | None, depth: int) -> dict[str, Any] | None:
    if len(rows) < 2 or not all(map(isinstance, rows, repeat(dict))) or not _are_alike(rows):
        return None
    shared: list[_Column] = []
    varying: list[_Column] = []
    _split_into_columns(rows, "", depth, shared, varying)
    if _characters_saved(shared, varying) <= 0:
        return None

    table: dict[str, Any] = {}
    if shared:
        table["shared_by_these_rows"] = {
            column.name: _compact(column.cells[0], depth + 1) for column in shared
        }
    mark = None
    if any(_ABSENT in column.cells for column in varying):
        mark = table["absent_mark"] = _unused_mark(varying)
    table["columns"] = [column.name for column in varying]
    written = [
        column.cells
        if SCALAR_TYPES.issuperset(map(type, column.cells))
        else [mark if cell is _ABSENT else _compact(cell, depth + 1) for cell in column.cells]
        for column in varying
    ]
    lines = list(map(list, zip(*written, strict=True))) if written else [[] for _ in rows]
    table["rows"] = lines if row_keys is None else dict(zip(row_keys, lines, strict=True))
    return table


def _are_alike(objects: list[dict[str, Any]]) -> bool:
    """Whether at least two in five cells of their table would be filled."""
    return 2 * len(set().union(*objects)) * len(objects) <= 5 * sum(map(len, objects))


def _split_into_columns(
    rows: list[dict[str, Any]], prefix: str, depth: int, shared: list[_Column], varying: list[_Column]
) -> None:
    is_first_full = len(set().union(*rows)) == len(rows[0])
    for key in rows[0] if is_first_full else dict.fromkeys(chain.from_iterable(rows)):
        name = prefix + _step(key)
        cells = list(map(dict.get, rows, repeat(key), repeat(_ABSENT)))
        if all_same(cells):
            shared.append(_Column(name, cells, len(key) + 3))
            continue
        if SCALAR_TYPES.issuperset(map(type, cells)):
            varying.append(_Column(name, cells, len(key) + 3))
            continue
        objects = [cell if isinstance(cell, dict) else {} for cell in cells]
        if depth < _MAX_DEPTH and any(objects) and _are_alike(objects):
            others = [_ABSENT if inner else cell for inner, cell in zip(objects, cells, strict=True)]
            if others.count(_ABSENT) < len(others):
                varying.append(_Column(name, others, len(key) + 3))
            first_new = len(varying)
            _split_into_columns(objects, name + ".", depth + 1, shared, varying)
            if first_new < len(varying):
                varying[first_new].key_length += len(key) + 5
        else:
            varying += _parallel_lists(name, cells) or [_Column(name, cells, len(key) + 3)]


def _parallel_lists(name: str, cells: list[Any]) -> list[_Column]:
    """Lists of objects with the same keys, as one column of lists for each key."""
    lists = [cell for cell in cells if cell is not _ABSENT]
    if not all(isinstance(cell, list) for cell in lists):
        return []
    items = list(chain.from_iterable(lists))
    if not items or not all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        return []
    if len(items[0]) > 1 and (len(items) < len(lists) or max(map(len, lists)) > _MAX_PARALLEL):
        return []
    return [
        _Column(
            f"{name}[].{_step(key)}",
            [cell if cell is _ABSENT else [item[key] for item in cell] for cell in cells],
            len(name) + (len(key) + 3) * len(items) // len(lists),
        )
        for key in items[0]
    ]


def _step(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else dumps(key)


def _characters_saved(shared: list[_Column], varying: list[_Column]) -> int:
    saved = -_TABLE_OVERHEAD
    for column in shared:
        saved += (len(column.cells) - 1) * (column.key_length + 4)
    for column in varying:
        absent = column.cells.count(_ABSENT)
        saved += (len(column.cells) - absent) * column.key_length - 4 * absent - len(column.name) - 3
    return saved


def _unused_mark(columns: list[_Column]) -> str:
    taken = {cell for column in columns for cell in column.cells if isinstance(cell, str)}
    mark, attempt = "-", 0
    while mark in taken:
        attempt += 1
        mark = f"(absent {attempt})"
    return mark


def _expand_table(table: dict[str, Any]) -> Any:
    shared = table.get("shared_by_these_rows", {})
    mark = table.get("absent_mark", _ABSENT)
    steps = {name: _STEP.findall(name) for name in chain(shared, table["columns"])}

    def restore(line: list[Any]) -> dict[str, Any]:
        row: dict[str, Any] = {}
        present = (pair for pair in zip(table["columns"], line, strict=True) if pair[1] != mark)
        for name, cell in chain(present, shared.items()):
            _place(row, steps[name], expand(cell))
        return row

    rows = table["rows"]
    if isinstance(rows, dict):
        return {key: restore(line) for key, line in rows.items()}
    return [restore(line) for line in rows]


def _place(target: dict[str, Any], steps: list[str], value: Any) -> None:
    step, *rest = steps
    key = json.loads(step) if step.startswith('"') else step
    if not rest:
        target[key] = value
    elif rest[0] == "[]":
        for item, inner in zip(target.setdefault(key, [{} for _ in value]), value, strict=True):
            _place(item, rest[1:], inner)
    else:
        _place(target.setdefault(key, {}), rest, value)
