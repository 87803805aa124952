"""Compares the paths of a `return_schema` with a real result."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from agent_reach_lc.registry.policies import ReturnSchema
from agent_reach_lc.shaping.fields import FieldPaths

_MAX_DEPTH = 4
_MAX_BRANCHES = 200


def missed_paths(wanted: ReturnSchema, data: Any) -> Iterator[str]:
    """`data` is the trimmed result. A field may be optional, so these are doubts and not mistakes."""
    if not data or not isinstance(data, dict | list):
        return
    for path in wanted.strip_fields or ():
        for branch in islice(_branches(data, "", 0), _MAX_BRANCHES):
            if FieldPaths([deeper := f"{branch}.{path}"]).strip(data) != data:
                yield f"strip_fields has {path}, but {deeper} is still shown."
                break
    if wanted.keep_fields:
        _, found = FieldPaths(wanted.keep_fields).keep(data)
        if missing := [path for path in wanted.keep_fields if path not in found]:
            yield f"keep_fields has {', '.join(missing)}, which this reply lacks."


def _branches(value: Any, path: str, depth: int) -> Iterator[str]:
    """The paths that lead to objects. A list's first item stands for all."""
    while isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict) and depth <= _MAX_DEPTH:
        if path:
            yield path
        for key, inner in value.items():
            yield from _branches(inner, f"{path}.{key}" if path else key, depth + 1)
