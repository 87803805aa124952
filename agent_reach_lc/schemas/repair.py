"""Mends a model's slips that have one possible meaning, and fills defaults. Neither changes its input."""

import re
from copy import deepcopy
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, json_type

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_MAY_BE_JSON = re.compile(r"\s*(?:[-0-9\[{]|[Tt]rue|[Ff]alse|null|None)")


def repair(value: Any, schema: Any, alternatives: Alternatives) -> Any:
    """Unwrap text where the schema admits none, and drop nulls from optional fields that admit none."""
    if not isinstance(value, dict | list) and not (isinstance(value, str) and _MAY_BE_JSON.match(value)):
        return value
    forms = alternatives.of(schema)
    if isinstance(value, str) and not alternatives.admits(schema, "string"):
        value = _unwrapped(value, forms)
    if isinstance(value, list):
        arrays = [form for form in forms if form.get("type", "array") == "array"]
        if len(arrays) == 1:
            leading, rest = arrays[0].get("prefixItems", []), arrays[0].get("items", True)
            parts = [*leading, *[rest] * (len(value) - len(leading))]
            return [repair(item, part, alternatives) for item, part in zip(value, parts, strict=False)]
    if isinstance(value, dict):
        return _repair_fields(value, alternatives.object_form(schema), alternatives)
    return value


def _repair_fields(value: dict[str, Any], form: Schema, alternatives: Alternatives) -> dict[str, Any]:
    declared = form.get("properties", {})
    others = True if "patternProperties" in form else form.get("additionalProperties", True)
    mended = {}
    for name, inner in value.items():
        part = declared.get(name, others)
        inner = repair(inner, part, alternatives)
        optional = name in declared and name not in form.get("required", ())
        if inner is not None or not optional or alternatives.admits(part, "null"):
            mended[name] = inner
    return mended


def _unwrapped(text: str, forms: list[Schema]) -> Any:
    try:
        value = jsontext.loads(_PYTHON_WORDS.get(text, text))
    except ValueError:
        return text
    kinds = {form["type"] for form in forms} | {"null"}
    kinds |= {"integer", "number"} if kinds & {"integer", "number"} else set()
    return value if json_type(value) in kinds else text


def with_defaults(value: Any, schema: Any, alternatives: Alternatives) -> Any:
    """Fill absent fields, at any depth where the form of the value is not in doubt."""
    if not isinstance(value, dict | list):
        return value
    kind = json_type(value)
    forms = [form for form in alternatives.of(schema) if form.get("type", kind) == kind]
    if isinstance(value, list):
        if len(forms) != 1 or "prefixItems" in forms[0]:
            return value
        return [with_defaults(item, forms[0].get("items"), alternatives) for item in value]
    filled = dict(value)
    for name, part in (forms[0].get("properties", {}) if forms else {}).items():
        if any(form.get("properties", {}).get(name) is not part for form in forms):
            continue
        if name in filled:
            filled[name] = with_defaults(filled[name], part, alternatives)
        elif (default := next(iter(alternatives.of(part)), {}).get("default")) is not None:
            filled[name] = deepcopy(default)
    return filled
