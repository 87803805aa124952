"""JMESPath expressions from a registry, which can ask for the caller with `principal()`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import jmespath
from jmespath import exceptions, functions, lexer

from agent_reach_lc.caller import Principal

_COMPARATORS = ("eq", "ne", "lt", "lte", "gt", "gte")


class _Functions(functions.Functions):
    def __init__(self, principal: Principal | None) -> None:
        self._principal = principal

    @functions.signature()
    def _func_principal(self) -> dict[str, Any] | None:
        return self._principal.as_dict() if self._principal else None


class Expression:
    """A compiled expression. Both methods raise `ValueError`."""

    def __init__(self, source: str) -> None:
        try:
            self._parsed = jmespath.compile(source)
        except exceptions.JMESPathError as error:
            at = getattr(error, "lex_position", None) or getattr(error, "lexer_position", 0)
            raise ValueError(
                f"{source!r} is not valid JMESPath (at character {at + 1}). Numbers and true or false go in "
                "backticks, text in single quotes, and keys that are not plain ASCII words in double quotes."
            ) from None
        called = set(_function_names(self._parsed.parsed))
        if unknown := called - _Functions.FUNCTION_TABLE.keys():
            raise ValueError(f"{source!r} calls {min(unknown)}(), which JMESPath does not have.")
        _refuse_values_read_as_keys(source)
        self.uses_principal = "principal" in called

    def __call__(self, value: Any, principal: Principal | None = None) -> Any:
        options = jmespath.Options(custom_functions=_Functions(principal)) if self.uses_principal else None
        try:
            return self._parsed.search(value, options)
        except (exceptions.JMESPathError, TypeError):
            # The library's own message quotes the value, which may hold fields that are to be stripped.
            raise ValueError(
                f"{self._parsed.expression!r} met a value of a type that it cannot take"
            ) from None


def _refuse_values_read_as_keys(source: str) -> None:
    """`ok == true` and `state != "error"` compare with absent keys, so every reply would get the same verdict."""
    tokens: Any = lexer.Lexer().tokenize(source)
    for (before, token), (_, after) in pairwise(pairwise(tokens)):
        if before["type"] not in _COMPARATORS or after["type"] in ("dot", "lbracket"):
            continue
        name = token["value"]
        if token["type"] == "quoted_identifier":
            raise ValueError(
                f'In {source!r}, "{name}" names a key. Write \'{name}\' for text, or @."{name}" for the key.'
            )
        if token["type"] == "unquoted_identifier" and name.lower() in ("true", "false"):
            raise ValueError(f"In {source!r}, {name} names a key. Write `{name.lower()}`, in backticks.")


def _function_names(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _function_names(child)
