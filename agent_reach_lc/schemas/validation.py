"""Checks a value against a whole schema, and says what is wrong in words that a model can act on."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import jsonschema_rs

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Schema

ASK_THE_USER = "If you do not know a missing value, ask the user for it; do not guess."
_MAX_COMPLAINTS = 5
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
    return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)


def complaints(validator: jsonschema_rs.Validator, value: Any) -> list[str]:
    found = (text for error in validator.iter_errors(value) for text in _describe(error))
    return list(dict.fromkeys(islice(found, 4 * _MAX_COMPLAINTS)))


def summarise(found: list[str]) -> str:
    message = " ".join(found[:_MAX_COMPLAINTS])
    if len(found) > _MAX_COMPLAINTS:
        message += " There are more mistakes like these."
    return f"{message} {ASK_THE_USER}" if " is missing" in message else message


def _describe(error: jsonschema_rs.ValidationError) -> Iterator[str]:
    path, kind, details = error.instance_path, error.kind.name, error.kind.as_dict()
    place = _place(path)
    given = jsontext.shorten(jsontext.dumps(error.instance), 60)
    if kind == "required":
        yield f"{_place([*path, details['property']])} is missing."
    elif kind == "type":
        missing = " is missing: it" if error.instance is None else ""
        yield f"{place}{missing} must be of type {' or '.join(details['types'])}, not {given}."
    elif kind == "format":
        example = _FORMAT_EXAMPLES.get(details["format"])
        yield f"{place} must be in {details['format']} format{f' ({example})' if example else ''}, not {given}."
    elif kind == "enum":
        yield f"{place} must be one of {jsontext.shorten(jsontext.dumps(details['options']), 300)}, not {given}."
    elif details.get("context") and kind != "oneOfMultipleValid" and all(details["context"]):
        yield from _describe_options(place, path, details["context"])
    else:
        message = error.message
        # The message opens with the value, which may be long; the cause is at its end.
        yield f"{place}: {message if len(message) <= 160 else message[:40] + '…' + message[-110:]}."


def _describe_options(
    place: str, path: list[str | int], options: list[list[jsonschema_rs.ValidationError]]
) -> Iterator[str]:
    """Explain a failed anyOf by the options whose type the value has."""
    close = [
        errors
        for errors in options
        if not any(error.kind.name == "type" and error.instance_path == path for error in errors)
    ]
    if len(close) == 1:
        for error in close[0]:
            yield from _describe(error)
        return
    reasons = dict.fromkeys(next(_describe(errors[0])).rstrip(".") for errors in (close or options)[:4])
    yield f"{place} must fit one of several forms: {'; or '.join(reasons)}."


def _place(path: Iterable[str | int]) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    return f"`{jsontext.shorten(text, 100)}`" if text else "The input"
