"""What an agent is given and what it may hand on: its `input_schema` and its `output_schema`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.arguments import ArgumentChecker, BadArguments
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, is_open
from agent_reach_lc.schemas.validation import ASK_THE_USER
from agent_reach_lc.teams.trouble import Stopped

TEXT_KEY = "input"
_FENCED = re.compile(r"```[A-Za-z]*")


class Contract:
    """A schema of an object. Fields that it does not declare are dropped, unless it says that it is open."""

    def __init__(self, schema: Schema) -> None:
        self._checker, self._alternatives = ArgumentChecker(schema), Alternatives(schema)
        form = self._alternatives.object_form(schema)
        self.fields: dict[str, Any] = form.get("properties", {})
        self.required: list[str] = list(form.get("required", ()))
        self._is_open = is_open(form)

    @staticmethod
    def of(schema: Schema) -> "Contract":
        return _contract(jsontext.dumps(schema))

    def declared(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if self._is_open or name in self.fields}

    def checked(self, values: Mapping[str, Any], kind: str, opening: str) -> dict[str, Any]:
        try:
            return self._checker.check(self.declared(values), None)[1]
        except BadArguments as error:
            raise Stopped(kind, f"{opening}: {error.message.replace(ASK_THE_USER, '').strip()}") from None

    def text_field(self, given: Mapping[str, Any]) -> str | None:
        """The one field that free text can only be meant for."""
        texts = [name for name, part in self.fields.items() if self._is_free_text(part)]
        missing = [name for name in self.required if given.get(name) is None]
        candidates = missing or [name for name in texts if name not in given and len(self.fields) == 1]
        return candidates[0] if len(candidates) == 1 and candidates[0] in texts else None

    def admits(self, name: str, kind: str) -> bool:
        return self._alternatives.admits(self.fields[name], kind)

    def _is_free_text(self, part: Any) -> bool:
        forms = self._alternatives.of(part)
        is_fixed = any(form.keys() & {"enum", "const", "format", "pattern"} for form in forms)
        return self._alternatives.admits(part, "string") and not is_fixed


@lru_cache(1024)
def _contract(schema: str) -> Contract:
    return Contract(jsontext.loads(schema))


def minimal_input(schema: Schema | None, available: Mapping[str, Any], text: str = "") -> dict[str, Any]:
    """The fields that a schema declares, checked. `text` fills the one required text field that is missing.

    With no schema it is all that is available, and the text under `input`. Raises `Stopped`.
    """
    if schema is None:
        try:
            plain: dict[str, Any] = jsontext.plain({TEXT_KEY: text, **available} if text else dict(available))
        except ValueError as error:
            raise Stopped("invalid_input", f"Its input has no JSON form: {error}.") from None
        return plain
    contract = Contract.of(schema)
    given = contract.declared(available)
    if text and (
        name := TEXT_KEY if TEXT_KEY in contract.fields.keys() - given else contract.text_field(given)
    ):
        given[name] = text
    return contract.checked(given, "invalid_input", "Its input does not fit its input_schema")


def checked_output(schema: Schema | None, answer: Any) -> Any:
    """The answer as plain JSON values: an object with the schema's fields alone, if there is a schema.

    Raises `Stopped`, whose account may quote the answer.
    """
    try:
        answer = jsontext.encodable(answer) if isinstance(answer, str) else jsontext.plain(answer)
    except ValueError:
        raise Stopped("invalid_output", f"The answer ({type(answer).__name__}) has no JSON form.") from None
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        raise Stopped("invalid_output", "The answer is empty.")
    if schema is None:
        return answer
    found = _object_in(answer) if isinstance(answer, str) else answer
    if not isinstance(found, dict):
        raise Stopped("invalid_output", "The answer is not a JSON object.")
    return Contract.of(schema).checked(found, "invalid_output", "The answer does not fit the schema")


def _object_in(text: str) -> Any:
    """Models wrap JSON in a fence, or put a sentence before or after it."""
    fenced = [part for part in _FENCED.split(text)[1::2] if part.lstrip().startswith("{")]
    whole = text.strip()
    inner = "" if whole.startswith("[") else text[text.find("{") : text.rfind("}") + 1]
    for candidate in (whole, *(fenced if len(fenced) == 1 else ()), inner):
        try:
            return jsontext.loads(candidate)
        except ValueError:
            continue
    return None


def as_text(value: Any) -> str:
    """Text as it is, an object's only field if that is text, and anything else as JSON."""
    only = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value
    return only if isinstance(only, str) else jsontext.dumps(value)


def format_note(schema: Schema) -> str:
    if sketch := _sketch(schema):
        return f"Final answer: only JSON, as {sketch}"
    return f"Final answer: only JSON that fits this schema: {jsontext.dumps(schema)}"


def _sketch(schema: Any) -> str | None:
    """A schema that says nothing but names and types, in a third of the tokens. None for any other."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind in ("string", "number", "integer", "boolean") and len(schema) == 1:
        return str(kind)
    if kind == "array" and schema.keys() == {"type", "items"}:
        return (item := _sketch(schema["items"])) and f"[{item}, ...]"
    if kind != "object" or schema.keys() != {"type", "properties", "required"}:
        return None
    fields = {name: _sketch(part) for name, part in schema["properties"].items()}
    if not all(fields.values()) or fields.keys() != set(schema["required"]):
        return None
    return "{" + ", ".join(f"{jsontext.dumps(name)}: {part}" for name, part in fields.items()) + "}"


def repair_request(schema: Schema | None, complaint: str) -> str:
    form = format_note(schema) if schema else "Give your final answer."
    return f"{complaint} Correct it from what you already know, and invent nothing. {form}"
