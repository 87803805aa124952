"""Tells a mistyped field path from an optional field, by a key in the reply that is nearly the same."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from agent_reach_lc.errors import nearest
from agent_reach_lc.jsontext import shorten

_MAX_KEYS = 200
_NEARLY_THE_SAME = 0.8


class Misspellings:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = {path: path.split(".") for path in paths}
        self._named = frozenset(key for keys in self._paths.values() for key in keys)

    def found_in(self, data: Any) -> Iterator[str]:
        """A sentence for each path that seems mistyped. A list stands for its first item."""
        for path, keys in self._paths.items():
            value = data
            for key in keys:
                while type(value) is list and value:
                    value = value[0]
                if type(value) is not dict:
                    break
                if key not in value:
                    if len(value) <= _MAX_KEYS and (meant := _meant(key, tuple(value), self._named)):
                        yield f"`{path}` matches nothing, but the reply has `{shorten(meant, 60)}`."
                    break
                value = value[key]


@lru_cache(maxsize=256)
def _meant(key: str, present: tuple[str, ...], named: frozenset[str]) -> str | None:
    if not key.replace("-", "_").isidentifier():  # It is a pattern, such as `*` or `items[0]`.
        return None
    others = [other for other in present if other not in named and not other.startswith(f"{key}.")]
    return nearest(key, others, cutoff=_NEARLY_THE_SAME)
