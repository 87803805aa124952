"""Runs a model's JMESPath query, within bounds, and explains its mistakes."""

import re
from difflib import get_close_matches
from itertools import chain, islice
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.visitor import TreeInterpreter

from agent_reach_lc.jsontext import shorten
from agent_reach_lc.shaping import numerals, paths
from agent_reach_lc.shaping.size import rough_length

MAX_QUERY_LENGTH = 2000

_FREE_STEPS = 100_000
_FREE_LENGTH = 200_000
_STEPS_PER_CHARACTER = 3
_MAX_STEPS = 3_000_000
_MAX_GROWTH = 4
_MAX_KEYS = 40
_KEYS_SAMPLED = 500
_WORTH_REMEMBERING = 2000

_KNOWN = "known"
"""A node that holds the value of one that was visited, and so costs no step."""
_BUILDERS = {"multi_select_list", "multi_select_dict"}
_SWEEPS = {"projection", "value_projection", "filter_projection", "flatten", "function_expression"}
_ENVELOPE_KEYS = {"data", "rows", "columns", "shared_by_these_rows", "left_out"}
_TOO_MUCH = "The query builds or does too much. Select fewer values, and do not repeat them."
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`""")

# (what the query holds outside quotes, advice)
_SLIPS = (
    (r"^\s*[$.]", "Leave out the leading $ or dot: items[0].name"),
    (r"[^\x00-\x7f]", """Put such keys in double quotes, and text in single: [?"城市" == '杭州']"""),
    (r"[=<>]\s*-?\d", "Put numbers in backticks: [?price > `10`]"),
    (r"(?<![=!<>])=(?!=)|===", "Compare with ==: [?state == 'open']"),
    (r"(?i)\s(and|or)\s", "Join conditions with && or ||"),
    (r"\.\d", "Put an index in brackets: items[0]"),
    (r"\.\.", "There is no recursive descent. Give the whole path, or use search"),
    (r"\w-\w|[.\w]@\w|^@\w|\.\$", 'Put keys that hold other signs in double quotes: "content-type"'),
    (r"\{\s*[\w.]+\s*[,}]", "Name each value in braces: [*].{id: id, name: name}"),
    (r"\b(count|len|size)\(|\|\s*length\s*$", "Count with length(): length(items[?state == 'open'])"),
)


class Selection(NamedTuple):
    value: Any
    problem: str = ""
    """Why the value is empty or has nulls, if it is not simply so in the data, or why it may be wrong."""
    keys: tuple[str, ...] = ()
    """The keys that do exist where the query missed."""


def select(data: Any, query: str) -> Selection:
    """Raises `ValueError`, with advice, for a query that is wrong or too costly."""
    if len(query) > MAX_QUERY_LENGTH:
        raise ValueError(f"The query is over {MAX_QUERY_LENGTH} characters.")
    run = _BoundedRun(data)
    try:
        value = run.visit(jmespath.compile(query).parsed, data)
    except RecursionError:
        raise ValueError("The query is nested too deeply.") from None
    except JMESPathTypeError as error:
        # Its own message would hold the whole value.
        expected = " or ".join(error.expected_types)
        problem = f"{error.function_name}() needs {expected}, not {error.actual_type}."
        raise ValueError(f"{problem} {run.explain_missing()}".strip()) from None
    except JMESPathError as error:
        raise ValueError(_explain_syntax(query, error)) from None
    except (TypeError, OverflowError) as error:
        advice = "Put numbers in backticks and text in single quotes; to_number() converts text."
        raise ValueError(f"The query mixes types: {shorten(str(error), 80)}. {advice}") from None

    missing = run.missing()
    for name in missing:
        if name in run.compared_with:
            written = f"`{name}`" if name in ("true", "false") else f"'{name}'"
            raise ValueError(
                f"{shorten(name, 60)} was read as a key. For a value, write {shorten(written, 62)}"
            )
    is_empty = value is None or value == []
    if missing and is_empty and missing[0] in _ENVELOPE_KEYS:
        raise ValueError(run.explain_missing())
    if missing:
        keys = _keys_of(run.missed_in[missing[0]])
        lead = "Nothing matched. " if is_empty else ""
        return Selection(value, lead + _no_such_key(missing[0], run.missed_in[missing[0]], keys), keys)
    if run.took_text_for_numbers:
        return Selection(value, numerals.NOTE)
    if is_empty and not run.is_lookup:
        return Selection(value, "Nothing matched.", _keys_of(run.longest_list) or _keys_of(data))
    return Selection(value)


def _explain_syntax(query: str, error: JMESPathError) -> str:
    unquoted = _QUOTED.sub("q", query)
    advice = [advice for pattern, advice in _SLIPS if re.search(pattern, unquoted)]
    reason = shorten(str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":"), 120)
    return f"Not valid JMESPath. {'. '.join(advice[:2]) or reason + '. Example: items[?id == `7`].name'}"


def _with_values(node: Any, values: list[Any]) -> Any:
    return {**node, "children": [{"type": _KNOWN, "value": value} for value in values]}


def _has_index(value: Any, index: int) -> bool:
    return isinstance(value, list) and -len(value) <= index < len(value)


def _keys_of(value: Any) -> tuple[str, ...]:
    objects = [
        item for item in (value[:20] if isinstance(value, list) else [value]) if isinstance(item, dict)
    ]
    keys = dict.fromkeys(chain.from_iterable(islice(found, 200) for found in objects))
    return tuple(shorten(key, 60) for key in keys)


def _no_such_key(name: str, searched: Any, keys: tuple[str, ...]) -> str:
    name = shorten(name, 60)
    if isinstance(searched, list):
        return f"{name} was looked up in a list of {len(searched)}; put [*] or an index before it."
    if isinstance(searched, str):
        return f"{name} was looked up in text; use search or offset."
    nearest = get_close_matches(name, keys, n=1)
    return f"There is no key {name}" + (f"; did you mean {paths.quoted(nearest[0])}?" if nearest else ".")


class _BoundedRun(TreeInterpreter):
    """Counts steps and the size of what is built. Both may grow with the data, but no faster."""

    def __init__(self, data: Any) -> None:
        super().__init__()
        self._data = data
        self._data_length: int | None = None
        self._steps = 0
        # Holding each value keeps its id from being reused.
        self._lengths: dict[int, tuple[int, Any]] = {}
        self._found: set[str] = set()
        self.missed_in: dict[str, Any] = {}
        self.compared_with: set[str] = set()
        self.longest_list = data if isinstance(data, list) else []
        self.took_text_for_numbers = False
        self.is_lookup = True
        """The query only followed keys and indexes, so an empty result is really in the data."""

    def missing(self) -> list[str]:
        # `== null` works, by luck.
        return [name for name in self.missed_in if name not in self._found and name != "null"]

    def explain_missing(self) -> str:
        for name in self.missing():
            searched = self.missed_in[name]
            keys = _keys_of(searched)
            problem = _no_such_key(name, searched, keys)
            if name in _ENVELOPE_KEYS:
                problem = (
                    f"Query the original data: it has no {name} there, and a table is a list of objects."
                )
                problem += (
                    " Start with [*] or [0]." if searched is self._data and isinstance(searched, list) else ""
                )
            return problem + (f" Keys: {shorten(', '.join(keys[:_MAX_KEYS]), 200)}" if keys else "")
        return ""

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        kind, value = node["type"], args[0]
        if kind == _KNOWN:
            return node["value"]
        self._steps += 1
        if kind == "field":
            return self._field(node["value"], value)
        if self._steps > _FREE_STEPS and self._steps > self._step_limit():
            raise ValueError(_TOO_MUCH)
        if kind == "comparator" and node["children"][1]["type"] == "field":
            self.compared_with.add(node["children"][1]["value"])
        elif kind == "function_expression" and node["value"] == "join" and len(node["children"]) == 2:
            return self._join(node, value)
        result = getattr(self, f"visit_{kind}")(node, value)
        if kind in _BUILDERS or kind in _SWEEPS:
            self._weigh(kind, result)
        if kind in _SWEEPS or (kind == "index" and not _has_index(value, node["value"])):
            self.is_lookup = False
        return result

    def visit_comparator(self, node: Any, value: Any) -> Any:
        left, right = (self.visit(child, value) for child in node["children"])
        self.took_text_for_numbers |= numerals.miscompares(node["value"], left, right)
        return super().visit_comparator(_with_values(node, [left, right]), value)

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        if node["value"] not in numerals.ORDERING_FUNCTIONS:
            return super().visit_function_expression(node, value)
        arguments = [self.visit(child, value) for child in node["children"]]
        # First, as it checks the arguments.
        result = super().visit_function_expression(_with_values(node, arguments), value)
        items, *by = arguments
        sample = items[:: len(items) // _KEYS_SAMPLED + 1]
        keys = [self.visit(by[0].expression, item) for item in sample] if by else sample
        self.took_text_for_numbers |= numerals.misorders(keys)
        return result

    def _field(self, name: str, value: Any) -> Any:
        if isinstance(value, dict) and name in value:
            self._found.add(name)
            found = value[name]
            if isinstance(found, list) and len(found) > len(self.longest_list):
                self.longest_list = found
            return found
        if value is not None:
            self.missed_in.setdefault(name, value)
        return None

    def _join(self, node: Any, value: Any) -> Any:
        """The one function whose single call can multiply its input."""
        glue, parts = (self.visit(child, value) for child in node["children"])
        if isinstance(glue, str) and isinstance(parts, list):
            self._check_length(len(glue) * len(parts))
        joined = self._functions.call_function("join", [glue, parts])  # type: ignore[attr-defined]
        self._weigh("function_expression", joined)
        return joined

    def _weigh(self, kind: str, result: Any) -> None:
        """A value that is listed twice counts twice, as it will when it is written or compared."""
        if isinstance(result, str):
            self._steps += len(result) // 20
            self._check_length(len(result))
        elif isinstance(result, (dict, list)) and id(result) not in self._lengths:
            parts = result.values() if isinstance(result, dict) else result
            length = sum(self._length(part) + 3 for part in parts)
            self._steps += len(result) + (length // 50 if kind in _BUILDERS else 0)
            self._check_length(length)
            self._remember(result, length)

    def _length(self, value: Any) -> int:
        if not isinstance(value, (dict, list)):
            return len(value) if isinstance(value, str) else 0
        if id(value) in self._lengths:
            return self._lengths[id(value)][0]
        length = rough_length(value)
        self._steps += length // 100
        self._remember(value, length)
        return length

    def _remember(self, value: Any, length: int) -> None:
        if length > _WORTH_REMEMBERING:
            self._lengths[id(value)] = length, value

    def _check_length(self, length: int) -> None:
        if length > _FREE_LENGTH and length > _FREE_LENGTH + _MAX_GROWTH * self._length_of_data():
            raise ValueError(_TOO_MUCH)

    def _step_limit(self) -> int:
        return min(_FREE_STEPS + _STEPS_PER_CHARACTER * self._length_of_data(), _MAX_STEPS)

    def _length_of_data(self) -> int:
        if self._data_length is None:
            self._data_length = rough_length(self._data)
        return self._data_length
