"""Draws the schema that a model is shown, in a given amount of room."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from agent_reach_lc import jsontext
from agent_reach_lc.schemas import brevity
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, is_open, kind_of
from agent_reach_lc.schemas.brevity import described
from agent_reach_lc.schemas.names import argument_names

CLEAR_FIELDS = "clear_fields"
NULL_LEAVES_OUT = "Optional: null leaves it out."
_SCALARS = ("string", "number", "boolean")
_LONG_ENUM = 160


class Room(NamedTuple):
    depth: int
    """The levels of objects that are spelled out. Deeper ones are outlined in a description."""
    parts: int | None = None
    """How many nested fields may be spelled out."""
    words: int = 100_000
    """The characters of one description or one list of values."""
    outline: int = 400
    repeats_objects: bool = False
    """Whether an object that has the fields of an earlier one is spelled out again."""


class OutOfRoom(Exception):
    pass


class Drawing:
    def __init__(self, alternatives: Alternatives, room: Room, *, strict: bool) -> None:
        self._alternatives, self._room, self._strict = alternatives, room, strict
        self._repeats, self.outliner = brevity.Repeats(), brevity.outliner_for(alternatives)
        self._parts = 0
        self.renamed: dict[str, str] = {}

    def root(self, form: Schema, hidden: Collection[str]) -> Schema:
        """Raises `OutOfRoom`."""
        return self._object(form, self._room.depth, (id(self._alternatives.root),), "", hidden)

    def _show(self, schema: Any, depth: int, enclosing: tuple[int, ...], path: str) -> Schema:
        if (rules := _leaf_rules(schema)) is not None:
            shown: Schema = jsontext.loads(_leaf_shape(rules, self._strict, depth > 0))
            told = schema.get("description")
        else:
            shown = self.shape(schema, depth, enclosing, path)
            told = _description_of(self._alternatives.of(schema))
        if "enum" in shown or "enum" in shown.get("items", ()) or "anyOf" in shown:
            told = told and brevity.without_echoes(told)
            self._shorten_values(shown, path)
        if not told:
            return shown
        told = brevity.clipped(self._repeats.once(told, path), self._room.words) if self._room.words else ""
        return described(shown, told, shown.pop("description", None))

    def _shorten_values(self, shown: Schema, path: str) -> None:
        for part in (shown, shown.get("items", {}), *shown.get("anyOf", ())):
            if len(part.get("enum", ())) < 5 or len(values := jsontext.dumps(part["enum"])) < _LONG_ENUM:
                continue
            if first := self._repeats.earlier(values, path):
                told = f"One of the values of `{first}`."
            elif len(values) > (room := 4 * self._room.words + 60):
                told = f"Such as {jsontext.shorten(values, room)}"
            else:
                continue
            del part["enum"]
            shown.update(described({}, shown.get("description"), told))

    def shape(self, schema: Any, depth: int, enclosing: tuple[int, ...], path: str) -> Schema:
        """All but the schema's own description."""
        forms = self._alternatives.of(schema)
        if enclosing.count(id(schema)) > 1:
            depth = 0
        enclosing = (*enclosing, id(schema))
        options: list[Schema] = []
        for kind in dict.fromkeys(map(kind_of, forms)):
            if kind == "object":
                options.append(self._any_object(schema, depth, enclosing, path))
            else:
                for form in _united([form for form in forms if kind_of(form) == kind]):
                    options += self._show_form(form, depth, enclosing, path)
        if len(options) > 1:
            options = list({jsontext.dumps(option): option for option in options}.values())
        shown = options[0] if len(options) == 1 else {"anyOf": options or [{"type": "null"}]}
        default = forms[0].get("default") if forms else None
        told = default is not None and f"Default: {jsontext.shorten(jsontext.dumps(default), 200)}."
        return described(shown, told, *(option.pop("description", None) for option in options))

    def _show_form(self, form: Schema, depth: int, enclosing: tuple[int, ...], path: str) -> list[Schema]:
        kind = kind_of(form)
        if kind is None:
            return self._anything(depth)
        shown: Schema = {"type": kind, **brevity.bounds_of(form, kind)}
        told = brevity.rules_told(form) if kind != "null" else []
        if kind == "string" and "enum" in form and all(form["enum"]):
            shown["enum"] = form["enum"]
        elif "enum" in form and kind != "null":
            told.append('May be "".' if form["enum"] == [""] else f"One of {jsontext.dumps(form['enum'])}.")
        if kind == "array":
            # A list that holds itself has no object to end on.
            if enclosing.count(enclosing[-1]) > 3 or len(enclosing) > 16 or self._spend(len(enclosing) > 6):
                return [{"type": "string", "description": "A JSON array, written as text."}]
            items = self._alternatives.items_of(form)
            if items is False:
                return [{"type": "array", "items": {"type": "string"}, "maxItems": 0}]
            shown["items"] = self._show(items, depth if "items" in form else 0, enclosing, path)
        return [described(shown, *told)]

    def _spend(self, parts: int) -> bool:
        """Whether a drawing with no limit of its own has grown past all use."""
        self._parts += parts
        if self._room.parts is not None and self._parts > self._room.parts:
            raise OutOfRoom
        return bool(parts) and self._parts > 1000

    def _anything(self, depth: int) -> list[Schema]:
        scalars: list[Schema] = [{"type": kind} for kind in _SCALARS]
        if self._strict:
            return [described(scalars[0], "Write an object or a list as JSON text."), *scalars[1:]]
        values = [*scalars, {"type": "object"}]
        return [*values, {"type": "array", "items": {"anyOf": values}}] if depth > 0 else values

    def _any_object(self, schema: Any, depth: int, enclosing: tuple[int, ...], path: str) -> Schema:
        form = self._alternatives.object_form(schema)
        declared = form.get("properties", {})
        if declared and depth > 1 and not (self._strict and is_open(form)):
            # In strict mode, an object that is not spelled out would have to be written as text.
            if not self._strict and not self._room.repeats_objects:
                rules = jsontext.dumps([declared, form.get("required")])
                if len(declared) > 1 and (first := self._repeats.earlier(rules, path)):
                    return self.loose_object(f"Fields as in `{first}`.")
            self._spend(len(declared))
            return self._object(form, depth - 1, enclosing, f"{path}.", ())
        told = []
        if declared and self._room.outline:
            outline = self.outliner.outline(form, self._room.outline)
            first = self._repeats.earlier(outline, path)
            told.append(f"Fields as in `{first}`." if first else f"Fields: {outline}.")
        values = self._alternatives.of(form.get("additionalProperties"))
        if kinds := {kind for value in values if (kind := kind_of(value))}:
            inner = self._alternatives.object_form(form["additionalProperties"]) if "object" in kinds else {}
            has_fields = inner.get("properties") and self._room.outline
            fields = (
                f", with the fields {self.outliner.outline(inner, self._room.outline)}" if has_fields else ""
            )
            told.append(f"Values: {' or '.join(sorted(kinds))}{fields}.")
        return self.loose_object(*told)

    def loose_object(self, *told: str) -> Schema:
        if self._strict:
            return described({"type": "string"}, "A JSON object, written as text.", *told)
        return described({"type": "object"}, *told)

    def _object(
        self, form: Schema, depth: int, enclosing: tuple[int, ...], prefix: str, hidden: Collection[str]
    ) -> Schema:
        declared, required = form.get("properties", {}), set(form.get("required", ()))
        names = {name: legal for name, legal in argument_names(declared).items() if name not in hidden}
        fields, clearable = {}, []
        for name, legal in names.items():
            part = declared[name]
            if not _is_typed(part) and not self._alternatives.of(part):
                continue
            shown = self._show(part, depth, enclosing, prefix + legal)
            if legal != name:
                self.renamed[name] = legal
                shown = described(shown, f"({name})", shown.pop("description", None))
            if self._strict and name not in required:
                is_nullable = any(option.get("type") == "null" for option in self._alternatives.of(part))
                clearable += [legal] if is_nullable else []
                shown = or_null(shown, NULL_LEAVES_OUT if self._room.words > 200 else "")
            fields[legal] = shown
        if clearable:
            listed = {"type": "array", "items": {"type": "string", "enum": clearable}}
            fields[free_name(CLEAR_FIELDS, declared)] = or_null(
                listed, "Fields to set to null. Usually null."
            )
        if self._strict:
            return {
                "type": "object",
                "properties": fields,
                "required": [*fields],
                "additionalProperties": False,
            }
        needed = [legal for name, legal in names.items() if name in required and legal in fields]
        return {"type": "object", "properties": fields, **({"required": needed} if needed else {})}


