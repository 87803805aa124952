"""Tells a mistyped field path from an optional field: the reply has nearly that key, or has it further down."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from string import digits
from typing import Any

from agent_reach_lc.errors import nearest
from agent_reach_lc.jsontext import shared_start, shorten
from agent_reach_lc.shaping.fields import FieldPaths

MISTYPED = "mistyped_field"
_MAX_KEYS = 200
_MAX_BRANCHES = 30
_NEARLY_THE_SAME = 0.8
_SHORT_KEY, _LONG_KEY = 4, 7


class Misspellings:
    def __init__(self, paths: Iterable[str], others: Iterable[str] = ()) -> None:
        """What `paths` or `others` name is taken for no misspelling."""
        self._paths = {path: path.split(".") for path in paths}
        self._written = frozenset([*self._paths, *others])
        self._named = frozenset(key for path in self._written for key in path.split("."))

    def found_in(self, data: Any, shown: Any) -> Iterator[str]:
        """A sentence for each path that seems mistyped. It names only keys of `shown`, which is stripped."""
        branches = None
        for path, keys in self._paths.items():
            if not (missing := dead_end(data, keys)) or not (left := dead_end(shown, keys)):
                continue
            key, found = left
            if key != missing[0]:
                continue
            meant = _near_key(key, found, self._named)
            if not meant and key == keys[0]:
                branches = _branches(found) if branches is None else branches
                meant = next((other for other in _deeper(keys, branches) if other not in self._written), None)
            # So far a list has stood for its first item. Only a suspect is worth a look at all of them.
            if meant and not FieldPaths([path]).keep(data)[1]:
                yield mismatch(path, meant)

    def corrected(self, keys: list[str], value: Any) -> str | None:
        """The path with its first missing key replaced by one that is a keystroke away."""
        missing = dead_end(value, keys)
        if (
            not missing
            or not (meant := _near_key(*missing, self._named))
            or not _is_one_slip(missing[0], meant)
        ):
            return None
        return ".".join(meant if key == missing[0] else key for key in keys)


def found_deeper(keys: list[str], value: Any) -> str | None:
    """The nearest path that ends in these keys."""
    top = _first(value)
    return next(_deeper(keys, _branches(top)), None) if type(top) is dict else None


def _deeper(keys: list[str], branches: list[tuple[str, dict[str, Any]]]) -> Iterator[str]:
    return (".".join([to, *keys]) for to, inner in branches if keys[0] in inner and not dead_end(inner, keys))


def _is_one_slip(typed: str, meant: str) -> bool:
    """A letter added, dropped or swapped. In a short key, another letter makes another word: token, taken."""
    shortest = min(len(typed), len(meant))
    typed, meant = typed.casefold(), meant.casefold()
    for _ in ("front", "back"):
        shared = shared_start(typed, meant)
        typed, meant = typed[shared:][::-1], meant[shared:][::-1]
    if not (typed + meant).isalpha():
        return False
    if len(typed) == len(meant) == 1:
        return shortest >= _LONG_KEY
    return shortest >= _SHORT_KEY and (len(typed + meant) == 1 or (len(typed) == 2 and typed == meant[::-1]))


def _near_key(key: str, found: dict[str, Any], named: frozenset[str]) -> str | None:
    return _meant(key, tuple(found), named) if len(found) <= _MAX_KEYS else None


def mismatch(path: str, meant: str) -> str:
    return f"`{path}` matches nothing, but the reply has `{shorten(meant, 100)}`."


def _first(value: Any) -> Any:
    while type(value) is list and value:
        value = value[0]
    return value


def dead_end(value: Any, keys: list[str]) -> tuple[str, dict[str, Any]] | None:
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
