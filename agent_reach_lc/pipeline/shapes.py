"""Learns the shape of a tool's replies, and tells a changed contract from an optional field."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

_MAX_DEPTH = 5
_MAX_PATHS = 400
_MAX_KEYS = 200
_ITEMS_SAMPLED = 3
ESTABLISHED = 20
"""Replies in a row after which a field is expected. A field of `output_example` is expected at once."""
_MISSES = 3
_OPTIONAL = -1
# Keys that look like data (ids, dates, addresses) are not fields, and must not reach the store.
_FIELD_NAME = re.compile(r"[^\W\d](?:[^\W\d]|[.-])*\d{0,2}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\da-zA-Z_]+")
_SEPARATOR = "\x1f"

Outline: TypeAlias = dict[str, set[tuple[str, ...]]]
"""For each place in a reply, the keys of the objects sampled there. It is quick to make and to compare."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """The fields of one reply: those in every object at their place, and those in some."""

    always: frozenset[str]
    sometimes: frozenset[str]
    objects: frozenset[str]


def outline(value: Any) -> Outline:
    places: Outline = {}
    pending, room = [("", [value], 0)], _MAX_PATHS
    for path, values, depth in pending:
        if room < 0 or not (found := _objects_in(values, 2)):
            continue
        places[path] = keys = set(map(tuple, found))
        room -= len(set().union(*keys))
        below: dict[str, list[Any]] = {}
        for item in found if depth < _MAX_DEPTH else ():
            for key, inner in item.items():
                if type(inner) is dict or type(inner) is list:
                    below.setdefault(key, []).append(inner)
        for key, nested in below.items():
            pending.append((path + _SEPARATOR + key, nested, depth + 1))
    return places


def sight(places: Outline) -> Sighting:
    always: set[str] = set()
    present: set[str] = set()
    for path, objects in places.items():
        fields = [{path + _SEPARATOR + key for key in keys} for keys in objects]
        always |= set.intersection(*fields)
        present.update(*fields)
    return Sighting(frozenset(always), frozenset(present - always), frozenset(places))


def _objects_in(values: list[Any], depth: int) -> list[dict[str, Any]]:
    found = []
    for value in values[: 2 * _ITEMS_SAMPLED]:
        if type(value) is dict and value and len(value) <= _MAX_KEYS:
            found.append(value)
        elif type(value) is list and depth:
            found += _objects_in(value[:_ITEMS_SAMPLED], depth - 1)
    return found


@dataclass
class Snapshot:
    """For each field, the replies in a row that had it; negative once it has proved optional."""

    seen: dict[str, int] = field(default_factory=dict)
    misses: dict[str, int] = field(default_factory=dict)
    places: list[str] = field(default_factory=list)

    @classmethod
    def of_example(cls, example: Any) -> "Snapshot":
        snapshot = cls()
        snapshot.compare(sight(outline(example)))
        snapshot.seen = {path: ESTABLISHED if count > 0 else count for path, count in snapshot.seen.items()}
        return snapshot

    def compare(self, reply: Sighting) -> list[str]:
        """Learn from a reply, and name the fields that went or moved. Each is named once."""
        present = reply.always | reply.sometimes
        new = sorted(path for path in present - self.seen.keys() if _is_field(path))
        expected = [path for path, count in self.seen.items() if count > 0 and _parent(path) in reply.objects]
        missing = [path for path in expected if path not in present]
        established = [path for path in missing if self.seen[path] >= ESTABLISHED]
        is_sweeping = len(established) >= 2 and 2 * len(established) > len(expected)
        changes = []
        for path in missing:
            self.misses[path] = self.misses.get(path, 0) + 1
            if target := _moved_to(path, new):
                changes.append(f"`{_dotted(path)}` moved to `{_dotted(target)}`")
            elif path in established and (is_sweeping or self.misses[path] >= _MISSES):
                changes.append(f"`{_dotted(path)}` is gone")
            elif path in established:
                continue
            self.seen[path] = _OPTIONAL
            del self.misses[path]
        self._learn(reply, present, new)
        return changes

    def _learn(self, reply: Sighting, present: frozenset[str], new: list[str]) -> None:
        for path in present & self.seen.keys():
            if path in reply.sometimes or self.misses.pop(path, 0) > 0:
                self.seen[path] = _OPTIONAL
            elif 0 < self.seen[path] < ESTABLISHED:
                self.seen[path] += 1
        for path in new[: max(2 * _MAX_PATHS - len(self.seen), 0)]:
            # A field that turns up late, at a place already seen without it, is optional.
            is_late = _parent(path) in self.places
            self.seen[path] = _OPTIONAL if is_late or path in reply.sometimes else 1
        self.places += [
            place for place in reply.objects - set(self.places) if not place or place in self.seen
        ]


def _is_field(path: str) -> bool:
    return all(len(key) <= 40 and _FIELD_NAME.fullmatch(key) for key in path.split(_SEPARATOR)[1:])


def _parent(path: str) -> str:
    return path.rpartition(_SEPARATOR)[0]


def _dotted(path: str) -> str:
    return path[1:].replace(_SEPARATOR, ".")


def _words(path: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(path)}


def _moved_to(path: str, new: list[str]) -> str | None:
    """A new field with all the words of the old one's name: `approver_name` in `approverInfo.name`."""
    words, parent = _words(path.rpartition(_SEPARATOR)[2]), _parent(path)
    matches = [
        other
        for other in new
        if words <= _words(other.removeprefix(parent))
        and _words(other.rpartition(_SEPARATOR)[2]) & words
        and (_parent(other) != parent or _words(other.removeprefix(parent)) == words)
    ]
    return min(matches, key=len, default=None)
