"""Reads a schema as a flat list of the simple forms that a value may take.

Each form has no `$ref` and no composition at its top, and one `type`, or none if it admits anything. The
reading errs towards admitting too much: the validator, not this module, decides what is valid.
"""

from typing import Any, TypeAlias
from urllib.parse import unquote

Schema: TypeAlias = dict[str, Any]

_MAX_FORMS = 128
_MAX_OPTIONS = 4096
_MAX_LINKS = 50
_COMPOSITION = ("$ref", "allOf", "anyOf", "oneOf")
_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def json_type(value: Any) -> str:
    return _JSON_TYPES[type(value)]


def kind_of(form: Schema) -> str | None:
    """A form's type, taken from its keywords if it states none."""
    implied = "object" if "properties" in form else "array" if "items" in form else None
    kind: str | None = form.get("type", implied)
    return kind


def has_many_definitions(root: Any) -> bool:
    """As each tool does that comes from a document whose schemas all lead to one another."""
    return isinstance(root, dict) and isinstance(root.get("$defs"), dict) and len(root["$defs"]) > 100


class Alternatives:
    """The forms of any part of one root schema, each part worked out once."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._known: dict[int, tuple[Any, list[Schema]]] = {}
        self._objects: dict[int, tuple[Any, Schema]] = {}
        self._tuples: dict[int, Schema] = {}

    def of(self, schema: Any, _enclosing: tuple[int, ...] = ()) -> list[Schema]:
        if not isinstance(schema, dict) or id(schema) in _enclosing or len(_enclosing) > _MAX_LINKS:
            return [] if schema is False else [{}]
        if id(schema) not in self._known:
            # Holding the schema keeps its id from being reused.
            self._known[id(schema)] = (schema, self._expand(schema, (*_enclosing, id(schema))))
        return self._known[id(schema)][1]

    def admits(self, schema: Any, kind: str) -> bool:
        return any(form.get("type", kind) == kind for form in self.of(schema))

    def object_form(self, schema: Any) -> Schema:
        """One form that admits the fields of every object form, and requires what all of them do."""
        if id(schema) not in self._objects:
            self._objects[id(schema)] = (schema, _merged_object(self.of(schema)))
        return self._objects[id(schema)][1]

    def items_of(self, form: Schema) -> Any:
        """One schema for every item of an array form, as providers know no tuples."""
        if "prefixItems" not in form:
            return form.get("items", True)
        return self._tuples.setdefault(id(form), {"anyOf": [*form["prefixItems"], form.get("items", False)]})

    def _expand(self, schema: Schema, enclosing: tuple[int, ...]) -> list[Schema]:
        if schema.keys().isdisjoint(_COMPOSITION):
            return _split_by_type(schema)
        if len(schema) == 1 and "$ref" in schema:
            return self.of(self._resolve(schema["$ref"]), enclosing)
        own = {key: value for key, value in schema.items() if key not in _COMPOSITION}
        groups = [self.of(part, enclosing) for part in schema.get("allOf", ())]
        if "$ref" in schema:
            groups.append(self.of(self._resolve(schema["$ref"]), enclosing))
        for key in ("anyOf", "oneOf"):
            if key in schema:
                options = {id(form): form for option in schema[key] for form in self.of(option, enclosing)}
                groups.append(list(options.values()))
        forms = _split_by_type(own)
        for group in groups:
            if len(forms) * len(group) <= (_MAX_OPTIONS if len(forms) == 1 else _MAX_FORMS):
                forms = [both for a in forms for b in group if (both := _merge(a, b)) is not None]
        return forms

    def _resolve(self, reference: str) -> Any:
        try:
            return pointed_to(self.root, reference)
        except LookupError:
            return True


def pointed_to(root: Any, reference: str) -> Any:
    """The part that a reference such as `#/a/0` names. Raises `LookupError`."""
    if reference != "#" and not reference.startswith("#/"):
        raise LookupError(reference)
    for part in reference.split("/")[1:]:
        key = unquote(part).replace("~1", "/").replace("~0", "~")
        if not isinstance(root, dict | list):
            raise LookupError(reference)
        # A mapping that PyYAML read has numbers for keys such as 200.
        is_index = (
            key.isascii() and key.isdigit() and len(key) < 10 and (isinstance(root, list) or key not in root)
        )
        if isinstance(root, list) and not is_index:
            raise LookupError(reference)
        holder: Any = root
        root = holder[int(key) if is_index else key]
    return root


def _split_by_type(schema: Schema) -> list[Schema]:
    if "const" in schema:
        schema = {**schema, "enum": [schema["const"]]}
    declared = schema.get("type")
    kinds = [declared] if isinstance(declared, str) else declared
    if "enum" not in schema:
        if isinstance(declared, str):
            return [schema]
        return [{**schema, "type": kind} for kind in kinds] if kinds else [schema]
    forms = []
    for kind in kinds or dict.fromkeys(map(json_type, schema["enum"])):
        if values := [value for value in schema["enum"] if _common_type(kind, json_type(value))]:
            forms.append({**schema, "type": kind, "enum": values})
    return forms


def _common_type(first: str, second: str) -> str | None:
    return first if first == second else "integer" if {first, second} == {"integer", "number"} else None


def _merge(outer: Schema, inner: Schema) -> Schema | None:
    """The form that meets both, or None if their types exclude each other."""
    if not outer:
        return inner
    both = {**inner, **outer}
    if "type" in outer and "type" in inner:
        both["type"] = _common_type(outer["type"], inner["type"])
        if both["type"] is None:
            return None
    if "required" in outer and "required" in inner:
        both["required"] = list(dict.fromkeys([*outer["required"], *inner["required"]]))
    if "properties" in outer and "properties" in inner:
        both["properties"] = fields = dict(outer["properties"])
        for name, part in inner["properties"].items():
            fields[name] = _layered(fields[name], part) if name in fields else part
    return both


def _layered(earlier: Any, later: Any) -> Any:
    """A field's first and last two declarations, with one union at most. More would multiply at each level."""
    layers = [
        layer
        for part in (earlier, later)
        for layer in (part["allOf"] if isinstance(part, dict) and part.keys() == {"allOf"} else [part])
    ]
    if _is_union(layers[-1]):
        layers = [*(layer for layer in layers[:-1] if not _is_union(layer)), layers[-1]]
    distinct = [layer for n, layer in enumerate(layers) if layer not in layers[:n]]
    del distinct[1:-2]
    return distinct[0] if len(distinct) == 1 else {"allOf": distinct}


def _is_union(schema: Any) -> bool:
    return isinstance(schema, dict) and ("anyOf" in schema or "oneOf" in schema)


def _merged_object(forms: list[Schema]) -> Schema:
    objects = [form for form in forms if form.get("type", "object") == "object"]
    if len(objects) == 1:
        return objects[0]
    options: dict[str, dict[int, Any]] = {}
    for form in objects:
        for name, part in form.get("properties", {}).items():
            options.setdefault(name, {})[id(part)] = part
    merged = {
        "type": "object",
        "properties": {
            name: next(iter(parts.values())) if len(parts) == 1 else {"anyOf": list(parts.values())}
            for name, parts in options.items()
        },
        "required": [name for name in options if all(name in form.get("required", ()) for form in objects)],
    }
    if extras := [form.get("additionalProperties", True) for form in objects if is_open(form)]:
        merged["additionalProperties"] = {"anyOf": extras}
    return merged


def is_open(form: Schema) -> bool:
    """Whether an object form says in so many words that it takes fields beyond its `properties`."""
    return form.get("additionalProperties", False) is not False or "patternProperties" in form
