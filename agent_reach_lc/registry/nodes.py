"""Mappings and lists that remember where each of their parts was written."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from agent_reach_lc.errors import Problem

MAX_DEPTH = 100


class Place(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def problem(self, message: str) -> Problem:
        return Problem(self.file, self.line, message)


class MapNode(dict[str, Any]):
    __slots__ = ("place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place | None = None) -> None:
        self[key] = value
        self.places[key] = place or self.place

    def take(self, source: "MapNode", key: str, new_key: str | None = None) -> None:
        """Move a field here from `source`, with its place."""
        self.put(new_key or key, source.pop(key), source.places[key])

    def clone(self) -> "MapNode":
        twin = MapNode(self.place)
        twin.update(self)
        twin.places.update(self.places)
        return twin


class ListNode(list[Any]):
    __slots__ = ("place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: list[Place] = []

    def add(self, value: Any, place: Place) -> None:
        self.append(value)
        self.places.append(place)


def place_of(node: MapNode, path: Iterable[str | int]) -> Place:
    """The place of the deepest part of `path` that was written. Steps that name nothing are passed over."""
    place = node.place
    current: Any = node
    for step in path:
        in_map = isinstance(current, MapNode) and step in current
        if in_map or (isinstance(current, ListNode) and isinstance(step, int) and step < len(current)):
            place, current = current.places[step], current[step]
    return place


def is_api_document(value: Any) -> bool:
    """An OpenAPI document inside a registry is data: it is not copied, and no variable in it is filled."""
    if not isinstance(value, Mapping) or ("openapi" not in value and "swagger" not in value):
        return False
    return isinstance(value.get("openapi", value.get("swagger")), str | int | float) and any(
        key in value for key in ("paths", "info")
    )


def from_python(value: Any, place: Place, depth: int = 0) -> Any:
    """Copy a registry given as a dict. Raises `ValueError` if it is nested without end."""
    if depth > MAX_DEPTH:
        raise ValueError(f"It is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, Mapping):
        if is_api_document(value):
            return dict(value)
        mapping = MapNode(place)
        for key, inner in value.items():
            mapping.put(str(key), from_python(inner, place, depth + 1))
        return mapping
    if isinstance(value, list | tuple):
        items = ListNode(place)
        for item in value:
            items.add(from_python(item, place, depth + 1), place)
        return items
    return value


def to_python(node: Any) -> Any:
    if isinstance(node, MapNode):
        return {key: to_python(inner) for key, inner in node.items()}
    return [to_python(item) for item in node] if isinstance(node, ListNode) else node
