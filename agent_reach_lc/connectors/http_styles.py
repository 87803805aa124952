"""Writes a value in one of OpenAPI's parameter styles. No part of a value can pass for a separator."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.registry.endpoints.placements import Placement
from agent_reach_lc.templates import as_text

Escape: TypeAlias = Callable[[str], str]
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


class UnsendableArgument(ValueError):
    """An argument fits its schema, but cannot be put where the entry puts it."""


def named_values(name: str, value: Any, how: Placement | None, escape: Escape) -> Iterator[tuple[str, str]]:
    """Plain names and escaped values, for a query, a form or cookies.

    With no style, a list repeats its name and an object is JSON text.
    """
    style = how.style if how else None
    if how and style is None and how.location != "body":
        style = "form"
    if style == "json":
        yield name, escape(jsontext.dumps(value))
    elif style == "deepObject":
        yield from ((key, escape(as_text(leaf))) for key, leaf in _leaves(name, value))
    elif not isinstance(value, dict | list) or (style is None and isinstance(value, dict)):
        yield name, escape(as_text(value))
    elif how and style and not (style == "form" if how.explode is None else how.explode):
        yield name, _joined(name, value, style, escape)
    elif isinstance(value, list):
        yield from ((name, escape(as_text(item))) for item in value)
    else:
        for key, inner in value.items():
            yield from named_values(key, inner, None, escape) if inner is not None else ()


def single_value(name: str, value: Any, how: Placement, escape: Escape) -> str:
    """The text for a place in a path, or for a header."""
    style = how.style or "simple"
    if style == "json":
        return escape(jsontext.dumps(value))
    opening = {"label": ".", "matrix": ";"}.get(style, "")

    def assigned(key: str, text: str) -> str:
        return f"{escape(key)}={text}" if text or style != "matrix" else escape(key)

    if how.explode and value and isinstance(value, dict):
        parts = [assigned(key, _item(name, inner, ",", escape)) for key, inner in value.items()]
        return opening + (opening or ",").join(parts)
    if not isinstance(value, dict | list):
        parts = [escape(as_text(value))]
    elif how.explode and value and opening:
        parts = [escape(as_text(item)) for item in value]
    else:
        parts = [_joined(name, value, style, escape)]
    return "".join(opening + (assigned(name, part) if style == "matrix" else part) for part in parts)


def _joined(name: str, value: dict[str, Any] | list[Any], style: str, escape: Escape) -> str:
    items = value if isinstance(value, list) else [part for pair in value.items() for part in pair]
    separator = escape(_DELIMITERS[style]) if style in _DELIMITERS else ","
    return separator.join(_item(name, item, separator, escape) for item in items)


def _item(name: str, item: Any, separator: str, escape: Escape) -> str:
    text = escape(as_text(item))
    if separator in text:
        plain = next((sign for sign in _DELIMITERS.values() if escape(sign) == separator), separator)
        raise UnsendableArgument(f"The items of `{name}` are separated by {plain!r}, so none can hold it.")
    return text


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """`a[b][0][c]`, with `a[]` for a list of plain values. An empty list or object is an empty value."""
    if not isinstance(value, dict | list):
        yield name, value
    elif not value:
        yield name, None
    elif isinstance(value, list):
        is_flat = not any(isinstance(item, dict | list) for item in value)
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{'' if is_flat else index}]", item)
    else:
        for key, inner in value.items():
            if not key or "[" in key or "]" in key:
                raise UnsendableArgument(f"A key in `{name}` cannot be empty or hold a square bracket.")
            yield from _leaves(f"{name}[{key}]", inner)
