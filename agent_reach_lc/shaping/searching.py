"""Finds plain text, whatever its case, in a long string or anywhere in a JSON value."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from agent_reach_lc.shaping import paths, ranking
from agent_reach_lc.shaping.size import rough_length

MAX_SEARCH_LENGTH = 200

# One regular expression call holds the GIL, so long text is searched in stretches.
_STRETCH = 200_000
_MAX_LABELS = 3
_MAX_LABEL_LENGTH = 80

_Steps = tuple[str | int, ...]


class Search:
    def __init__(self, text: str, context: int) -> None:
        """`context` is how many characters to show on each side of a match."""
        if len(text) > MAX_SEARCH_LENGTH:
            raise ValueError(f"The search text is over {MAX_SEARCH_LENGTH} characters. Use a few words.")
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)
        self._context = context

    def passages(self, text: str, start: int = 0) -> Iterator[dict[str, Any]]:
        """Each passage with its offset. A match that the last passage shows whole starts no new one."""
        position = start
        while position < len(text):
            found = self._pattern.search(text, position, position + _STRETCH + MAX_SEARCH_LENGTH)
            if not found:
                position += _STRETCH
                continue
            first, last = max(found.start() - self._context, start), found.end() + self._context
            yield {"offset": first, "text": text[first:last]}
            position = last - len(found[0]) + 1

    def matches(self, value: Any, base: str) -> Iterator[dict[str, Any]]:
        """In document order: a small row once and whole, anything else as the key or value that matched."""
        last_row: _Steps | None = None
        for steps, inner, row_steps, row in self._candidates(value):
            shown = self._shown(inner, steps)
            if shown is None:
                continue
            if row is None or not self._is_small(row):
                labels = _labels(row, inner) if row else None
                yield {"path": _path(base, steps), **shown, **({"in": labels} if labels else {})}
            elif row_steps != last_row:
                last_row = row_steps
                yield {"path": _path(base, row_steps), "value": row}

    def _candidates(self, value: Any) -> Iterator[tuple[_Steps, Any, _Steps, Any]]:
        """Values that may match, each with its steps and with those of the nearest row around it."""
        find = self._pattern.search
        yield (), value, (), None
        open_containers: list[tuple[Iterator[tuple[Any, Any]], _Steps, _Steps, Any]]
        open_containers = [(_entries(value), (), (), None)]
        while open_containers:
            entries, steps, row_steps, row = open_containers[-1]
            for step, inner in entries:
                key_matches = isinstance(step, str) and find(step)
                if not isinstance(inner, (dict, list)):
                    text = _as_text(inner)
                    if key_matches or len(text) > _STRETCH or find(text):
                        yield (*steps, step), inner, row_steps, row
                    continue
                below = (*steps, step)
                if key_matches:
                    yield below, inner, row_steps, row
                if isinstance(step, int) and isinstance(inner, dict):
                    row_steps, row = below, inner
                open_containers.append((_entries(inner), below, row_steps, row))
                break
            else:
                open_containers.pop()

    def _shown(self, value: Any, steps: _Steps) -> dict[str, Any] | None:
        """What to show of a value if it or its key matches."""
        passage = None
        if isinstance(value, str):
            if len(value) > _STRETCH or self._pattern.search(value):
                passage = next(self.passages(value), None)
            found = passage is not None
        else:
            found = not isinstance(value, (dict, list)) and bool(self._pattern.search(_as_text(value)))
        if not found and not (steps and isinstance(steps[-1], str) and self._pattern.search(steps[-1])):
            return None
        return {"value": value} if self._is_small(value) else passage or {"value": "…"}

    def _is_small(self, value: Any) -> bool:
        return rough_length(value, 3 * self._context) <= 3 * self._context


def _entries(value: Any) -> Iterator[tuple[Any, Any]]:
    return (
        iter(value.items())
        if isinstance(value, dict)
        else enumerate(value if isinstance(value, list) else ())
    )


def _as_text(scalar: Any) -> str:
    return "null" if scalar is None else str(scalar)


def _path(base: str, steps: _Steps) -> str:
    return paths.within(base, reduce(paths.child, steps, paths.ROOT))


def _labels(row: dict[str, Any], matched: Any) -> dict[str, Any]:
    """The fields that say which row this is."""
    labels = {}
    for key, value in row.items():
        is_short = isinstance(value, int) or (isinstance(value, str) and len(value) <= _MAX_LABEL_LENGTH)
        if is_short and value is not matched and ranking.is_label(key):
            labels[key] = value
            if len(labels) == _MAX_LABELS:
                break
    return labels
