"""The shape of a result: one `Place` for each field path, with a sample of its values and a weight.

Places are made on demand, so the work follows what is shown and not the size of the result.
"""

from collections import Counter
from enum import Enum
from functools import cached_property
from itertools import chain, islice
from typing import Any

from agent_reach_lc.shaping import paths, ranking
from agent_reach_lc.shaping.intent import Intent

MAX_DEPTH = 24
MAX_KEY_LENGTH = 200

_SAMPLE = 100
_MAX_FIELDS = 120
_MAX_NAMED_IN_MAP = 20
_MAX_SCANNED = 50_000
_MIN_ROWS_TO_FAVOUR = 12


class Each(Enum):
    """A step that stands for many values. Each member's value is its JMESPath."""

    ITEM = "[*]"
    ENTRY = "*"
    """The values of a map: an object whose keys are data, such as ids or dates."""


class Place:
    def __init__(
        self, values: list[Any], intent: Intent, parent: "Place | None" = None, step: str | Each = ""
    ) -> None:
        self.values = values
        self.intent = intent
        self.parent = parent
        self.step = step
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_repeated: bool = isinstance(step, Each) or bool(parent and parent.is_repeated)
        self.key: str = parent.key if parent and isinstance(step, Each) else str(step)
        self.containers = [value for value in values if isinstance(value, (dict, list)) and value]
        self.scalars = [value for value in values if not isinstance(value, (dict, list))]
        self.is_aside = False
        """This is a part of something that has a name or an id of its own."""
        self.weight = 1.0
        """The factor for everything below this place."""
        self.scalar_weight = 1.0
        """The worth of showing this place's own scalars."""
        self.lengths: list[int] = []
        """For an `Each` place, how many values each of the parent's containers has."""
        self.favoured: list[int] = []
        """For an `Each` place, the positions to show before any other."""

    @property
    def is_leaf(self) -> bool:
        """Whether there is something to show here, besides what is below."""
        if not self.containers or self.depth >= MAX_DEPTH:
            return True
        return any(value is not None for value in self.scalars)

    @cached_property
    def path(self) -> str:
        if self.parent is None:
            return paths.ROOT
        if isinstance(self.step, Each):
            return paths.extend(self.parent.path, self.step.value)
        return paths.child(self.parent.path, self.step)

    @cached_property
    def children(self) -> dict[str | Each, "Place"]:
        if self.depth >= MAX_DEPTH:
            return {}
        objects = [value for value in self.containers if isinstance(value, dict)]
        lists = [value for value in self.containers if isinstance(value, list)]
        children: dict[str | Each, Place] = {}
        if objects:
            keys = Counter(islice(chain.from_iterable(objects), _MAX_SCANNED))
            if _is_map(objects, keys):
                children |= self._fields(objects, self._keys_worth_naming(list(keys)))
                children[Each.ENTRY] = self._each(
                    Each.ENTRY,
                    [[found[key] for key in entry_keys(found, children, _MAX_SCANNED)] for found in objects],
                )
            else:
                usual = {key for key, _ in keys.most_common(_MAX_FIELDS) if len(key) <= MAX_KEY_LENGTH}
                children |= self._fields(objects, [key for key in keys if key in usual])
        if lists:
            children[Each.ITEM] = self._each(Each.ITEM, lists)
        return children

    def _keys_worth_naming(self, keys: list[str]) -> list[str]:
        """The keys of a map that get a place of their own."""
        asked = sorted(self.intent.may_match(keys)[:2000], key=self.intent.match_key, reverse=True)
        named = [key for key in asked[:_MAX_NAMED_IN_MAP] if self.intent.match_key(key)]
        if len(asked) > len(keys) // 2:
            named = [key for key in named if self.intent.match_key(key) == 1]
        labels = [key for key in keys[:1000] if key.isalpha() and ranking.is_label(key)]
        return [
            key for key in dict.fromkeys(labels[:_MAX_NAMED_IN_MAP] + named) if len(key) <= MAX_KEY_LENGTH
        ]

    def _fields(self, objects: list[dict[str, Any]], keys: list[str]) -> dict[str | Each, "Place"]:
        fields = [
            Place([found[key] for found in objects if key in found], self.intent, self, key) for key in keys
        ]
        is_aside = any(not field.containers and ranking.is_label(field.key) for field in fields)
        has_name = any(ranking.is_label(key) and not ranking.is_identifier(key) for key in keys)
        siblings = sum(bool(field.containers) for field in fields)
        # The few scalars beside a list say what it is, such as the unit of a series.
        are_captions = len(fields) <= 4 and any(isinstance(field.values[0], list) for field in fields)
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
        return {field.step: field for field in fields}

    def _each(self, step: Each, groups: list[list[Any]]) -> "Place":
        favoured = []
        if not self.is_repeated and len(groups[0]) >= _MIN_ROWS_TO_FAVOUR:
            favoured = self.intent.favoured_rows(groups[0][:_MAX_SCANNED])
        from_each = max(3, _SAMPLE // len(groups))
        sample = [groups[0][index] for index in favoured[:10] if index >= from_each]
        sample += islice(chain.from_iterable(group[:from_each] for group in groups), _SAMPLE)
        each = Place(sample, self.intent, self, step)
        each.lengths = list(map(len, groups))
        each.favoured = favoured
        each.weight = self.weight * (0.9 if self.is_repeated else 1)
        if step is Each.ENTRY and self.intent.may_match(list(islice(self.containers[0], 1000))):
            each.weight *= 0.5
        if each.is_leaf:
            is_bulk = self.depth > 0 and sum(each.lengths) > 20 * len(groups)
            own = ranking.scalar_weight(self.key, each.scalars, self.intent)
            each.scalar_weight = each.weight * own * (0.5 if is_bulk else 1.3)
        return each


def entry_keys(found: dict[str, Any], named: dict[str | Each, Place], limit: int) -> list[str]:
    """The first keys of a map that its `Each.ENTRY` place stands for."""
    return [
        key for key in islice(found, limit + len(named)) if key not in named and len(key) <= MAX_KEY_LENGTH
    ]


def _vary(values: list[Any]) -> bool:
    return len(set(values[:20])) > 2


def _is_map(objects: list[dict[str, Any]], keys: Counter[str]) -> bool:
    if len(keys) > _MAX_FIELDS:
        # Records of many kinds have many keys between them too, but they share some.
        return max(map(len, objects)) > _MAX_FIELDS or max(keys.values()) < len(objects) / 2
    values = list(objects[0].values())
    if len(values) < _MIN_ROWS_TO_FAVOUR:
        return False
    return all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values)
