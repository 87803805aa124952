"""Sizes a value without writing it out."""

from collections.abc import Iterable
from typing import Any


def rough_length(value: Any, limit: float = float("inf")) -> int:
    """About how many characters `value` has as JSON. Stops as soon as that is more than `limit`."""
    length = 0
    pending: list[Iterable[Any]] = [(value,)]
    for items in pending:
        for item in items:
            if isinstance(item, str):
                length += len(item)
            elif isinstance(item, dict):
                length += 8 * len(item)
                pending += (item, item.values())
            elif isinstance(item, list):
                length += 3 * len(item)
                pending.append(item)
            if length > limit:
                return length
    return length
