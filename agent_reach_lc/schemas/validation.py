"""Checks a value against a whole schema, and says what is wrong in words that a model can act on."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, cast

import jsonschema_rs

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Schema, has_many_definitions

ASK_THE_USER = "If you do not know a missing value, ask the user for it; do not guess."
MAX_COMPLAINTS = 5
Steps: TypeAlias = Sequence[str | int]
_ROOT = "https://arguments.invalid/root"
_FORMAT_EXAMPLES = {
    "date": "YYYY-MM-DD",
    "date-time": "YYYY-MM-DDThh:mm:ssZ, or with an offset",
    "time": "hh:mm:ssZ, or with an offset",
    "duration": "ISO 8601, such as PT30M",
    "email": "name@example.com",
    "uri": "with its scheme, such as https://",
    "uuid": "8-4-4-4-12 hex digits",
}


def compile_schema(schema: Schema) -> jsonschema_rs.Validator:
    """Raises `jsonschema_rs.ValidationError` for a bad schema. A `$ref` is never fetched."""
    if not has_many_definitions(schema):
        return _compile(schema)
    large = _Large(schema)
    _recently_compiled(large)
    return cast(jsonschema_rs.Validator, large)


def _compile(schema: Schema, registry: jsonschema_rs.Registry | None = None) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True, registry=registry)


class _Large:
    """Stands for a validator of megabytes. A thousand tools may each have one, so only the latest are kept."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def __getattr__(self, name: str) -> Any:
        return getattr(_recently_compiled(self), name)


@lru_cache(maxsize=32)
def _recently_compiled(large: _Large) -> jsonschema_rs.Validator:
    return _compile(large.schema)


def compile_part(root: Schema, part: Any) -> jsonschema_rs.Validator:
    """For a schema whose references lead into `root`."""
    registry = jsonschema_rs.Registry([(_ROOT, {**root, "x-part": part})])
    return _compile({"$ref": f"{_ROOT}#/x-part"}, registry)


def complaints(validator: jsonschema_rs.Validator, value: Any, above: Steps = ()) -> Iterator[str]:
    """For a small value, which lies at the path `above`."""
    return (text for error in validator.iter_errors(value) for text in _describe(error, above))


def summarise(found: list[str]) -> str:
    message = " ".join(found[:MAX_COMPLAINTS])
    if len(found) > MAX_COMPLAINTS:
        message += " There are more mistakes like these."
    return f"{message} {ASK_THE_USER}" if " is missing" in message else message


def _describe(error: jsonschema_rs.ValidationError, above: Steps) -> Iterator[str]:
    path, kind, details = [*above, *error.instance_path], error.kind.name, error.kind.as_dict()
    place = place_of(path)
    given = jsontext.shorten(jsontext.dumps(error.instance), 60)
    if kind == "required":
        yield f"{place_of([*path, details['property']])} is missing."
    elif kind == "type":
        missing = " is missing: it" if error.instance is None else ""
        yield f"{place}{missing} must be of type {' or '.join(details['types'])}, not {given}."
    elif kind == "format":
        example = _FORMAT_EXAMPLES.get(details["format"])
        yield f"{place} must be in {details['format']} format{f' ({example})' if example else ''}, not {given}."
    elif kind == "enum":
        yield f"{place} must be one of {jsontext.shorten(jsontext.dumps(details['options']), 300)}, not {given}."
    elif details.get("context") and kind != "oneOfMultipleValid" and all(details["context"]):
        yield from _describe_options(place, error.instance_path, above, details["context"])
    else:
        message = error.message
        # The message opens with the value, which may be long; the cause is at its end.
        yield f"{place}: {message if len(message) <= 160 else message[:40] + '…' + message[-110:]}."


def _describe_options(
    place: str, path: Steps, above: Steps, options: list[list[jsonschema_rs.ValidationError]]
) -> Iterator[str]:
    """Explain a failed anyOf by the options whose type the value has."""
    close = [
        errors
        for errors in options
        if not any(error.kind.name == "type" and error.instance_path == path for error in errors)
    ]
    if len(close) == 1:
        for error in close[0]:
            yield from _describe(error, above)
        return
    reasons = dict.fromkeys(
        next(_describe(errors[0], above)).rstrip(".") for errors in (close or options)[:4]
    )
    yield f"{place} must fit one of several forms: {'; or '.join(reasons)}."


def place_of(path: Steps) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    return f"`{jsontext.shorten(text, 100)}`" if text else "The input"
