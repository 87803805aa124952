"""Ways to say a schema in fewer words."""

import re
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, has_many_definitions, kind_of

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
_MOST_SHARED = 20_000
_SCALARS = ("string", "integer", "number", "boolean")
_NARROWING = frozenset({"enum", "const", "allOf", "anyOf", "oneOf", "$ref"})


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
    """Writes objects as `name, size?: integer, tags?: [{…}]`, in a fraction of a schema's bytes."""

    def __init__(self, alternatives: Alternatives) -> None:
        self._alternatives = alternatives
        self._known: dict[tuple[int, int, int], tuple[Schema, str]] = {}

    def __len__(self) -> int:
        return len(self._known)

    def outline(self, form: Schema, room: int) -> str:
        """As many levels as fit. The first may take three times the room, as its names matter most."""
        text = self._fields(form, 1, 3 * room)
        for levels in (2, 3):
            if (
                len(text) > room
                or "object" not in text
                or len(deeper := self._fields(form, levels, room)) > room
            ):
                break
            text = deeper
        return jsontext.shorten(text, 3 * room)

    def _fields(self, form: Schema, levels: int, room: int) -> str:
        """It stops once it is past the room."""
        if (key := (id(form), levels, room)) not in self._known:
            required, text = set(form.get("required", ())), ""
            for name, part in sorted(
                form.get("properties", {}).items(), key=lambda field: field[0] not in required
            ):
                if len(text) > room + 2:
                    break
                kind = part["type"] if is_scalar(part) else self._kind(part, levels - 1, 3, room)
                if kind:
                    text += (
                        f"{name}{'' if name in required else '?'}{'' if kind == 'string' else f': {kind}'}, "
                    )
            self._known[key] = form, text.removesuffix(", ")
        return self._known[key][1]

    def _kind(self, schema: Any, levels: int, lists: int, room: int) -> str:
        words: dict[str, None] = {}
        forms = self._alternatives.of(schema)
        # The fields of a union are unions in turn, which would double the work at each level.
        is_union = sum("properties" in form for form in forms) > 1
        for form in forms[:8]:
            kind = kind_of(form)
            if (
                kind == "object"
                and levels
                and (merged := self._alternatives.object_form(schema)).get("properties")
            ):
                kind = f"{{{self._fields(merged, 1 if is_union else levels, room)}}}"
            elif kind == "array" and lists:
                kind = f"[{self._kind(form.get('items'), levels, lists - 1, room)}]"
            elif len(form.get("enum", ())) in range(1, 20):
                values = "|".join(map(jsontext.dumps, form["enum"]))
                kind = values if len(values) <= 80 else kind
            words[kind or "any"] = None
        return "|".join(words)


_last_shared: tuple[Schema, Outliner] | None = None


def outliner_for(alternatives: Alternatives) -> Outliner:
    """Tools that come one after another with the same large `$defs` share the outlines of those."""
    global _last_shared
    root, last = alternatives.root, _last_shared
    if not has_many_definitions(root) or _refers_past_definitions({**root, "$defs": None}):
        return Outliner(alternatives)
    if last is None or last[0] is not root["$defs"] or len(last[1]) > _MOST_SHARED:
        if _refers_past_definitions(root):
            return Outliner(alternatives)
        _last_shared = last = root["$defs"], Outliner(Alternatives({"$defs": root["$defs"]}))
    return last[1]


def _refers_past_definitions(schema: Schema) -> bool:
    text = jsontext.dumps(schema)
    return text.count('"$ref":"') != text.count('"$ref":"#/$defs/')


def is_scalar(schema: Any) -> bool:
    """Whether it is plainly any text, number or flag, which needs no working out."""
    return type(schema) is dict and schema.get("type") in _SCALARS and _NARROWING.isdisjoint(schema)
