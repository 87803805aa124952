"""Validates a node as a model, and reports each mistake at the line where it was written."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from agent_reach_lc.errors import Problem, did_you_mean, nearest
from agent_reach_lc.registry.base import Section
from agent_reach_lc.registry.endpoints import endpoint_class
from agent_reach_lc.registry.endpoints.base import EndpointBase
from agent_reach_lc.registry.layouts import fold_keys
from agent_reach_lc.registry.nodes import ListNode, MapNode, place_of, to_python


class Shape:
    """A section model, or a union of them told apart by `type`."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self.models = list(_models_in(annotation))
        self._adapter: TypeAdapter[Any] | None = None

    def validate(self, node: MapNode, label: str, problems: list[Problem]) -> Any:
        """The validated model, or None. Call `check_keys` first."""
        self._adapter = self._adapter or TypeAdapter(self._annotation)
        try:
            return self._adapter.validate_python(to_python(node))
        except ValidationError as errors:
            for error in errors.errors(include_url=False):
                path = _written_path(node, error["loc"])
                path += ["type"] if error["type"].startswith("union_tag") else []
                problems.append(place_of(node, path).problem(f"{label}{_explain(path, error)}"))
        return None

    def check_keys(
        self, node: Any, label: str, problems: list[Problem], also_valid: Sequence[str] = ()
    ) -> None:
        """Report and remove unknown keys, here and in every section below.

        `also_valid` are keys that translation has already taken away, but that a slip may have meant.
        """
        if isinstance(node, MapNode) and get_origin(self._annotation) is dict:
            each = Shape(get_args(self._annotation)[1])  # The keys are the user's own names.
            for item in node.values():
                each.check_keys(item, label, problems)
            return
        if isinstance(node, ListNode):
            for item in node:
                self.check_keys(item, label, problems)
        if not isinstance(node, MapNode):
            return
        fold_keys(node, problems)
        fields = self._fields_for(node)
        for key in [key for key in node if key not in fields] if fields else ():
            value = node.pop(key)
            if key.startswith("x-"):
                continue
            meant, hint = _meant_by(key, fields, also_valid)
            problems.append(node.places[key].problem(f"{label}unknown key {key!r}. {hint}"))
            if meant in fields and meant not in node and fields[meant][0].is_required():
                node.put(meant, value, node.places[key])  # Or the one slip would be reported twice.
        for key, value in node.items():
            if fields and (below := fields[key][1]).models:
                below.check_keys(value, label, problems)

    def _fields_for(self, node: MapNode) -> dict[str, tuple[FieldInfo, "Shape"]]:
        if self.models == [EndpointBase]:
            endpoint = endpoint_model(node)
            return _fields(endpoint) if endpoint else {}
        if len(self.models) == 1:
            return _fields(self.models[0])
        if "type" in node:
            node["type"] = str(node["type"]).strip().lower()
        for model in self.models:
            if node.get("type") in get_args(model.model_fields["type"].annotation):
                return _fields(model)
        return {}


def _meant_by(
    key: str, fields: dict[str, tuple[FieldInfo, Shape]], also_valid: Sequence[str]
) -> tuple[str | None, str]:
    """The key that a slip stands for, if any, and a hint."""
    homes = [
        name for name, (_, below) in fields.items() if any(key in _fields(model) for model in below.models)
    ]
    if len(homes) == 1 and not nearest(key, (*fields, *also_valid), cutoff=0.8):
        return None, f"It belongs under {homes[0]}."
    longer = [name for name in fields if name.startswith(key)]
    meant = nearest(key, (*fields, *also_valid)) or (longer[0] if len(longer) == 1 else None)
    return meant, f"Did you mean {meant!r}?" if meant else f"Valid keys: {', '.join(fields)}."


def endpoint_model(node: Any) -> type[EndpointBase] | None:
    """None if the node names no usable type, which validation reports."""
    try:
        return endpoint_class(str(node.get("type"))) if isinstance(node, MapNode) else None
    except (KeyError, ValueError):
        return None


@cache
def _fields(model: type[Section]) -> dict[str, tuple[FieldInfo, Shape]]:
    return {info.alias or name: (info, Shape(info.annotation)) for name, info in model.model_fields.items()}


def _models_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _written_path(node: Any, location: Sequence[str | int]) -> list[str | int]:
    """An error's location without the steps that pydantic adds for a union's tag or a lone item."""
    path: list[str | int] = []
    for step in location:
        is_tag = isinstance(node, dict) and step not in node and step == node.get("type")
        if is_tag or (isinstance(step, int) and not isinstance(node, list)):
            continue
        path.append(step)
        node = (
            node.get(step) if isinstance(node, dict) else node[int(step)] if isinstance(node, list) else None
        )
    return path


def _explain(path: list[str | int], error: ErrorDetails) -> str:
    key, kind, context = ".".join(map(str, path)), error["type"], error.get("ctx", {})
    if kind in ("missing", "union_tag_not_found"):
        return f"{key} is missing."
    if kind == "union_tag_invalid":
        known = context["expected_tags"].replace("'", "").split(", ")
        return f"{key} must be one of {', '.join(known)}.{did_you_mean(context['tag'], known)}"
    if kind in ("model_type", "model_attributes_type", "dict_type"):
        return f"{key} must be a mapping of keys to values."
    reason = str(context["error"]) if kind == "value_error" else error["msg"].replace("Input", "It", 1) + "."
    if kind == "string_type" and isinstance(error["input"], dict | bool):
        reason += " Put it in quotes."
    return f"{key}: {reason}" if key else reason
