"""Tells the model what an excerpt leaves out, and gives a query that fetches some of it."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from agent_reach_lc.jsontext import shorten
from agent_reach_lc.shaping import paths
from agent_reach_lc.shaping.excerpt import Excerpt, RowGap, Steps
from agent_reach_lc.shaping.outline import MAX_KEY_LENGTH, Place

_MAX_LISTED_INDEXES = 6
_MAX_NAME = 40
_MIN_FIRST_NOTE = 80


def describe(excerpt: Excerpt, characters: int) -> dict[str, Any]:
    """The omissions by path, in about this many characters. At least one is named if its path is short."""
    described: dict[str, Any] = {}
    kinds: list[tuple[str, list[Place], Callable[[Place, int], str]]] = [
        ("rows", list(excerpt.rows), lambda place, _: _rows_note(excerpt.rows[place], place)),
        ("shortened", list(excerpt.texts), lambda _place, _room: ""),
        ("fields", list(excerpt.fields), partial(_fields_note, excerpt)),
    ]
    kinds = [kind for kind in kinds if kind[1]]
    unlisted = 0
    for name, places, write_note in kinds:
        room = characters if name == kinds[-1][0] else characters // 2
        notes: dict[str, str] = {}
        for place in sorted(places, key=lambda place: -place.weight):
            limit = room if described or notes else max(room, _MIN_FIRST_NOTE)
            if len(place.path) >= limit:
                continue
            note = write_note(place, room // 2 if len(places) > 1 else room - len(place.path) - 20)
            length = len(place.path) + len(note) + 6
            if length <= limit:
                notes[place.path] = note
                room -= length
                characters -= length
        unlisted += len(places) - len(notes)
        if notes:
            described[name] = notes if any(notes.values()) else list(notes)
    if unlisted:
        described["other_places_cut"] = unlisted
    return described


def example(excerpt: Excerpt, max_length: int) -> dict[str, Any]:
    """Arguments for `read_result` that fetch the best of what is left out."""
    candidates = sorted(_examples(excerpt), key=lambda candidate: -candidate[0])
    return next(
        (found for _, found in candidates if len(found["query"]) <= max_length), {"query": paths.ROOT}
    )


def _examples(excerpt: Excerpt) -> Iterator[tuple[float, dict[str, Any]]]:
    for place, rows in excerpt.rows.items():
        path, start = _path(rows.steps), _leading(rows)
        if place.is_repeated:
            yield place.weight / 4, {"query": path}
        elif rows.is_map:
            yield place.weight * 2, {"query": path, "offset": start}
        else:
            end = min(start + max(start, 10), rows.total)
            yield place.weight * 2, {"query": paths.extend(path, f"[{start}:{end}]")}
    for place, text in excerpt.texts.items():
        yield place.scalar_weight, {"query": _path(text.steps), "offset": text.shown}
    for place, fields in excerpt.fields.items():
        if len(fields.first_missing) <= MAX_KEY_LENGTH:
            yield place.weight / 8, {"query": _path((*fields.steps, fields.first_missing))}
        for key in _missing_keys(excerpt, place)[:1]:
            if (child := place.children.get(key)) and any(child.values):
                yield _worth(child), {"query": child.path}


def _path(steps: Steps) -> str:
    return reduce(paths.child, steps, paths.ROOT)


def _leading(gap: RowGap) -> int:
    """How many rows are shown before the first that is not."""
    return next((position for position, index in enumerate(gap.shown) if index != position), len(gap.shown))


def _rows_note(gap: RowGap, place: Place) -> str:
    total = f"up to {gap.total}" if place.is_repeated else gap.total
    if gap.is_map:
        return f"{len(gap.shown)} of {total} keys shown"
    note = f"{len(gap.shown)} of {total} shown"
    leading = _leading(gap)
    picked = gap.shown[leading:]
    if not picked:
        return note
    which = str(picked) if len(picked) <= _MAX_LISTED_INDEXES else "some that resemble the request"
    return f"{note}: the first {leading}, then {which}" if leading else f"{note}: {which}"


def _fields_note(excerpt: Excerpt, place: Place, room: int) -> str:
    missing = _missing_keys(excerpt, place)
    names: list[str] = []
    name_length = _MAX_NAME if room > 0 else _MAX_NAME // 3
    for key in missing:
        name = shorten(key, name_length)
        room -= len(name) + 2
        if names and room < 0:
            break
        names.append(name)
    rest = len(missing) - len(names)
    return ", ".join(names) + (f" and {rest} more" if rest else "")


def _missing_keys(excerpt: Excerpt, place: Place) -> list[str]:
    """Best first."""
    gap, children = excerpt.fields[place], place.children
    missing = [
        key for key in {**gap.keys, gap.first_missing: None} if children.get(key) not in excerpt.plan.rows
    ]
    return sorted(missing, key=lambda key: -_worth(children[key]) if key in children else 0)


def _worth(place: Place) -> float:
    return place.scalar_weight if place.is_leaf else place.weight / 2
