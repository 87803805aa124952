"""Writes a long value one page at a time, each with the call that gets the next.

A page holds whole items. One that is too big for any page is previewed, with the call that opens it.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping import paths, ranking
from agent_reach_lc.shaping.budget import READ_TOOL, last_resort
from agent_reach_lc.shaping.excerpt import LEFT_OUT, Excerpt
from agent_reach_lc.shaping.filling import Draft, fill
from agent_reach_lc.shaping.planning import Planner
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.tables import compact
from agent_reach_lc.shaping.tokens import TokenCounter, typical_cost

_OVERHEAD = 50
_MAX_CHARACTERS_PER_TOKEN = 12
_MAX_KEY_IN_QUERY = 60
_WIDE_ROW = 6
_ROOM_FOR_TIP = 1000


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
                draft = self._item_page(value, offset, is_brief)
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
        if is_brief:
            return {"query": query, "offset": 0}
        return {"call": READ_TOOL, "handle": self.handle, "query": query}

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
            position = self._position(text, offset, end, is_brief)
            return Draft(self._write(text[offset:end], **position), end == len(text))

        return self.fill(write)

    def _item_page(self, value: Any, offset: int, is_brief: bool) -> Draft | None:
        end = offset + 2 * self.max_tokens
        if isinstance(value, dict):
            items = [list(entry) for entry in islice(value.items(), offset, end)]
        else:
            items = value[offset:end]
        run = Run(items, self.max_tokens)
        # A few small items before a huge one, such as a total before its list, are not worth a page.
        small = run.length_within(self.max_tokens / 4)
        is_before_huge = 0 < small < len(items) and run.is_huge(small) and not run.is_huge(0)
        return (
            (self._preview(value, offset, items[: small + 1], is_brief) if is_before_huge else None)
            or self._whole_items(value, offset, run, is_brief)
            or self._preview(value, offset, items[:1], is_brief)
        )

    def _whole_items(self, value: Any, offset: int, run: "Run", is_brief: bool) -> Draft | None:
        if not run.length_within(0):
            return None
        tip = self._tip(run.items[0])

        def write(allowance: float) -> Draft:
            items = run.items[: run.length_within(allowance)]
            end = offset + len(items)
            notes = self._position(value, offset, end, is_brief)
            shown = compact(dict(items) if isinstance(value, dict) else items)
            return Draft(self._write(shown, **notes, tip=notes["next"] and tip), end == len(value))

        return self.fill(write)

    def _tip(self, item: Any) -> str | None:
        """How to get more rows on a page, when each has many fields."""
        if not isinstance(item, dict) or len(item) < _WIDE_ROW or self.max_tokens < _ROOM_FOR_TIP:
            return None
        keys = [key for key in islice(item, 100) if len(key) <= _MAX_KEY_IN_QUERY]
        names = map(paths.quoted, sorted(keys, key=ranking.name_weight, reverse=True)[:2])
        query = paths.within(self.query, "[*].{" + ", ".join(f"{name}: {name}" for name in names) + "}")
        return f"For more rows on a page, select fields: {query}" if keys and len(query) < 200 else None

    def _preview(self, value: Any, offset: int, items: list[Any], is_brief: bool) -> Draft | None:
        """A page of `items` in which the last is cut."""
        *whole, last = items
        index = offset + len(whole)
        key, item = last if isinstance(value, dict) else (None, last)
        if key is None:
            path = f"[{index}]"
        elif len(dumps(key).encode()) <= min(_MAX_KEY_IN_QUERY, self.max_tokens // 5):
            path = paths.quoted(key)
        else:
            path, key = f"[keys(@)[{index}], values(@)[{index}]]", key[:10] + LEFT_OUT
        position = self._position(value, offset, index + 1, is_brief)
        showing = position["showing"] + (", the last in part" if whole else ", in part")
        opening = self._opening(path, is_brief)
        # The query names the fields that the caller wants.
        planner = Planner(item, self.query)

        def write(allowance: float) -> Draft:
            shown = Excerpt(planner.root, planner.plan(allowance)).value if allowance else LEFT_OUT
            data = (
                [*map(compact, whole), compact(shown)]
                if key is None
                else compact({**dict(whole), key: shown})
            )
            return Draft(self._write(data, showing=showing, open=opening, next=position["next"]), False)

        return self.fill(write)


class Run:
    """Measures items from the start of a list, only as far as a page could reach."""

    def __init__(self, items: list[Any], max_tokens: int) -> None:
        self.items = items
        self._longest = max_tokens * _MAX_CHARACTERS_PER_TOKEN
        self._totals: list[float] = []

    def is_huge(self, index: int) -> bool:
        return rough_length(self.items[index], self._longest) > self._longest

    def length_within(self, allowance: float) -> int:
        """At least one, unless the first item is plainly too big for a page."""
        totals = self._totals
        while len(totals) < len(self.items) and (not totals or totals[-1] <= allowance):
            if self.is_huge(len(totals)):
                break
            totals.append((totals[-1] if totals else 0) + typical_cost(dumps(self.items[len(totals)])) + 0.5)
        return max(bisect_right(totals, allowance), min(len(totals), 1))
