"""Carries out a plan: copies the part of a result that is shown, and records what is not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, repeat, takewhile
from operator import itemgetter
from typing import Any

from agent_reach_lc.shaping.outline import Each, Place, entry_keys
from agent_reach_lc.shaping.planning import FIRST_CHARACTERS, Plan

LEFT_OUT = "…"

Steps = tuple[str | int, ...]

_MAX_NAMES = 2000
# Shortening a string by less than this saves nothing, once its mark is added.
_MARK_LENGTH = 20
_ALWAYS_WHOLE = 2 * _MARK_LENGTH
_MAX_UNBROKEN = 400
_NESTED = (dict, list)
_PLAIN = {int, float, bool, type(None)}
_MANY = 8


@dataclass(slots=True)
class RowGap:
    """The longest list or map at a place that is shown in part."""

    steps: Steps
    shown: list[int]
    total: int
    is_map: bool = False


@dataclass(slots=True)
class TextGap:
    """The first string at a place that is shortened."""

    steps: Steps
    shown: int


@dataclass(slots=True)
class FieldGap:
    steps: Steps
    """The first object at a place that lacks fields."""
    first_missing: str
    keys: dict[str, None] = field(default_factory=dict)


class Excerpt:
    def __init__(self, root: Place, plan: Plan) -> None:
        self.plan = plan
        self.rows: dict[Place, RowGap] = {}
        self.texts: dict[Place, TextGap] = {}
        self.fields: dict[Place, FieldGap] = {}
        self._shown_fields: dict[Place, list[tuple[str, Place]]] = {}
        self.value = self._copy(root.values[0], root, ())

    @property
    def is_whole(self) -> bool:
        return not (self.rows or self.texts or self.fields)

    def _copy(self, value: Any, place: Place, steps: Steps) -> Any:
        if isinstance(value, str):
            return self._copy_text(value, place, steps)
        if not isinstance(value, _NESTED) or not value:
            return value
        if isinstance(value, list):
            return self._copy_list(value, place, steps)
        return self._copy_object(value, place, steps) or LEFT_OUT

    def _copy_text(self, text: str, place: Place, steps: Steps) -> str:
        limit = self._limit(place)
        if len(text) <= limit + _MARK_LENGTH:
            return text
        # Part of a link or a cursor is no use.
        if limit >= FIRST_CHARACTERS and len(text) <= _MAX_UNBROKEN and text.isascii() and " " not in text:
            return text
        self.texts.setdefault(place, TextGap(steps, limit))
        return f"{text[:limit]}{LEFT_OUT}[+{len(text) - limit} chars]"

    def _copy_list(self, items: list[Any], place: Place, steps: Steps) -> Any:
        each = place.children.get(Each.ITEM)
        shown = self._positions(each, len(items))
        if len(shown) < len(items):
            self._note_rows(place, RowGap(steps, shown, len(items)))
        if each is None or not shown:
            return LEFT_OUT
        kept = self._copy_column([items[index] for index in shown], each, lambda row: (*steps, shown[row]))
        # A mark among objects would stop them from being a table.
        if len(shown) < len(items) and (place.is_repeated or not isinstance(kept[0], dict)):
            kept.append(f"{LEFT_OUT}[+{len(items) - len(shown)} items]")
        return kept

    def _copy_column(self, values: list[Any], place: Place, steps_of: Callable[[int], Steps]) -> list[Any]:
        """`_copy` for many values at one place. Like records go field by field, which is far quicker."""
        if len(values) >= _MANY:
            kinds = set(map(type, values))
            if kinds <= _PLAIN or (
                kinds == {str} and max(map(len, values)) <= self._limit(place) + _MARK_LENGTH
            ):
                return values
            if kinds == {dict} and self._are_like_records(values, place):
                self._copy_object(values[0], place, steps_of(0))  # Notes the fields that all of them lack.
                shown = {key: child for key, child in self._fields_shown(place) if key in values[0]}
                originals = {key: list(map(itemgetter(key), values)) for key in shown}
                columns = {
                    key: self._copy_column(originals[key], child, partial(_steps_of_field, steps_of, key))
                    for key, child in shown.items()
                }
                if columns:
                    return _records(values, columns, originals)
        return [self._copy(value, place, steps_of(row)) for row, value in enumerate(values)]

    def _are_like_records(self, objects: list[dict[str, Any]], place: Place) -> bool:
        keys = objects[0].keys()
        if not keys or Each.ENTRY in place.children:
            return False
        return set(map(len, objects)) == {len(keys)} and len(set().union(*objects)) == len(keys)

    def _limit(self, place: Place) -> int:
        return self.plan.characters.get(place, FIRST_CHARACTERS if place.parent else 0)

    def _fields_shown(self, place: Place) -> list[tuple[str, Place]]:
        if place not in self._shown_fields:
            self._shown_fields[place] = [
                (key, child)
                for key, child in place.children.items()
                if isinstance(key, str) and child in self.plan.rows
            ]
        return self._shown_fields[place]

    def _copy_object(self, found: dict[str, Any], place: Place, steps: Steps) -> dict[str, Any]:
        kept = {}
        for key, child in self._fields_shown(place):
            if key in found:
                value = found[key]
                # Most values are short scalars, and a call for each would be most of the work.
                is_short = (
                    len(value) <= _ALWAYS_WHOLE if isinstance(value, str) else not isinstance(value, _NESTED)
                )
                kept[key] = value if is_short else self._copy(value, child, (*steps, key))
        each = place.children.get(Each.ENTRY)
        if each:
            reach = max(self.plan.rows.get(each, 0), max(each.favoured, default=0) + 1)
            keys = entry_keys(found, place.children, reach)
            for index in self._positions(each, len(keys)):
                kept[keys[index]] = self._copy(found[keys[index]], each, (*steps, keys[index]))
            if len(kept) < len(found):
                self._note_rows(place, RowGap(steps, _positions_of(kept, found), len(found), is_map=True))
        elif len(kept) < len(found):
            if place not in self.fields:
                self.fields[place] = FieldGap(steps, next(key for key in found if key not in kept))
            known = self.fields[place].keys
            if not found.keys() <= known.keys():
                known |= dict.fromkeys(islice(found, _MAX_NAMES))
        return kept

    def _positions(self, each: Place | None, total: int) -> list[int]:
        wanted = min(self.plan.rows.get(each, 0), total) if each else 0
        if not each or not each.favoured:
            return list(range(wanted))
        return sorted(islice(dict.fromkeys(chain(each.favoured, range(wanted))), wanted))

    def _note_rows(self, place: Place, gap: RowGap) -> None:
        if place not in self.rows or gap.total > self.rows[place].total:
            self.rows[place] = gap


def _records(
    values: list[dict[str, Any]], columns: dict[str, list[Any]], originals: dict[str, list[Any]]
) -> list[dict[str, Any]]:
    if list(columns) == list(values[0]) and all(columns[key] is originals[key] for key in columns):
        return values
    return list(map(dict, map(zip, repeat(columns), zip(*columns.values(), strict=True))))


def _steps_of_field(steps_of: Callable[[int], Steps], key: str, row: int) -> Steps:
    return (*steps_of(row), key)


def _positions_of(kept: dict[str, Any], found: dict[str, Any]) -> list[int]:
    """The positions of the leading keys that are kept, and -1 for each kept key beyond them."""
    leading = sum(1 for _ in takewhile(kept.__contains__, found))
    return [*range(leading), *[-1] * (len(kept) - leading)]
