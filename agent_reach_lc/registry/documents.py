"""Parses YAML and JSON files into nodes that know their lines.

Plain YAML scalars get JSON's types and no others: `yes`, `on`, `2025-01-01`, `12:30` and `007` stay text.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from agent_reach_lc import jsontext
from agent_reach_lc.errors import Problem
from agent_reach_lc.registry.nodes import MAX_DEPTH, ListNode, MapNode, Place

SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILE_BYTES = 50 * 1024 * 1024
MAX_VALUES = 5_000_000
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_IN_A_VALUE = 16

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}]+')


class Unreadable(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        self.line, self.message = line, message


class _Builder:
    """Builds documents from a parser's events, without recursion."""

    def __init__(self, file: str, problems: list[Problem], *, takes_tags: bool = False) -> None:
        self.file, self.problems, self.takes_tags = file, problems, takes_tags
        self.documents = ListNode(Place(file))
        self.size = 0
        """The values so far, as if aliases were written out. A long text counts as several."""
        self._open: list[MapNode | ListNode] = [self.documents]
        self._key: tuple[str, Place] | None = None

    @property
    def wants_key(self) -> bool:
        return self._key is None and type(self._open[-1]) is MapNode

    def add(self, value: Any, line: int) -> None:
        self.size += _size_of(value)
        if self.size > MAX_VALUES:
            raise Unreadable(line, f"The file holds more than {MAX_VALUES:,} values.")
        parent = self._open[-1]
        if isinstance(parent, ListNode):
            parent.add(value, Place(self.file, line))
        elif self._key is not None:
            parent.put(self._key[0], value, self._key[1])
            self._key = None
        elif not isinstance(value, str):
            raise Unreadable(line, "A key must be text. If this is a {placeholder}, put the value in quotes.")
        else:
            self._key = (value, Place(self.file, line))
            if value in parent:
                first = parent.places[value].line
                self.problems.append(
                    Problem(self.file, line, f"Duplicate key {value!r}; it is on line {first} too.")
                )

    def open(self, kind: type[MapNode] | type[ListNode], line: int) -> MapNode | ListNode:
        if len(self._open) > MAX_DEPTH:
            raise Unreadable(line, f"Nested more than {MAX_DEPTH} levels deep.")
        node = kind(Place(self.file, line))
        self.add(node, line)
        self._open.append(node)
        return node

    def close(self) -> MapNode | ListNode:
        return self._open.pop()


def _size_of(value: Any) -> int:
    return 1 + len(value) // _CHARACTERS_IN_A_VALUE if type(value) is str else 1


def read_file(path: Path, problems: list[Problem]) -> list[Any]:
    """The documents in a file. What is wrong with it is added to `problems`."""
    builder = _Builder(str(path), problems)
    try:
        text = read_text(path)
        if text.strip():
            (_parse_json if path.suffix.lower() == ".json" else _parse_yaml)(text, builder)
    except Unreadable as error:
        problems.append(Problem(str(path), error.line, error.message))
        return []
    return [document for document in builder.documents if document is not None]


