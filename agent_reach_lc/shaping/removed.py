"""The names of the fields that trimming removed, for a person to see. No value is kept."""

from itertools import islice
from typing import Any, TypeAlias

Removed: TypeAlias = "dict[str, tuple[type, int] | Removed]"
"""By key: the type and the length of a removed value, or what was removed inside a kept one."""

_KEYS_LOOKED_AT = 60
_DEPTH = 3


def removed_fields(whole: Any, kept: Any, depth: int = 0) -> Removed:
    """It runs on every call, so a list stands for its first item, and only the first keys are looked at."""
    while type(whole) is list and type(kept) is list and whole and kept:
        whole, kept = whole[0], kept[0]
    removed: Removed = {}
    if whole is kept or type(whole) is not dict or type(kept) is not dict:
        return removed
    for key, value in islice(whole.items(), _KEYS_LOOKED_AT):
        if key not in kept:
            removed[key] = type(value), len(value) if type(value) in (dict, list, str) else 0
        elif (
            value is not kept[key]
            and depth < _DEPTH
            and (inner := removed_fields(value, kept[key], depth + 1))
        ):
            removed[key] = inner
    return removed
