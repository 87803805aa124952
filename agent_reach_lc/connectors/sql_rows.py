"""Turns rows into JSON values without rounding anything."""

import base64
import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from agent_reach_lc import jsontext

_BATCH = 250
_PLAIN = {str, int, bool, type(None)}


@dataclass(slots=True)
class Rows:
    """`count` is how many were seen, and `text` is None if the values are over the size limit."""

    values: list[dict[str, Any]]
    count: int
    text: str | None


def read_rows(result: Any, max_rows: int, max_bytes: int, *, drain: bool) -> Rows:
    """With `drain`, rows past the limits are counted too, so that the statement runs to its end."""
    names = _distinct(list(result.keys()))
    values: list[dict[str, Any]] = []
    pieces: list[str] = []
    count = size = 0
    while batch := result.fetchmany(_BATCH if drain else min(_BATCH, max_rows + 1 - count)):
        count += len(batch)
        if size <= max_bytes and (kept := batch[: max_rows - len(values)]):
            values += (fresh := _as_objects(names, kept))
            pieces.append(piece := jsontext.dumps(fresh)[1:-1])
            size += len(piece) if piece.isascii() else len(piece.encode())
        if not drain and (count > max_rows or size > max_bytes):
            break
    return Rows(values, count, f"[{','.join(pieces)}]" if size <= max_bytes else None)


def _as_objects(names: list[str], rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    columns = [
        column if _PLAIN.issuperset(map(type, column)) else map(exact, column)
        for column in zip(*rows, strict=True)
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def exact(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else jsontext.plain(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return jsontext.plain(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [exact(item) for item in value]
    if isinstance(value, dict):
        return {str(key): exact(inner) for key, inner in value.items()}
    return str(value)


def exact_number(written: str) -> float | str:
    """A number in a JSON column: a float if that loses no digit, and otherwise its text."""
    number = float(written)
    return number if len(written) < 16 and "e" not in written.lower() else _if_same(number, written)


def _if_same(number: float, written: str) -> float | str:
    return number if Decimal(repr(number)) == Decimal(written) else written


def _distinct(names: list[str]) -> list[str]:
    """A join may give two columns one name. The second becomes `id_2`."""
    taken, distinct = set(names), dict[str, None]()
    for name in names:
        free, number = name, 1
        while free in distinct or (number > 1 and free in taken):
            number += 1
            free = f"{name}_{number}"
        distinct[free] = None
    return list(distinct)
