"""Ways to say a schema in fewer words."""

import re
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, kind_of

_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]|(?=\n)")
_LABELLED_VALUE = re.compile(r"^[*-] `([^`\n]*)` ?[-:] (.*)$\n?", re.MULTILINE)
_NOT_WORD = re.compile(r"[\W_]+")
# Some provider refuses or ignores each of these as a keyword, so they are told in the description.
_TOLD = ("format", "pattern", "minLength", "maxLength", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_BOUNDS = {
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
# Limits past these describe a database column, and no ordinary value meets them.
_FAR_LENGTH, _FAR_NUMBER = 4096, 2**31 - 1
_WORTH_A_POINTER = 30


def clipped(text: str, limit: int) -> str:
    """The whole sentences that fit, or else the start of the first."""
    if len(text) <= limit:
        return text
    ends = [found.end() for found in _SENTENCE_END.finditer(text, 0, limit - 1)]
    return f"{text[: ends[-1]]} …" if ends and ends[-1] > limit // 4 else f"{text[: limit - 1]}…"


def described(shown: Schema, *sentences: Any) -> Schema:
    said = list(dict.fromkeys(str(sentence) for sentence in sentences if sentence))
    if not said:
        return shown
    closed = [f"{sentence}." if sentence[-1].isalnum() else sentence for sentence in said[:-1]]
    return {**shown, "description": " ".join([*closed, said[-1]])}


def bounds_of(form: Schema, kind: str) -> Schema:
    return {key: form[key] for key in _BOUNDS.get(kind, ()) if key in form and abs(form[key]) < _FAR_NUMBER}


def rules_told(form: Schema) -> list[str]:
    rules = {key: form[key] for key in _TOLD if key in form}
    if "enum" in form:
        return []
    is_fixed = rules.get("minLength") == rules.get("maxLength") and "{" in rules.get("pattern", "")
    if is_fixed or rules.get("minLength", 0) <= 1:
        rules.pop("minLength", None)
    if is_fixed or rules.get("maxLength", 0) > _FAR_LENGTH:
        rules.pop("maxLength", None)
    return [f"{key}: {value}." for key, value in rules.items()]


@lru_cache(maxsize=4096)
def _letters(text: str) -> str:
    return _NOT_WORD.sub("", text).casefold()


@lru_cache(maxsize=1024)
def without_echoes(text: str) -> str:
    """A list of an enum's values and their labels, less the labels that only repeat the value."""

    def shortened(line: re.Match[str]) -> str:
        value, label = line.groups()
        return (
            ""
            if _letters(value) == _letters(label) and value.isascii() and _letters(value)
            else f"{value}: {label}\n"
        )

    return _LABELLED_VALUE.sub(shortened, text).strip()


class Repeats:
    """Says each thing once in a tool. A second use points to the first."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def earlier(self, text: str, path: str) -> str | None:
        first = self._first.setdefault(text, path)
        return first if first != path and len(text) > len(first) + _WORTH_A_POINTER else None

    def once(self, text: str, path: str) -> str:
        if not text or (len(text) < 60 and _letters(text) == _letters(path.rpartition(".")[2]) != ""):
            return ""
        if first := self.earlier(text, path):
            return f"See `{first}`."
        # `status__not` says nothing by repeating what `status` said.
        return "" if path.startswith(f"{self._first[text]}_") else text


class Outliner:
    """Writes objects as `{name, size?: integer, tags?: [{…}]}`, in a fraction of a schema's bytes."""

    def __init__(self, alternatives: Alternatives) -> None:
        self._alternatives = alternatives
        self._known: dict[tuple[int, int], tuple[Schema, str]] = {}

    def outline(self, form: Schema, room: int) -> str:
        """As many levels as fit. The first may take three times the room, as its names matter most."""
        text = self._fields(form, 1)
        for levels in (2, 3):
            if len(text) > room or len(deeper := self._fields(form, levels)) > room:
                break
            text = deeper
        return jsontext.shorten(text, 3 * room)

    def _fields(self, form: Schema, levels: int) -> str:
        if (id(form), levels) not in self._known:
            required = form.get("required", ())
            fields = sorted(form.get("properties", {}).items(), key=lambda field: field[0] not in required)
            parts = [
                f"{name}{'' if name in required else '?'}{'' if kind == 'string' else f': {kind}'}"
                for name, part in fields
                if (kind := self._kind(part, levels - 1, 3))
            ]
            self._known[id(form), levels] = form, ", ".join(parts)
        return self._known[id(form), levels][1]

    def _kind(self, schema: Any, levels: int, lists: int) -> str:
        words: dict[str, None] = {}
        for form in self._alternatives.of(schema)[:50]:
            kind = kind_of(form)
            if kind == "object":
                merged = self._alternatives.object_form(schema)
                kind = (
                    f"{{{self._fields(merged, levels)}}}" if levels and merged.get("properties") else "object"
                )
            elif kind == "array" and lists:
                kind = f"[{self._kind(form.get('items'), levels, lists - 1) if len(words) < 3 else '…'}]"
            elif "enum" in form and len(values := "|".join(map(jsontext.dumps, form["enum"]))) <= 80:
                kind = values
            words[kind or "any"] = None
        return "|".join(words)
