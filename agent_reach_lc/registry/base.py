"""The base of the registry's models, and the field types that they share."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator, StringConstraints
from pydantic.json_schema import WithJsonSchema

from agent_reach_lc.expressions import Expression

T = TypeVar("T")
FUNCTION_PATH = re.compile(r"[\w.]+:[\w.]+")


Mistakes: TypeAlias = Iterator[tuple[tuple[str, ...], str]]
"""The path of a key, and what is wrong there."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )


def _as_list(value: Any) -> Any:
    return [item for item in value if item is not None] if isinstance(value, list | tuple) else [value]


def _checked_expression(source: str) -> str:
    Expression(source)
    return source


def _checked_function(value: Any) -> Any:
    if not callable(value):
        raise ValueError("Give a function as package.module:name.")
    return value


def _checked_rule(value: Any) -> Any:
    if callable(value):
        return value
    if not isinstance(value, str):
        raise ValueError("Give a JMESPath expression, or a function as package.module:name.")
    return _checked_expression(value)


def _checked_mapping(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _checked_mapping(inner) for key, inner in value.items()}
    return _checked_rule(value)


_TEXT = {"type": "string"}
Name: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Several: TypeAlias = Annotated[list[T], BeforeValidator(_as_list)]
"""A list, where one item may stand alone and empty items are passed over."""
JmesPath: TypeAlias = Annotated[str, AfterValidator(_checked_expression)]
Function: TypeAlias = Annotated[Callable[..., Any], PlainValidator(_checked_function), WithJsonSchema(_TEXT)]
Rule: TypeAlias = Annotated[str | Callable[..., Any], PlainValidator(_checked_rule), WithJsonSchema(_TEXT)]
"""A JMESPath expression or a function."""
Adapter: TypeAlias = Annotated[
    Any, PlainValidator(_checked_mapping), WithJsonSchema({"type": ["string", "object"]})
]
"""A rule, or a mapping from field names to adapters."""