def _is_typed(schema: Any) -> bool:
    return (
        type(schema) is dict
        and type(schema.get("type")) is str
        and "enum" not in schema
        and "allOf" not in schema
    )


def _leaf_rules(schema: Any) -> str | None:
    """A key for a schema that holds no fields and refers to nothing. A large registry repeats a few hundred."""
    if type(schema) is not dict or "type" not in schema or "properties" in schema or "anyOf" in schema:
        return None
    rules = jsontext.dumps({**schema, "description": None} if "description" in schema else schema)
    is_leaf = len(rules) < 4000 and '"$ref"' not in rules and "roperties" not in rules and 'Of"' not in rules
    return rules if is_leaf and '"description":"' not in rules else None


@lru_cache(maxsize=4096)
def _leaf_shape(rules: str, strict: bool, has_depth: bool) -> str:
    """As text, so that each tool gets a copy of its own."""
    schema = jsontext.loads(rules)
    drawing = Drawing(Alternatives(schema), Room(1), strict=strict)
    return jsontext.dumps(drawing.shape(schema, int(has_depth), (), ""))


def _description_of(forms: list[Schema]) -> str:
    """Options may each have their own, such as the meaning of each constant."""
    texts = {form["description"]: form for form in forms if isinstance(form.get("description"), str)}
    if len(texts) < 2:
        return next(iter(texts), "")
    return "\n".join(
        f"{form['enum'][0]}: {text}" if len(form.get("enum", ())) == 1 else text
        for text, form in texts.items()
    )


def _united(forms: list[Schema]) -> list[Schema]:
    """Forms of one type, with all their lists of values as one."""
    listed = [form for form in forms if "enum" in form and form["enum"] != [""]]
    if len(listed) < 2:
        return forms[:8]
    values = {jsontext.dumps(value): value for form in listed for value in form["enum"]}
    others = [form for form in forms if "enum" not in form or form["enum"] == [""]]
    return [{**listed[0], "enum": list(values.values())}, *others[:7]]


def free_name(name: str, declared: Collection[str]) -> str:
    while name in declared:
        name += "_"
    return name


def or_null(shown: Schema, sentence: str) -> Schema:
    description = shown.pop("description", None)
    options = [option for option in shown.get("anyOf", [shown]) if option != {"type": "null"}]
    return described({"anyOf": [*options, {"type": "null"}]}, description, sentence)