def parse_foreign(text: str) -> Any:
    """One document that somebody else wrote, in either format. Of a key written twice, the last counts."""
    builder = _Builder("", [], takes_tags=True)
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return jsontext.loads(text)
    _parse_yaml(text, builder)
    return next(iter(builder.documents), None)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decoded(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise Unreadable(None, f"Cannot read it: {error.strerror}.") from None


def decoded(content: bytes) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise Unreadable(None, f"The file is larger than {MAX_FILE_BYTES >> 20} MB.")
    if content.count(b",") > MAX_VALUES:  # Found before any of them is built.
        raise Unreadable(None, f"The file holds more than {MAX_VALUES:,} values.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "The file is not UTF-8. Save it as UTF-8.") from None


def _parse_json(text: str, builder: _Builder) -> None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        raise Unreadable(error.lineno, f"Not valid JSON: {error.msg} (column {error.colno}).") from None
    except (RecursionError, ValueError):
        raise Unreadable(
            None, f"Nested more than {MAX_DEPTH} levels deep, or a number is too long."
        ) from None
    # The text is valid, so its tokens alone give the structure, and the lines that `json` does not keep.
    line = 1
    for found in _JSON_TOKEN.finditer(text):
        if (token := found[0]) == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open(MapNode if token == "{" else ListNode, line)
        elif token in ("}", "]"):
            builder.close()
        else:
            builder.add(token[1:-1] if token[0] == '"' and "\\" not in token else json.loads(token), line)


def _parse_yaml(text: str, builder: _Builder) -> None:
    anchors: dict[str, tuple[Any, int]] = {}
    opened: list[tuple[str | None, int]] = []
    quoted: set[int | None] = set()  # Lines where << is an ordinary key.
    aliased = 0
    for event in _yaml_events(text):
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            _refuse_tag(event, line, builder)
            value = typed(event.value) if event.implicit[0] and not builder.wants_key else event.value
            if value == "<<" and not event.implicit[0]:
                quoted.add(line)
            builder.add(value, line)
            if event.anchor:
                anchors[event.anchor] = (value, _size_of(value))
        elif kind in (yaml.MappingStartEvent, yaml.SequenceStartEvent):
            _refuse_tag(event, line, builder)
            opened.append((event.anchor, builder.size))
            builder.open(MapNode if kind is yaml.MappingStartEvent else ListNode, line)
        elif kind in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
            node, (anchor, size_before) = builder.close(), opened.pop()
            if isinstance(node, MapNode) and "<<" in node and node.places["<<"].line not in quoted:
                _apply_merge_key(node)
            if anchor:
                anchors[anchor] = (node, builder.size - size_before)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise Unreadable(
                    line, "This alias names no finished anchor. Quote a value that starts with *."
                )
            value, size = anchors[event.anchor]
            aliased += size
            if aliased > MAX_ALIASED_VALUES:
                raise Unreadable(
                    line, f"Aliases expand to more than {MAX_ALIASED_VALUES:,} values, or as much text."
                )
            builder.add(value, line)
            builder.size += size - _size_of(value)


def _yaml_events(text: str) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        hint = _hint_for(text.split("\n")[: mark.line + 1]) if mark else ""
        raise Unreadable(mark.line + 1 if mark else None, f"Not valid YAML: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise Unreadable(line, f"Not valid YAML: {error.reason}.") from None


def _hint_for(lines: list[str]) -> str:
    """`lines` end with the one where the parser stopped."""
    line = lines[-1]
    if line.startswith("```"):
        return " Remove the ``` lines, which belong to Markdown."
    # The parser stops a line after such a key.
    for number, earlier in list(enumerate(lines, 1))[-2:]:
        if ":\xa0" in earlier or earlier.lstrip(" ").startswith("\xa0"):
            return f" Line {number} has a no-break space, as copied text often does. Type a plain one."
    if line.lstrip(" ").startswith("\t"):
        return " Indent with spaces, not tabs."
    if line.count("{") > 1 or line.count(": ") > 1:
        return " Put a value that holds braces, or a colon and a space, in quotes."
    return ""


def _refuse_tag(event: Any, line: int, builder: _Builder) -> None:
    if event.tag not in (None, "tag:yaml.org,2002:str") and not builder.takes_tags:
        raise Unreadable(line, "YAML tags are not supported. Quote a value that starts with !.")


def typed(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if (number := _NUMBER.fullmatch(text)) and math.isfinite(float(text)):
        return float(text) if number[1] or number[2] else int(text)
    return text


def _apply_merge_key(node: MapNode) -> None:
    merged = node.pop("<<")
    for source in merged if isinstance(merged, ListNode) else [merged]:
        if not isinstance(source, MapNode):
            raise Unreadable(node.places["<<"].line, "<< takes a mapping or a list of mappings.")
        for key in source:
            if key not in node:
                node.put(key, source[key], source.places[key])
