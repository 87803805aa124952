"""Sizes a value without writing it out."""

from typing import Any


def rough_length(value: Any, limit: float = float("inf")) -> int:
    """About how many characters `value` has as JSON. Stops as soon as that is more than `limit`."""
    length = 0
    # Only existing containers are queued: many new objects would set off full garbage collections.
    pending: list[Any] = [[value]]
    while pending:
        items = pending.pop()
        if isinstance(items, dict):
            length += sum(map(len, items))
            items = items.values()
        for item in items:
            if isinstance(item, str):
                length += len(item)
            elif isinstance(item, (dict, list)):
                length += (8 if isinstance(item, dict) else 3) * len(item)
                pending.append(item)
            if length > limit:
                return length
    return length
