"""Decides what to show for a number of tokens.

Showing a field, adding rows and lengthening a string all compete in one queue, best first. Costs are
estimates from samples, so the caller must count what is finally written.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping import ranking
from agent_reach_lc.shaping.intent import Intent
from agent_reach_lc.shaping.outline import Each, Place, entry_keys
from agent_reach_lc.shaping.tables import all_same
from agent_reach_lc.shaping.tokens import typical_cost

FIRST_CHARACTERS = 120

_GROWTH = 1.4
_MAX_TUPLE = 4
_MAX_ROW_TUPLE = 24
_MAX_MISSES = 25
_NOT_WORTH_SPENDING = 0.005
_SPARE_PLACES = 400
_COST_SAMPLES = 6
_MARK_COST = 7
_TABLE_COST = 8


@dataclass(slots=True)
class Plan:
    rows: dict[Place, int] = field(default_factory=dict)
    """Every place that is shown. For an `Each` place, the number is how many of its values."""
    characters: dict[Place, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Costs:
    """In tokens."""

    key: float
    value: float
    """Of one value, with strings at their first length."""
    per_character: float
    lengths: list[int]
    is_shared: bool


class Planner:
    """Plans for one result. What it learns about costs serves every later plan."""

    def __init__(self, data: Any, intent: str | None) -> None:
        self.root = Place([data], Intent(intent))
        self._known: dict[Place, _Costs] = {}

    def plan(self, tokens: float) -> Plan:
        return _Spending(self, tokens).run()

    def costs(self, place: Place) -> _Costs:
        if place not in self._known:
            self._known[place] = _measure(place)
        return self._known[place]


def _measure(place: Place) -> _Costs:
    scalars = place.scalars
    key = 1.5 + len(place.step) / 5 if isinstance(place.step, str) else _TABLE_COST if place.containers else 2
    if place.step is not Each.ENTRY and len(scalars) < 2 and not (scalars and isinstance(scalars[0], str)):
        return _Costs(key, 1 + len(str(scalars[0])) // 3 if scalars and scalars[0] else 1.5, 0, [], False)
    # The cells of a tuple differ in kind, so a sample of them must not keep to one column.
    is_cell = place.step is Each.ITEM and place.parent and place.parent.step is Each.ITEM
    sample = scalars[: 2 * _MAX_ROW_TUPLE] if is_cell else scalars[:: len(scalars) // _COST_SAMPLES + 1]
    text = dumps([value[:FIRST_CHARACTERS] if isinstance(value, str) else value for value in sample])
    total = typical_cost(text[1:-1]) + 0.5
    lengths = [len(value) for value in scalars if isinstance(value, str)]
    per_character = total / len(text)
    value = total / len(sample) if sample else 1.0
    if lengths and max(lengths) > FIRST_CHARACTERS:
        longest = max((value for value in scalars if isinstance(value, str)), key=len)[:2000]
        per_character = typical_cost(dumps(longest)) / len(longest)
        value += _MARK_COST * sum(length > FIRST_CHARACTERS for length in lengths) / len(scalars)
    if place.step is Each.ENTRY and place.parent:
        found = next(inner for inner in place.parent.containers if isinstance(inner, dict))
        keys = entry_keys(found, {}, _COST_SAMPLES)
        value += typical_cost(dumps(keys)) / max(len(keys), 1)
    is_column = isinstance(place.step, str) and len(scalars) == len(place.values) > 2
    return _Costs(key, value, per_character, lengths, is_column and all_same(scalars))


class _Spending:
    """One pass of spending an allowance."""

    def __init__(self, planner: Planner, tokens: float) -> None:
        self._costs = planner.costs
        self._left = self._allowance = tokens
        self._plan = Plan({planner.root: 1})
        self._queue: list[tuple[float, int, Callable[[Place], None], Place]] = []
        self._order = count()
        self._misses = 0
        self._places_left = _SPARE_PLACES + tokens / 4
        self._share: dict[Place, float] = {}
        """How many values a place shows for each value of its parent."""
        self._unit: dict[Place, float] = defaultdict(float)
        """The cost of one value at a place, with all that is shown below it."""
        self._worth: dict[Place, float] = {}
        self._lineage: dict[Place, tuple[Place, ...]] = {planner.root: ()}
        """A place and those above it, short of the root."""
        self._offer(planner.root)

    def run(self) -> Plan:
        while (
            self._queue and self._misses < _MAX_MISSES and self._left > self._allowance * _NOT_WORTH_SPENDING
        ):
            _, _, action, place = heapq.heappop(self._queue)
            action(place)
        self._queue.clear()  # Its actions hold this object, which holds the reply.
        return self._plan

    def _push(self, priority: float, action: Callable[[Place], None], place: Place) -> None:
        heapq.heappush(self._queue, (-priority, next(self._order), action, place))

    def _offer(self, place: Place) -> None:
        if place.is_leaf:
            self._push(place.scalar_weight, self._show, place)
        if place.containers:
            # A place is opened before the best of its fields could be due.
            self._push(place.weight * (ranking.ASKED_FOR if place.may_hold_request else 1), self._open, place)

    def _open(self, place: Place) -> None:
        if self._places_left <= 0:
            return
        self._places_left -= len(place.children)
        above = self._lineage[place]
        for child in place.children.values():
            self._share[child] = _share(child, _first_rows(child))
            self._lineage[child] = (child, *above)
            self._offer(child)

    def _show(self, place: Place) -> None:
        costs = self._costs(place)
        unshown, once = [], 0.0
        for inner in self._lineage[place]:
            if inner in self._plan.rows:
                break
            unshown.append(inner)
            once += self._costs(inner).key
        each = costs.value
        characters = FIRST_CHARACTERS
        if costs.is_shared:
            once, each = once + each, 0
        elif costs.lengths and each > self._allowance / 2 and max(costs.lengths) > 40:
            characters = max(20, int(FIRST_CHARACTERS * self._allowance / 2 / each))
            each = characters * costs.per_character + _MARK_COST
        # A row's own brackets, and its key in a map, are paid for with its first field.
        charges, repeated = [(place, each)], self._count(place) * each
        for row in unshown[1:]:
            if type(row.step) is Each:
                charges.append((row, self._costs(row).value))
                repeated += self._count(row) * self._costs(row).value
        if once + repeated > self._left:
            self._misses += 1
            return
        self._left -= once
        for inner, cost in charges:
            self._charge(inner, cost)
        for inner in unshown:
            self._plan.rows[inner] = _first_rows(inner)
            self._worth[inner] = place.scalar_weight
            self._offer_rows(inner)
        self._plan.characters[place] = characters
        self._offer_characters(place)

    def _offer_rows(self, place: Place) -> None:
        shown = self._plan.rows[place]
        if place.lengths and shown < max(place.lengths) and place.parent:
            factor = ranking.row_weight(shown, is_nested=place.parent.is_repeated)
            self._push(self._worth[place] * factor, self._add_rows, place)

    def _add_rows(self, place: Place) -> None:
        assert place.parent
        shown = self._plan.rows[place]
        step = min(max(1, int(shown * (_GROWTH - 1))), max(place.lengths) - shown)
        while step:
            share = _share(place, shown + step)
            cost = (share - self._share[place]) * max(self._unit[place], 1)
            if cost * self._count(place.parent) <= self._left:
                self._charge(place.parent, cost)
                self._share[place] = share
                self._plan.rows[place] = shown + step
                self._offer_rows(place)
                return
            step //= 2
        self._misses += 1

    def _offer_characters(self, place: Place) -> None:
        shown = self._plan.characters[place]
        if shown < max(self._costs(place).lengths, default=0):
            self._push(place.scalar_weight * ranking.length_weight(shown), self._add_characters, place)

    def _add_characters(self, place: Place) -> None:
        costs = self._costs(place)
        shown = self._plan.characters[place]
        step = int(shown * (_GROWTH - 1))
        while step >= 8:
            added = sum(min(length - shown, step) for length in costs.lengths if length > shown)
            cost = added * costs.per_character / len(place.values)
            if cost * self._count(place) <= self._left:
                self._charge(place, cost)
                self._plan.characters[place] = shown + step
                self._offer_characters(place)
                return
            step //= 2
        self._misses += 1

    def _count(self, place: Place) -> float:
        """How many values the whole text would show at this place."""
        total = 1.0
        for step in self._lineage[place]:
            total *= self._share[step]
        return total

    def _charge(self, place: Place, cost: float) -> None:
        """Add to the cost of each value at a place."""
        for step in self._lineage[place]:
            self._unit[step] += cost
            cost *= self._share[step]
        self._left -= cost


def _first_rows(place: Place) -> int:
    """Part of a tuple, such as a pair of coordinates or a row of a query, is worse than none."""
    if place.step is not Each.ITEM or place.containers or not place.parent:
        return 1
    longest = max(place.lengths)
    if place.parent.step is Each.ITEM and min(place.lengths) == longest <= _MAX_ROW_TUPLE:
        return longest
    return longest if longest <= _MAX_TUPLE and not any(isinstance(v, str) for v in place.scalars) else 1


def _share(place: Place, rows: int) -> float:
    assert place.parent
    shown = (
        sum([length if length < rows else rows for length in place.lengths])
        if place.lengths
        else len(place.values)
    )
    return shown / len(place.parent.values)
