"""Tells a mistyped field path from an optional field: the reply has nearly that key, or has it further down."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from string import digits
from typing import Any

from agent_reach_lc.errors import nearest
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.shaping.fields import FieldPaths

_MAX_KEYS = 200
_MAX_BRANCHES = 30
_NEARLY_THE_SAME = 0.8


class Misspellings:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = {path: path.split(".") for path in paths}
        self._named = frozenset(key for keys in self._paths.values() for key in keys)

    def found_in(self, data: Any, shown: Any) -> Iterator[str]:
        """A sentence for each path that seems mistyped. It names only keys of `shown`, which is stripped."""
        branches = None
        for path, keys in self._paths.items():
            if not (dead_end := _dead_end(data, keys)) or not (left := _dead_end(shown, keys)):
                continue
            key, found = left
            if key != dead_end[0]:
                continue
            meant = _meant(key, tuple(found), self._named) if len(found) <= _MAX_KEYS else None
            if not meant and key == keys[0]:
                branches = _branches(found) if branches is None else branches
                deeper = (
                    f"{to}.{path}" for to, inner in branches if key in inner and not _dead_end(inner, keys)
                )
                meant = next((other for other in deeper if other not in self._paths), None)
            # So far a list has stood for its first item. Only a suspect is worth a look at all of them.
            if meant and not FieldPaths([path]).keep(data)[1]:
                yield f"`{path}` matches nothing, but the reply has `{shorten(meant, 100)}`."


def _first(value: Any) -> Any:
    while type(value) is list and value:
        value = value[0]
    return value


def _dead_end(value: Any, keys: list[str]) -> tuple[str, dict[str, Any]] | None:
    """The first key that is missing, and the object that lacks it."""
    for key in keys:
        if type(value := _first(value)) is not dict:
            return None
        if key not in value:
            return key, value
        value = value[key]
    return None


def _branches(top: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The objects below, nearest first, with their paths."""
    branches = [("", top)]
    for path, found in islice(branches, _MAX_BRANCHES):
        for key, inner in islice(found.items(), _MAX_KEYS):
            if type(inner := _first(inner)) is dict:
                step = key if _is_name(key) else "*"  # Any other key may be data.
                branches.append((f"{path}.{step}" if path else step, inner))
    return branches[1:]


@lru_cache(maxsize=256)
def _meant(key: str, present: tuple[str, ...], named: frozenset[str]) -> str | None:
    if not _is_name(key):  # It is a pattern, such as `*` or `items[0]`.
        return None
    others = [other for other in present if other not in named and _is_name(other)]
    others = [other for other in others if other.rstrip(digits) != key.rstrip(digits)]
    return nearest(key, others, cutoff=_NEARLY_THE_SAME)


def _is_name(key: str) -> bool:
    return key.replace("-", "_").isidentifier()
