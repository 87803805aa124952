"""Keeps and strips fields by path.

A path is keys joined by dots. It runs through lists without an index, and a key may itself hold dots, so
`a.b` matches both `{"a": {"b": 1}}` and `{"a.b": 1}`. `*` stands for any key. Stripping also takes a key in another
letter case, such as `apiKey` for `api_key`, from an object that lacks the key as written.
"""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext

WITHHELD = "The reply is not shown: it holds a field that must be removed, and cannot be read as fields."
_NOTHING: Any = object()
_ANY_KEY = "*"
_WORD_JOINT = re.compile(r"(?<=[^\W_])[-_ ](?=[^\W_])")
_QUERY_SYNTAX = re.compile(r"^\$\.?|\[(?:\*|\d*)\]")


@dataclass(slots=True)
class _Node:
    ends: list[str] = field(default_factory=list)
    children: dict[str, "_Node"] = field(default_factory=dict)


@lru_cache(maxsize=4096)
def _in_any_case(key: str) -> str:
    return _WORD_JOINT.sub("", key).casefold()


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
    under_any = below.get(_ANY_KEY, [])
    node.children = {
        key: _tree(list(dict.fromkeys(rests + under_any)), known) for key, rests in below.items()
    }
    return node


def _readings(path: str) -> list[str]:
    """A path as written, and as meant by someone who writes `$.a[*].b`, `a.*.b` for a list, or `a, b`."""
    readings = [path]
    for piece in path.split(","):
        keys = [key for key in _QUERY_SYNTAX.sub("", piece.strip()).split(".") if key]
        readings += [".".join(keys), ".".join([key for key in keys[:-1] if key != _ANY_KEY] + keys[-1:])]
    return list(dict.fromkeys(filter(None, readings)))


def parsed(data: Any) -> Any:
    """A function may return JSON as text, which must not get round `strip_fields`."""
    if isinstance(data, str) and data[:64].lstrip()[:1] in ("{", "["):
        with contextlib.suppress(ValueError):
            return jsontext.loads(data)
    return data


class FieldPaths:
    """A set of paths, compiled once. Neither method changes its argument."""

    def __init__(self, paths: Iterable[str]) -> None:
        readings = [(reading, path) for path in paths for reading in _readings(path)]
        self._root = _tree(readings, {})
        self._names = {reading.rpartition(".")[2] for reading, _ in readings}

    def keep(self, value: Any) -> tuple[Any, set[str]]:
        """Return only the listed fields, and the paths that the value accounts for.

        An empty list or a null on the way accounts for the paths below it: there is nothing to miss.
        """
        found: set[str] = set()
        kept = _keep(value, self._root, found)
        return (None if kept is _NOTHING else kept), found

    def strip(self, value: Any) -> Any:
        """Text that holds one of the fields and cannot be parsed, such as XML cut short, gives `WITHHELD`."""
        if not isinstance(value, str):
            return _strip(value, self._root)
        if not self._names:
            return value
        if (fields := parsed(value)) is not value:
            return _strip(fields, self._root)
        return WITHHELD if self._is_field_of(value) else value

    def strip_at_any_depth(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.strip_at_any_depth(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {key: self.strip_at_any_depth(inner) for key, inner in _strip(value, self._root).items()}

    def _is_field_of(self, text: str) -> bool:
        opening = text[:10_000].lstrip()
        if opening[:1] in ("{", "[", "<"):
            names = "|".join(map(re.escape, self._names))
            return bool(
                re.search(rf"""["'](?:{names})["']\s*:|<(?:\w+:)?(?:{names})[\s>]""", text, re.IGNORECASE)
            )
        header, _, rows = opening.partition("\n")
        columns = {_in_any_case(cell.strip('\r" ')) for cell in re.split(r"[,;\t|]", header)}
        return (
            bool(rows.strip()) and len(columns) > 1 and not columns.isdisjoint(map(_in_any_case, self._names))
        )


def _keep(value: Any, node: _Node, found: set[str]) -> Any:
    if node.ends or value is None or value == []:
        _account_for(node, found)
        return value
    if isinstance(value, dict):
        kept, under_any = {}, node.children.get(_ANY_KEY)
        for key, inner in value.items():
            child = node.children.get(key, under_any)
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
        for found in _keys_for(key, value):
            if child.ends:
                rest.pop(found, None)
            elif found in rest:
                rest[found] = _strip(rest[found], child)
    return rest


def _keys_for(key: str, value: dict[str, Any]) -> Iterable[str]:
    if key == _ANY_KEY:
        return value
    if key in value:
        return (key,)
    wanted = _in_any_case(key)
    return [other for other in value if _in_any_case(other) == wanted]
