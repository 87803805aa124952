"""Finds the functions that a registry names, and reads their signatures."""

import functools
import importlib.util
import inspect
import pkgutil
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.protocol import CallContext
from agent_reach_lc.registry.base import FUNCTION_PATH


def find_function(name: str, given: Mapping[str, Callable[..., Any]], folder: Path | None) -> Any:
    """A function passed in by name, or one imported by path. Raises `ValueError`."""
    if name in given:
        return given[name]
    if not FUNCTION_PATH.fullmatch(name):
        hint = did_you_mean(name, given)
        raise ValueError(f"{name!r} is neither package.module:name nor a name given in functions=.{hint}")
    package = name.partition(":")[0].partition(".")[0]
    try:
        beside_registry = folder and ((folder / package).is_dir() or (folder / f"{package}.py").is_file())
        if beside_registry and package not in sys.modules and not importlib.util.find_spec(package):
            sys.path.append(str(folder))
        return pkgutil.resolve_name(name)
    except Exception as error:  # The user's module may raise anything as it loads.
        raise ValueError(f"Cannot import {name}: {type(error).__name__}: {error}") from None


class Signature:
    """A function's parameters, as a schema and as a way to call it with JSON arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises `ValueError` if the signature cannot be read."""
        self._parameters = _parameters_of(function)
        self.takes_any_name = any(p.kind is p.VAR_KEYWORD for p in self._parameters)
        named = [p for p in self._parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        self._context_names = [
            p.name for p in named if CallContext in (p.annotation, *typing.get_args(p.annotation))
        ]
        self.arguments = {p.name: p for p in named if p.name not in self._context_names}

    @functools.cached_property
    def _model(self) -> type[BaseModel]:
        # Numbered fields, because pydantic reserves names such as `_id` and `schema`.
        fields: dict[str, Any] = {
            f"field_{index}": (
                Annotated[Any if p.annotation is p.empty else p.annotation, Field(alias=name)],
                ... if p.default is p.empty else p.default,
            )
            for index, (name, p) in enumerate(self.arguments.items())
        }
        config = ConfigDict(arbitrary_types_allowed=True, hide_input_in_errors=True)
        return create_model("Arguments", __config__=config, **fields)

    def schema(self) -> dict[str, Any]:
        try:
            schema = self._model.model_json_schema()
        except PydanticUserError:
            raise ValueError("A parameter's type has no JSON form. Give `parameters` yourself.") from None
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        return {**schema, "additionalProperties": True} if self.takes_any_name else schema

    def bind(self, arguments: dict[str, Any], context: CallContext) -> tuple[list[Any], dict[str, Any]]:
        """Convert arguments to their annotated types. Raises pydantic's `ValidationError`."""
        converted = self._model.model_validate(arguments).__dict__.values()
        keywords = dict(arguments)
        for (name, parameter), value in zip(self.arguments.items(), converted, strict=True):
            if name in arguments or isinstance(parameter.default, FieldInfo):
                keywords[name] = value
        keywords.update(dict.fromkeys(self._context_names, context))
        positional = [
            keywords.pop(p.name, p.default) for p in self._parameters if p.kind is p.POSITIONAL_ONLY
        ]
        return positional, keywords


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function, eval_str=True).parameters.values())
    except (NameError, TypeError, AttributeError) as error:
        raise ValueError(f"Cannot read the function's signature: {error}.") from None
