"""Writes a long value one page at a time, each with the call that gets the next.

A page holds whole items. One that is too big for any page is previewed, with the call that opens it.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping import paths
from agent_reach_lc.shaping.budget import READ_TOOL, last_resort
from agent_reach_lc.shaping.excerpt import LEFT_OUT, Excerpt
from agent_reach_lc.shaping.filling import Draft, fill
from agent_reach_lc.shaping.planning import Planner
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.tables import compact
from agent_reach_lc.shaping.tokens import TokenCounter, typical_cost

_OVERHEAD = 50
_MAX_KEY_IN_QUERY = 60


@dataclass(frozen=True, slots=True)
class Pager:
    handle: str
    query: str
    max_tokens: int
    count: TokenCounter
    header: dict[str, Any]

    def page(self, value: Any, offset: int) -> Draft:
        """The part of `value` from `offset`. It is whole if nothing from there on is left out."""
        for is_brief in (False, True):
            if isinstance(value, str):
                draft = self._text_page(value, offset, is_brief)
            elif isinstance(value, (dict, list)):
                draft = self._whole_items(value, offset, is_brief) or self._preview(value, offset, is_brief)
            else:
                draft = self._long_number(is_brief)
            if draft:
                return draft
        return Draft(last_resort(self.handle, self.max_tokens, self.count), False)

    def next_call(self, offset: int, is_brief: bool, **arguments: Any) -> dict[str, Any]:
        """The brief form is for a budget that cannot hold the query."""
        if is_brief:
            return {"same_call_with": {"offset": offset}}
        query = {} if self.query == paths.ROOT else {"query": self.query}
        return {"call": READ_TOOL, "handle": self.handle, **query, **arguments, "offset": offset}

    def _opening(self, path: str, is_brief: bool) -> dict[str, Any]:
        is_call = path.endswith((")", "]]")) and self.query != paths.ROOT
        query = f"{self.query} | {path}" if is_call else paths.within(self.query, path)
        if is_brief and self.query != paths.ROOT:
            return {"append_to_query": query[len(self.query) :], "offset": 0}
        return (
            {"query": query, "offset": 0}
            if is_brief
            else {"call": READ_TOOL, "handle": self.handle, "query": query}
        )

    def _write(self, data: Any, **notes: Any) -> str:
        return dumps({**self.header, "data": data, **{key: note for key, note in notes.items() if note}})

    def fill(self, write: Callable[[float], Draft]) -> Draft | None:
        allowance = max(self.max_tokens * 0.94 - _OVERHEAD, self.max_tokens / 4)
        return fill(write, allowance, self.max_tokens, self.count)

    def _position(self, value: Any, start: int, end: int, is_brief: bool) -> dict[str, Any]:
        unit = "characters" if isinstance(value, str) else "keys" if isinstance(value, dict) else "items"
        return {
            "showing": f"{unit} {start}:{end} of {len(value)}",
            "next": self.next_call(end, is_brief) if end < len(value) else None,
        }

    def _long_number(self, is_brief: bool) -> Draft | None:
        text = self._write(LEFT_OUT, open=self._opening("to_string(@)", is_brief))
        return Draft(text, False) if self.count(text) <= self.max_tokens else None

    def _text_page(self, text: str, offset: int, is_brief: bool) -> Draft | None:
        sample = text[offset : offset + 2000]
        per_token = len(sample) / max(typical_cost(dumps(sample)), 1)

        def write(allowance: float) -> Draft:
            end = min(offset + max(1, int(allowance * per_token)), len(text))
            return Draft(
                self._write(text[offset:end], **self._position(text, offset, end, is_brief)), end == len(text)
            )

        return self.fill(write)

    def _whole_items(self, value: Any, offset: int, is_brief: bool) -> Draft | None:
        """None if not even one item fits."""
        ahead = self.max_tokens * 2
        is_object = isinstance(value, dict)
        items = (
            list(islice(value.items(), offset, offset + ahead))
            if is_object
            else value[offset : offset + ahead]
        )
        run = Run([list(item) for item in items] if is_object else items, self.max_tokens)
        if not run.length_within(0):
            return None

        def write(allowance: float) -> Draft:
            end = offset + run.length_within(allowance)
            shown = compact(dict(items[: end - offset]) if is_object else items[: end - offset])
            return Draft(
                self._write(shown, **self._position(value, offset, end, is_brief)), end == len(value)
            )

        return self.fill(write)

    def _preview(self, value: Any, offset: int, is_brief: bool) -> Draft | None:
        key = next(islice(value, offset, None)) if isinstance(value, dict) else None
        item = value[offset if key is None else key]
        notes = self._position(value, offset, offset + 1, is_brief)
        notes["showing"] += ", in part"
        if key is None:
            path = f"[{offset}]"
        elif len(dumps(key).encode()) <= min(_MAX_KEY_IN_QUERY, self.max_tokens // 5):
            path = paths.quoted(key)
        else:
            path, key = f"[keys(@)[{offset}], values(@)[{offset}]]", key[:10] + LEFT_OUT
        opening = self._opening(path, is_brief)
        # The query names the fields that the caller wants.
        planner = Planner(item, self.query)

        def write(allowance: float) -> Draft:
            shown = Excerpt(planner.root, planner.plan(allowance)).value if allowance else LEFT_OUT
            data = compact([shown] if key is None else {key: shown})
            return Draft(self._write(data, showing=notes["showing"], open=opening, next=notes["next"]), False)

        return self.fill(write)


class Run:
    """Measures items from the start of a list, only as far as a page could reach."""

    def __init__(self, items: list[Any], max_tokens: int) -> None:
        self._items = items
        self._longest = max_tokens * 16
        self._totals: list[float] = []

    def length_within(self, allowance: float) -> int:
        """At least one, unless the first item is plainly too big for a page."""
        totals = self._totals
        while len(totals) < len(self._items) and (not totals or totals[-1] <= allowance):
            item = self._items[len(totals)]
            if rough_length(item, self._longest) > self._longest:
                break
            totals.append((totals[-1] if totals else 0) + typical_cost(dumps(item)) + 0.5)
        return max(bisect_right(totals, allowance), min(len(totals), 1))
