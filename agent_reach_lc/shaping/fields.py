"""Keeps and strips fields by path.

A path is keys joined by dots. It runs through lists without an index, and a key may itself hold dots, so
`a.b` matches both `{"a": {"b": 1}}` and `{"a.b": 1}`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_NOTHING: Any = object()


@dataclass(slots=True)
class _Node:
    ends: list[str] = field(default_factory=list)
    children: dict[str, "_Node"] = field(default_factory=dict)


def _tree(paths: list[tuple[str, str]], known: dict[Any, _Node]) -> _Node:
    """Index (rest of a path, whole path) pairs under every key that the rest could begin with."""
    identity = tuple(paths)
    if identity in known:
        return known[identity]
    node = known[identity] = _Node()
    below: dict[str, list[tuple[str, str]]] = {}
    for rest, whole in paths:
        if not rest:
            node.ends.append(whole)
            continue
        parts = rest.split(".")
        for count in range(1, len(parts) + 1):
            below.setdefault(".".join(parts[:count]), []).append((".".join(parts[count:]), whole))
    node.children = {key: _tree(rests, known) for key, rests in below.items()}
    return node


class FieldPaths:
    """A set of paths, compiled once. Neither method changes its argument."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = tuple(paths)
        self._root = _tree([(path, path) for path in self.paths], {})

    def keep(self, value: Any) -> tuple[Any, set[str]]:
        """Return only the listed fields, and the paths that the value accounts for.

        An empty list or a null on the way accounts for the paths below it: there is nothing to miss.
        """
        found: set[str] = set()
        kept = _keep(value, self._root, found)
        return (None if kept is _NOTHING else kept), found

    def strip(self, value: Any) -> Any:
        return _strip(value, self._root)


def _keep(value: Any, node: _Node, found: set[str]) -> Any:
    if node.ends or value is None or value == []:
        _account_for(node, found)
        return value
    if isinstance(value, dict):
        kept = {}
        for key, inner in value.items():
            child = node.children.get(key)
            if child and (inner := _keep(inner, child, found)) is not _NOTHING:
                kept[key] = inner
        return kept
    if isinstance(value, list):
        items = [_keep(item, node, found) for item in value]
        # An item without fields keeps its place, so that counts and positions stay true.
        if any(item is not _NOTHING for item in items):
            return [None if item is _NOTHING else item for item in items]
    return _NOTHING


def _account_for(node: _Node, found: set[str]) -> None:
    found.update(node.ends)
    for key, child in node.children.items():
        if "." not in key:
            _account_for(child, found)


def _strip(value: Any, node: _Node) -> Any:
    if isinstance(value, list):
        return [_strip(item, node) for item in value]
    if not isinstance(value, dict):
        return value
    rest = dict(value)
    for key, child in node.children.items():
        if key in rest:
            if child.ends:
                del rest[key]
            else:
                rest[key] = _strip(rest[key], child)
    return rest
