"""Turns rows into JSON values without rounding anything."""

import base64
import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

from agent_reach_lc import jsontext

_BATCH = 250


@dataclass(slots=True)
class Rows:
    """`count` is how many were seen, and `text` is None if the values are over the size limit."""

    values: list[dict[str, Any]]
    count: int
    text: str | None


def read_rows(names: list[str], cursor: Any, max_rows: int, max_bytes: int, *, drain: bool) -> Rows:
    """With `drain`, rows past the limits are counted too, so that the statement runs to its end."""
    names = _distinct(names)
    values: list[dict[str, Any]] = []
    pieces: list[str] = []
    count = size = 0
    while batch := cursor.fetchmany(_BATCH if drain else min(_BATCH, max_rows + 1 - count)):
        count += len(batch)
        if size <= max_bytes and (kept := batch[: max_rows - len(values)]):
            fresh, piece = _as_objects(names, kept)
            values += fresh
            pieces.append(piece[1:-1])
            size += len(piece) if piece.isascii() else len(piece.encode())
        if not drain and (count > max_rows or size > max_bytes):
            break
    return Rows(values, count, f"[{','.join(pieces)}]" if size <= max_bytes else None)


def _as_objects(names: list[str], rows: Sequence[Sequence[Any]]) -> tuple[list[dict[str, Any]], str]:
    """The objects, and their JSON."""
    if not jsontext.SCALAR_TYPES.issuperset(map(type, chain.from_iterable(rows))):
        columns = zip(*rows, strict=True)
        rows = list(
            zip(
                *(c if jsontext.SCALAR_TYPES.issuperset(map(type, c)) else map(_exact, c) for c in columns),
                strict=True,
            )
        )
    objects: list[dict[str, Any]] = list(map(dict, map(zip, repeat(names), rows)))
    text = jsontext.dumps(objects)
    # JSON has no such numbers, so they were written as text.
    return (jsontext.loads(text) if '"NaN"' in text or 'Infinity"' in text else objects), text


def _exact(value: Any) -> Any:
    if type(value) in jsontext.SCALAR_TYPES:
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return jsontext.plain(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [_exact(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _exact(inner) for key, inner in value.items()}
    return str(value)


def exact_number(written: str) -> float | str:
    """A number in a JSON column: a float if that loses no digit, and otherwise its text."""
    number = float(written)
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
