"""Sizes a value without writing it out."""

from typing import Any

_LONG = 100
_SAMPLES = 8
_HUGE = 2000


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


def sampled_length(value: Any, depth: int = 0) -> int:
    """A quick guess at `rough_length`, from the long lists near the top. Of anything else it knows nothing."""
    if isinstance(value, list) and len(value) > _LONG:
        # The median, so that one huge item does not pass for the size of them all.
        sizes = sorted(rough_length(item, _HUGE) for item in value[:: len(value) // _SAMPLES])
        return sizes[len(sizes) // 2] * len(value)
    if isinstance(value, dict) and depth < 2 and len(value) <= _LONG:
        return sum(
            sampled_length(inner, depth + 1) for inner in value.values() if isinstance(inner, dict | list)
        )
    return 0
