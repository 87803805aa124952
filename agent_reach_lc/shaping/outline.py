"""The shape of a result: one `Place` for each field path, with a sample of its values and a weight.

Places are made on demand, so the work follows what is shown and not the size of the result.
"""

import weakref
from collections import Counter
from enum import Enum
from itertools import chain, islice
from typing import Any

from agent_reach_lc.jsontext import SCALAR_TYPES
from agent_reach_lc.shaping import paths, ranking
from agent_reach_lc.shaping.intent import Intent

MAX_DEPTH = 24
MAX_KEY_LENGTH = 200

_SAMPLE = 100
_MAX_FIELDS = 120
_MAX_NAMED_IN_MAP = 20
_MAX_SCANNED = 50_000
_MAX_RANKED = 1000
_MIN_ROWS_TO_FAVOUR = 12
_LONG_LIST = 20


class Each(Enum):
    """A step that stands for many values. Each member's value is its JMESPath."""

    ITEM = "[*]"
    ENTRY = "*"
    """The values of a map: an object whose keys are data, such as ids or dates."""

    __hash__ = object.__hash__  # Enum's own is Python code, and these are looked up for every value.


class Place:
    def __init__(
        self, values: list[Any], intent: Intent, parent: "Place | None" = None, step: str | Each = ""
    ) -> None:
        self.values = values
        self.intent = intent
        # Weak, so that a reply is freed at once and not at the next full garbage collection.
        self._parent = parent and weakref.ref(parent)
        self.step = step
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_repeated: bool = isinstance(step, Each) or bool(parent and parent.is_repeated)
        self.key: str = parent.key if parent and isinstance(step, Each) else str(step)
        self.containers: list[Any] = []
        self.scalars = values
        if not SCALAR_TYPES.issuperset(map(type, values)):
            self.containers = [value for value in values if isinstance(value, (dict, list)) and value]
            self.scalars = [value for value in values if not isinstance(value, (dict, list))]
        self.is_aside = False
        """This is a part of something that has a name or an id of its own."""
        self.is_series = False
        """This is one of several lists that are read side by side."""
        self.weight = 1.0
        """The factor for everything below this place."""
        self.scalar_weight = 1.0
        """The worth of showing this place's own scalars."""
        self.lengths: list[int] = []
        """For an `Each` place, how many values each of the parent's containers has."""
        self.favoured: list[int] = []
        """For an `Each` place, the positions to show before any other."""
        # Not `cached_property`: on Python 3.11 it holds one lock for all instances and threads.
        self._children: dict[str | Each, Place] | None = None
        self._path: str | None = None if parent else paths.ROOT

    @property
    def parent(self) -> "Place | None":
        return self._parent() if self._parent else None

    @property
    def is_leaf(self) -> bool:
        """Whether there is something to show here, besides what is below."""
        if not self.containers or self.depth >= MAX_DEPTH:
            return True
        return any(value is not None for value in self.scalars)

    @property
    def may_hold_request(self) -> bool:
        """A quick guess at whether the request names something directly below."""
        first = self.containers[0]
        if not self.intent or isinstance(first, list):
            return bool(self.intent)
        return bool(self.intent.may_match(list(islice(first, _MAX_RANKED))))

    @property
    def path(self) -> str:
        if self._path is None:
            assert self.parent
            above, step = self.parent.path, self.step
            self._path = (
                paths.extend(above, step.value) if isinstance(step, Each) else paths.child(above, step)
            )
        return self._path

    @property
    def children(self) -> dict[str | Each, "Place"]:
        if self._children is None:
            self._children = self._find_children() if self.depth < MAX_DEPTH else {}
        return self._children

    def _find_children(self) -> dict[str | Each, "Place"]:
        objects = [value for value in self.containers if isinstance(value, dict)]
        lists = [value for value in self.containers if isinstance(value, list)]
        children: dict[str | Each, Place] = {}
        if objects:
            keys = Counter(islice(chain.from_iterable(objects), _MAX_SCANNED))
            if _is_map(objects, keys):
                children |= self._fields(objects, self._keys_worth_naming(list(keys)))
                entries = [
                    [found[key] for key in entry_keys(found, children, _MAX_SCANNED)] for found in objects
                ]
                is_rest = any(self.intent.match_key(key) == 1 for key in children if isinstance(key, str))
                children[Each.ENTRY] = self._each(Each.ENTRY, entries, is_rest=is_rest)
            else:
                children |= self._fields(objects, self._best_keys(objects, keys))
        if lists:
            children[Each.ITEM] = self._each(Each.ITEM, lists)
        return children

    def _best_keys(self, objects: list[dict[str, Any]], keys: Counter[str]) -> list[str]:
        """The keys of records, or the most promising of them if there are very many."""

        def promise(key: str) -> float:
            is_filled = any(found.get(key) for found in objects[:5])
            worth = ranking.name_weight(key) + ranking.ASKED_FOR * self.intent.match_key(key)
            return worth * keys[key] * (1 if is_filled else 0.3)

        usable = [key for key in keys if len(key) <= MAX_KEY_LENGTH]
        if len(usable) <= _MAX_FIELDS:
            return usable
        usual = [key for key in usable if keys[key] >= min(len(objects), _SAMPLE) / 10][:_MAX_RANKED]
        best = set(sorted(usual, key=promise, reverse=True)[: _MAX_FIELDS // 2])
        return [key for key in usable if key in best]

    def _keys_worth_naming(self, keys: list[str]) -> list[str]:
        """The keys of a map that get a place of their own, since it may be one very wide record."""
        asked = self.intent.may_match(keys)
        least = 1 if len(asked) > len(keys) // 2 else 0.5
        asked = [key for key in asked[:_MAX_RANKED] if self.intent.match_key(key) >= least]
        asked.sort(key=self.intent.match_key, reverse=True)
        telling = [key for key in keys[:_MAX_RANKED] if ranking.name_weight(key) >= ranking.FACT]
        telling.sort(key=ranking.name_weight, reverse=True)
        named = dict.fromkeys(telling[:_MAX_NAMED_IN_MAP] + asked[:_MAX_NAMED_IN_MAP])
        return [key for key in named if len(key) <= MAX_KEY_LENGTH]

    def _fields(self, objects: list[dict[str, Any]], keys: list[str]) -> dict[str | Each, "Place"]:
        fields = [
            Place([found[key] for found in objects if key in found], self.intent, self, key) for key in keys
        ]
        is_aside = any(not field.containers and ranking.is_label(field.key) for field in fields)
        has_name = any(map(ranking.is_name, keys))
        siblings = sum(bool(field.containers) for field in fields)
        # The few scalars beside a list say what it is, such as the unit of a series.
        are_captions = len(fields) <= 4 and any(isinstance(field.values[0], list) for field in fields)
        spokesman = None if has_name else self._spokesman(fields)
        seen: list[list[Any]] = []
        for position, field in enumerate(fields):
            # APIs tend to put what matters first, and a field that few rows have makes a sparse column.
            weight = self.weight / (1 + position / 200) * (len(field.values) / len(objects)) ** 0.25
            if field.containers:
                field.is_aside = is_aside
                field.weight = weight * ranking.container_weight(
                    field.key, is_aside=is_aside, siblings=siblings, intent=self.intent
                )
            if not field.is_leaf:
                continue
            own = ranking.scalar_weight(field.key, field.scalars, self.intent)
            if field is spokesman:
                own = max(own, ranking.scalar_weight(self.key, field.scalars, self.intent))
            if not self.is_repeated:
                is_paging = self.depth < 3 and ranking.is_paging(field.key)
                is_caption = are_captions and own >= ranking.ORDINARY
                own = max(own, ranking.LABEL) * 1.3 if is_paging or is_caption else own * 1.3
            elif self.is_aside and has_name and ranking.is_identifier(field.key):
                # What a row merely refers to is known by its name.
                own *= 0.5
            elif own < ranking.LABEL and field.scalars in seen and _vary(field.scalars):
                own *= 0.4
            seen.append(field.scalars)
            field.scalar_weight = weight * own
        if not self.is_repeated:
            _link_series(fields)
        return {field.step: field for field in fields}

    def _spokesman(self, fields: list["Place"]) -> "Place | None":
        """The field that holds what this key names: an XML element's text, or the first text of a name."""
        texts = [field for field in fields if isinstance(field.values[0], str)]
        first = texts[0] if texts and ranking.is_name(self.key) else None
        return next((field for field in texts if field.key == "#text"), first)

    def _each(self, step: Each, groups: list[list[Any]], *, is_rest: bool = False) -> "Place":
        """`is_rest` says that the request names other keys of this map, so these matter less."""
        favoured = []
        if not self.is_repeated and not is_rest and len(groups[0]) >= _MIN_ROWS_TO_FAVOUR:
            favoured = self.intent.favoured_rows(groups[0][:_MAX_SCANNED])
        from_each = max(3, _SAMPLE // len(groups))
        sample = [groups[0][index] for index in favoured[:10] if index >= from_each]
        sample += islice(chain.from_iterable(group[:from_each] for group in groups), _SAMPLE)
        each = Place(sample, self.intent, self, step)
        each.lengths = list(map(len, groups))
        each.favoured = favoured
        each.weight = self.weight * (0.5 if is_rest else 0.9 if self.is_repeated else 1)
        if self.is_series:
            each.scalar_weight = each.weight
        elif each.is_leaf:
            is_bulk = self.depth > 0 and sum(each.lengths) > _LONG_LIST * len(groups)
            own = ranking.scalar_weight(self.key, each.scalars, self.intent)
            each.scalar_weight = each.weight * own * (0.5 if is_bulk else 1.3)
        return each


def entry_keys(found: dict[str, Any], named: dict[str | Each, Place], limit: int) -> list[str]:
    """The first keys of a map that its `Each.ENTRY` place stands for."""
    return [
        key for key in islice(found, limit + len(named)) if key not in named and len(key) <= MAX_KEY_LENGTH
    ]


def _link_series(fields: list[Place]) -> None:
    """Long lists of scalars with one length are the columns of a table, and the first is its axis."""
    by_length: dict[int, list[Place]] = {}
    for field in fields:
        value = field.values[0]
        if isinstance(value, list) and len(value) > _LONG_LIST and not isinstance(value[0], (dict, list)):
            by_length.setdefault(len(value), []).append(field)
    for columns in by_length.values():
        columns[0].weight = max(column.weight for column in columns)
        for column in columns:
            column.is_series = len(columns) > 1


def _vary(values: list[Any]) -> bool:
    return len(set(values[:20])) > 2


def _is_map(objects: list[dict[str, Any]], keys: Counter[str]) -> bool:
    if len(keys) > _MAX_FIELDS:
        # Records of many kinds have many keys between them too, but they share some.
        return len(objects) == 1 or max(keys.values()) <= len(objects) / 2
    values = list(objects[0].values())
    if len(values) < _MIN_ROWS_TO_FAVOUR:
        return False
    return all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values)
