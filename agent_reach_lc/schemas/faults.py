"""Finds what is wrong in a large or deep value, one level at a time.

The validator lists every error under every option of a union. That is exponential in the depth of a tree, such as
a filter of `and` and `or`, and fills the memory for a long list. Its yes or no is cheap, so that leads the way down.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs

from agent_reach_lc.schemas.alternatives import Alternatives, Schema, json_type
from agent_reach_lc.schemas.validation import MAX_COMPLAINTS, compile_part, complaints, place_of

_SMALL_DEPTH, _SMALL_SIZE = 3, 1000


def faults_of(value: Any, validator: jsonschema_rs.Validator, alternatives: Alternatives) -> list[str]:
    """For a value that `validator` refuses."""
    found = (
        complaints(validator, value, [])
        if _is_small(value)
        else _Search(alternatives).faults(value, alternatives.root, [])
    )
    return list(dict.fromkeys(islice(found, 4 * MAX_COMPLAINTS)))


def _is_small(value: Any) -> bool:
    level, size = [value], 0
    for _ in range(_SMALL_DEPTH):
        holders = [part for part in level if isinstance(part, dict | list)]
        size += sum(map(len, holders))
        if size > _SMALL_SIZE:
            return False
        level = [inner for part in holders for inner in (part.values() if isinstance(part, dict) else part)]
    return not any(isinstance(part, dict | list) for part in level)


class _Search:
    def __init__(self, alternatives: Alternatives) -> None:
        self._alternatives = alternatives
        self._validators: dict[int, tuple[Any, jsonschema_rs.Validator]] = {}

    def faults(self, value: Any, schema: Any, path: list[str | int]) -> Iterator[str]:
        """At least one, for a value that does not fit."""
        found = (
            complaints(self._validator(schema), value, path)
            if _is_small(value)
            else self._by_level(value, schema, path)
        )
        yield next(found, f"{place_of(path)} does not fit its schema.")
        yield from found

    def _by_level(self, value: Any, schema: Any, path: list[str | int]) -> Iterator[str]:
        forms = self._alternatives.of(schema)
        levels = [_own_level(form, value) for form in forms]
        fitting = [
            form for form, level in zip(forms, levels, strict=True) if self._validator(level).is_valid(value)
        ]
        if not fitting and levels:
            yield from complaints(
                self._validator(levels[0] if len(levels) == 1 else {"anyOf": levels}), value, path
            )
            fitting = forms if len(forms) == 1 else []
        for key, inner, part in _held(fitting[0], value) if fitting else ():
            if not self._validator(part).is_valid(inner):
                yield from self.faults(inner, part, [*path, key])

    def _validator(self, part: Any) -> jsonschema_rs.Validator:
        if id(part) not in self._validators:
            self._validators[id(part)] = part, compile_part(self._alternatives.root, part)
        return self._validators[id(part)][1]


def _own_level(form: Schema, value: Any) -> Schema:
    """The form, less its rules for what `_held` gives. Those of plain fields stay, as they tell options apart."""
    level = {key: rule for key, rule in form.items() if key not in ("items", "prefixItems", "$defs", "$id")}
    if isinstance(value, dict):
        level["properties"] = {
            name: True if isinstance(value.get(name), dict | list) else part
            for name, part in form.get("properties", {}).items()
        }
        level["additionalProperties"] = form.get("additionalProperties") is not False
    return level


def _held(form: Schema, value: Any) -> Iterator[tuple[str | int, Any, Any]]:
    """Each part of a list or an object, with its key and its schema."""
    if form.get("type", json_type(value)) != json_type(value):
        return
    if isinstance(value, list):
        leading, rest = form.get("prefixItems", ()), form.get("items", True)
        yield from ((n, item, leading[n] if n < len(leading) else rest) for n, item in enumerate(value))
        return
    declared = form.get("properties", {})
    others = None if "patternProperties" in form else form.get("additionalProperties")
    for name, inner in value.items():
        if name in declared and isinstance(inner, dict | list):
            yield name, inner, declared[name]
        elif name not in declared and isinstance(others, dict):
            yield name, inner, others
