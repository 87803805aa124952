"""Spots a query that takes text for numbers. All values of CSV and XML are text, in which '9' is above '10'."""

import re
from typing import Any

NOTE = (
    "Numbers here are text, and were compared as text, so this may be wrong. "
    "Use to_number(), as in max_by(@, &to_number(price))."
)
ORDERING_FUNCTIONS = frozenset({"max", "min", "sort", "max_by", "min_by", "sort_by"})
_NUMERAL = re.compile(r"-?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})", re.ASCII)


def misorders(values: list[Any]) -> bool:
    """Whether these are numerals, whose order as text is not their order as numbers."""
    filled = [value for value in values if value != ""]
    if not all(map(_is_numeral, filled)):
        return False
    numbers = list(map(float, sorted(filled)))
    return numbers != sorted(numbers)


def miscompares(comparator: str, left: Any, right: Any) -> bool:
    if comparator not in ("eq", "ne"):
        return misorders([left, right])
    text, number = (left, right) if isinstance(left, str) else (right, left)
    return type(number) in (int, float) and _is_numeral(text) and float(text) == number


def _is_numeral(value: Any) -> bool:
    return isinstance(value, str) and _NUMERAL.fullmatch(value) is not None
