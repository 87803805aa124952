"""The schema that a model is shown, and the way back from its arguments to the declared ones.

The shown schema is finite, has no `$ref` and no composition at its root, and keeps to the keywords and names
that OpenAI, Anthropic and Gemini all take. What it cannot say is still enforced by the pipeline.
"""

import contextlib
from collections.abc import Collection
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, is_open, json_type
from agent_reach_lc.schemas.names import argument_names

CLEAR_FIELDS = "clear_fields"
_MAX_DEPTH = 5
_MAX_PARTS = 400
_SCALARS = ("string", "number", "boolean")
_BOUNDS = {
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
# Some provider refuses or ignores each of these as a keyword, so they are told in the description.
_TOLD = ("format", "pattern", "minLength", "maxLength", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


class PortableSchema:
    """One tool's parameters as a model sees them.

    With `strict`, for OpenAI's strict mode, every field is required and null means "not given". A field that
    can really be null is then cleared by naming it in `clear_fields`, and a free-form object is JSON text.
    """

    def __init__(self, schema: Schema, *, hidden: Collection[str] = (), strict: bool = False) -> None:
        self._alternatives = Alternatives(schema)
        self._strict = strict
        self._tuples: dict[int, Schema] = {}
        self.renamed: dict[str, str] = {}
        root = self._alternatives.object_form(schema)
        # A wide recursive schema grows fast with depth, so give up depth until it is of a usable size.
        for depth in range(_MAX_DEPTH, 0, -1):
            self._parts_left = _MAX_PARTS + len(root.get("properties", ()))
            self.shown = self._object(root, depth, (id(schema),), hidden)
            if self._parts_left >= 0:
                break
        if not strict and is_open(root):
            self.shown["additionalProperties"] = True

    def _show(self, schema: Any, depth: int, enclosing: tuple[int, ...]) -> Schema:
        self._parts_left -= 1
        forms = self._alternatives.of(schema)
        if enclosing.count(id(schema)) > 1 or self._parts_left < 0:
            depth = 0
        options: list[Schema] = []
        for kind in dict.fromkeys(map(_kind, forms)):
            if kind == "object":
                options.append(self._any_object(schema, depth, (*enclosing, id(schema))))
            else:
                for form in forms:
                    if _kind(form) == kind:
                        options += self._show_form(form, depth, (*enclosing, id(schema)))
        options = [option for index, option in enumerate(options) if option not in options[:index]]
        shown = options[0] if len(options) == 1 else {"anyOf": options or [{"type": "null"}]}
        first = forms[0] if forms else {}
        default = first.get("default")
        told = [first.get("description"), default is not None and f"Default: {jsontext.dumps(default)}."]
        return _described(shown, *told, *(option.pop("description", None) for option in options))

    def _show_form(self, form: Schema, depth: int, enclosing: tuple[int, ...]) -> list[Schema]:
        kind = _kind(form)
        if kind is None:
            return self._anything(depth)
        shown: Schema = {"type": kind, **{key: form[key] for key in _BOUNDS.get(kind, ()) if key in form}}
        told = [f"{key}: {form[key]}." for key in _TOLD if key in form and kind != "null"]
        if kind == "string" and "enum" in form and all(form["enum"]):
            shown["enum"] = form["enum"]
        elif "enum" in form and kind != "null":
            told.append(f"One of {jsontext.dumps(form['enum'])}.")
        if kind == "array":
            if enclosing.count(enclosing[-1]) > 3:  # A list that holds itself has no object to end on.
                return [{"type": "string", "description": "A JSON array, written as text."}]
            shown["items"] = self._show(self._items(form), depth if "items" in form else 0, enclosing)
        return [_described(shown, *told)]

    def _anything(self, depth: int) -> list[Schema]:
        scalars: list[Schema] = [{"type": kind} for kind in _SCALARS]
        if self._strict:
            return [_described(scalars[0], "Write an object or a list as JSON text."), *scalars[1:]]
        values = [*scalars, {"type": "object"}]
        return [*values, {"type": "array", "items": {"anyOf": values}}] if depth > 0 else values

    def _any_object(self, schema: Any, depth: int, enclosing: tuple[int, ...]) -> Schema:
        form = self._alternatives.object_form(schema)
        declared = form.get("properties", {})
        if declared and depth > 1 and not (self._strict and is_open(form)):
            return self._object(form, depth - 1, enclosing, ())
        told = [f"Fields: {jsontext.shorten(', '.join(declared), 300)}."] if declared else []
        if kinds := {_kind(value) for value in self._alternatives.of(form.get("additionalProperties"))} - {
            None
        }:
            told.append(f"Values: {' or '.join(sorted(map(str, kinds)))}.")
        if self._strict:
            return _described({"type": "string"}, "A JSON object, written as text.", *told)
        return _described({"type": "object"}, *told)

    def _object(
        self, form: Schema, depth: int, enclosing: tuple[int, ...], hidden: Collection[str]
    ) -> Schema:
        declared, required = form.get("properties", {}), form.get("required", ())
        names = {name: legal for name, legal in argument_names(declared).items() if name not in hidden}
        fields, clearable = {}, []
        for name, legal in names.items():
            if not self._alternatives.of(declared[name]):
                continue
            shown = self._show(declared[name], depth, enclosing)
            if legal != name:
                self.renamed[name] = legal
                shown = _described(shown, f"({name})", shown.pop("description", None))
            if self._strict and name not in required:
                clearable += [legal] if self._is_nullable(declared[name]) else []
                shown = _or_null(shown, "Optional: null leaves it out.")
            fields[legal] = shown
        if clearable:
            listed = {"type": "array", "items": {"type": "string", "enum": clearable}}
            fields[_clear_name(declared)] = _or_null(listed, "Fields to set to null. Usually null.")
        if self._strict:
            return {
                "type": "object",
                "properties": fields,
                "required": [*fields],
                "additionalProperties": False,
            }
        needed = [legal for name, legal in names.items() if name in required and legal in fields]
        return {"type": "object", "properties": fields, **({"required": needed} if needed else {})}

    def _is_nullable(self, schema: Any) -> bool:
        return any(form.get("type") == "null" for form in self._alternatives.of(schema))

    def _items(self, form: Schema) -> Any:
        """One schema for every item, as providers know no tuples."""
        if "prefixItems" not in form:
            return form.get("items", True)
        return self._tuples.setdefault(id(form), {"anyOf": [*form["prefixItems"], form.get("items", False)]})

    def restore(self, arguments: Any) -> Any:
        """Turn a model's arguments into the declared ones. Declared names are accepted too."""
        if not self._strict and not self.renamed:
            return arguments
        try:
            return self._restore(arguments, self._alternatives.root)
        except RecursionError:
            return arguments  # The pipeline refuses it for its depth.

    def _restore(self, value: Any, schema: Any) -> Any:
        forms = self._alternatives.of(schema)
        kinds = set(map(_kind, forms))
        if self._strict and isinstance(value, str) and value[:1] in "{[" and "string" not in kinds:
            with contextlib.suppress(ValueError):
                # Text holds declared names and real nulls, so nothing in it needs restoring.
                parsed = jsontext.loads(value)
                return parsed if kinds & {None, json_type(parsed)} else value
        if isinstance(value, list):
            arrays = [form for form in forms if _kind(form) == "array"]
            return [self._restore(item, self._items(arrays[0])) for item in value] if arrays else value
        if not isinstance(value, dict) or ("object" not in kinds and schema is not self._alternatives.root):
            return value
        return self._restore_fields(value, self._alternatives.object_form(schema))

    def _restore_fields(self, value: dict[str, Any], form: Schema) -> dict[str, Any]:
        declared, required = form.get("properties", {}), form.get("required", ())
        originals = {legal: name for name, legal in argument_names(declared).items() if name not in value}
        restored = {}
        cleared: Any = None
        for key, inner in value.items():
            name = originals.get(key, key)
            if self._strict and key == _clear_name(declared) and isinstance(inner, list | None):
                cleared = inner
            elif name not in declared:
                restored[name] = inner
            elif inner is not None or not self._strict or name in required:
                restored[name] = self._restore(inner, declared[name])
        for key in map(str, cleared or ()):
            restored.setdefault(originals.get(key, key), None)
        return restored


def _kind(form: Schema) -> str | None:
    """A form's type, taken from its keywords if it states none."""
    implied = "object" if "properties" in form else "array" if "items" in form else None
    kind: str | None = form.get("type", implied)
    return kind


def _clear_name(declared: Collection[str]) -> str:
    name = CLEAR_FIELDS
    while name in declared:
        name += "_"
    return name


def _described(shown: Schema, *sentences: Any) -> Schema:
    text = " ".join(dict.fromkeys(str(sentence) for sentence in sentences if sentence))
    return {**shown, "description": text} if text else shown


def _or_null(shown: Schema, sentence: str) -> Schema:
    description = shown.pop("description", None)
    options = [option for option in shown.get("anyOf", [shown]) if option != {"type": "null"}]
    return _described({"anyOf": [*options, {"type": "null"}]}, description, sentence)
