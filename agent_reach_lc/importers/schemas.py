"""Turns a schema that somebody else wrote, in any dialect, into sound JSON Schema 2020-12.

Only known keywords are kept. A small referenced schema is written in place; any other goes under `$defs`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import permutations
from typing import Any, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.importers import schema_repairs as repairs
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, pointed_to

MAX_DEPTH = 40
MAX_COMBINATIONS = 20_000
_BOILERPLATE_USES = 10
_DEFS = "#/$defs/"
_COMBINERS = ("allOf", "anyOf", "oneOf")
_CONDITIONS = ("not", "if", "then", "else")
_HOLD_ONE = frozenset(
    {
        "items",
        "additionalProperties",
        "contains",
        "propertyNames",
        "unevaluatedProperties",
        "unevaluatedItems",
    }
) | {*_CONDITIONS}
_HOLD_LIST = frozenset({*_COMBINERS, "prefixItems"})
_HOLD_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
_NESTING = _HOLD_ONE | _HOLD_LIST | _HOLD_MAP | {"$ref", "dependencies"}
_ANNOTATIONS = ("$ref", "description", "default", "nullable", "x-nullable", "deprecated")

Resolver: TypeAlias = Callable[[str], Any]


class Unimportable(Exception):
    """One tool cannot be imported. The message says why."""


class SchemaCleaner:
    """Cleans the schemas of one document. Each definition is cleaned once, and shared by all that use it."""

    def __init__(
        self,
        resolve: Resolver,
        *,
        ref_stands_alone: bool = False,
        loose_unions: bool = False,
        named: Iterable[Any] = (),
    ) -> None:
        """`ref_stands_alone` is for the dialects that ignore the rules beside a `$ref`.

        `loose_unions` is for sources that write `oneOf` where they mean `anyOf`.
        `named` are the document's schemas. A description that many of them share is a base class's docstring.
        """
        told = Counter(
            str(part.get("description")) for part in named if isinstance(part, dict) and "properties" in part
        )
        self._boilerplate = {text for text, count in told.items() if count >= _BOILERPLATE_USES}
        self._resolve, self._ref_stands_alone = resolve, ref_stands_alone
        self._loose_unions = loose_unions
        self._definitions: dict[str, Any] = {}
        self.alternatives = Alternatives({"$defs": self._definitions})
        self._written: dict[str, Any] = {}
        self._stand_ins: dict[int, Any] = {}
        self._uses: dict[str, list[str]] = {}
        self._closures: dict[tuple[str, ...], dict[str, Any]] = {}
        self._sound: set[str] = set()

    def clean(self, written: Any, depth: int = 0, unsendable: frozenset[str] = frozenset()) -> Any:
        """Its references lead nowhere until `definitions_for` has been called. Raises `Unimportable`."""
        if not isinstance(written, dict):
            return written if isinstance(written, bool) else {}
        if depth > MAX_DEPTH:
            raise Unimportable(f"a schema is nested more than {MAX_DEPTH} levels deep.")
        reference = written.get("$ref")
        if isinstance(reference, str) and self._ref_stands_alone:
            written = {key: written[key] for key in _ANNOTATIONS if key in written}
        schema: Schema = {}
        is_nested = False
        for key, value in written.items():
            if repair := repairs.KEYWORDS.get(key):
                if (value := repair(value)) is not repairs.DROP:
                    schema[key] = value
            elif key in _NESTING:
                is_nested = True
        if is_nested or (unsendable and "required" in schema):
            self._add_parts(schema, written, depth + 1, unsendable)
        repairs.mend(schema, written)
        if isinstance(reference, str):
            schema = repairs.joined(self._stand_in(reference), schema)
        elif len(schema.get("allOf", ())) == 1:
            schema = repairs.joined(schema.pop("allOf")[0], schema)
        elif "default" in schema:
            repairs.drop_unfit_default(schema)
        is_nullable = written.get("nullable") is True or written.get("x-nullable") is True
        return repairs.with_null(schema) if is_nullable else schema

    def definitions_for(self, schema: Any) -> dict[str, Any]:
        """The `$defs` that a cleaned schema needs. Raises `Unimportable`."""
        roots = tuple(_references(schema))
        if roots not in self._closures:
            self._closures[roots] = self._closure(list(roots))
        return self._closures[roots]

    def _closure(self, waiting: list[str]) -> dict[str, Any]:
        needed: dict[str, Any] = {}
        largest = needed
        for name in waiting:
            if name not in needed and (known := self._closures.get((name,))):
                needed |= known
                largest = known if largest is needed or len(known) > len(largest) else largest
            elif name not in needed and name in self._written:
                if name not in self._definitions:
                    self._definitions[name] = self.clean(self._without_boilerplate(self._written[name]))
                    self._uses[name] = _references(self._definitions[name])
                needed[name] = self._definitions[name]
                waiting += self._uses[name]
        for name in needed.keys() - self._sound:
            self._check_combinations(needed[name])
            self._sound.add(name)
        # Schemas that all lead to one another share one mapping.
        return largest if len(largest) == len(needed) else needed

    def _without_boilerplate(self, written: dict[str, Any]) -> dict[str, Any]:
        if isinstance(told := written.get("description"), str) and told in self._boilerplate:
            return {key: value for key, value in written.items() if key != "description"}
        return written

    def _add_parts(self, schema: Schema, written: Any, depth: int, unsendable: frozenset[str]) -> None:
        if "properties" in written or "allOf" in written or "required" in schema:
            unsendable = unsendable.union(self._read_only_names(written))
        for key, value in _in_current_words(written).items():
            same_value = unsendable if key in _COMBINERS or key in _CONDITIONS else frozenset()
            if key in _HOLD_ONE and isinstance(value, dict | bool):
                schema[key] = self.clean(value, depth, same_value)
            elif key in _HOLD_LIST and isinstance(value, list) and value:
                schema[key] = [self.clean(part, depth, same_value) for part in value]
            elif key in _HOLD_MAP and isinstance(value, dict):
                schema[key] = {
                    repairs.name_of(name): self.clean(part, depth)
                    for name, part in value.items()
                    if (
                        repairs.is_pattern(str(name))
                        if key == "patternProperties"
                        else name not in unsendable
                    )
                }
        fields = written.get("properties") if "properties" in schema else {}
        flagged = [
            name for name, part in fields.items() if isinstance(part, dict) and part.get("required") is True
        ]
        required = [
            name
            for name in repairs.names_in([*schema.pop("required", ()), *flagged])
            if name not in unsendable
        ]
        if required:
            schema["required"] = required
        if isinstance(written.get("discriminator"), dict):
            _discriminate(schema, written)
        is_choice = "oneOf" in schema and "anyOf" not in schema
        if is_choice and self._loose_unions and not self._are_told_apart(written["oneOf"]):
            schema["anyOf"] = schema.pop("oneOf")

    def _are_told_apart(self, options: list[Any]) -> bool:
        """Unless each requires a field that the others do not, a value meant for one may fit two."""
        needs = [
            {name for part in self._extended(option) for name in repairs.names_in(part.get("required"))}
            for option in options
        ]
        return not any(first <= second for first, second in permutations(needs, 2))

    def _read_only_names(self, written: dict[str, Any]) -> set[str]:
        """The fields that only replies hold, here and in the schemas that this one extends."""
        return {
            str(name)
            for part in self._extended(written)
            if isinstance(part.get("properties"), dict)
            for name, field in part["properties"].items()
            if any(layer.get("readOnly") is True for layer in self._extended(field))
        }

    def _extended(self, written: Any) -> Iterator[dict[str, Any]]:
        waiting, seen = [written], set[int]()
        while waiting and len(seen) < 200:
            if isinstance(part := waiting.pop(), dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                if isinstance(part.get("allOf"), list):
                    waiting += part["allOf"]
                if isinstance(part.get("$ref"), str) and part.get("readOnly") is not True:
                    waiting.append(self._resolve(part["$ref"]))

    def _stand_in(self, reference: str) -> Any:
        target = self._resolve(reference)
        if not isinstance(target, dict):
            return self.clean(target)
        if id(target) not in self._stand_ins:
            if _NESTING.isdisjoint(target):
                self._stand_ins[id(target)] = self.clean(target)
            else:
                name = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", reference.rpartition("/")[2])[:80]
                if name in self._written or not name.strip("._"):
                    name = f"{stem}_{jsontext.digest(reference)[:6]}"
                self._written[name], self._stand_ins[id(target)] = target, {"$ref": _DEFS + name}
        return self._stand_ins[id(target)]

    def _check_combinations(self, definition: Any) -> None:
        """A few lines of `anyOf` and `$ref` can describe more cases than a validator could ever try."""
        waiting: list[tuple[Any, tuple[str, ...]]] = [(definition, ())]
        for _ in range(MAX_COMBINATIONS):
            if not waiting:
                return
            part, path = waiting.pop()
            if not isinstance(part, dict):
                continue
            waiting += [(inner, path) for key in _COMBINERS for inner in part.get(key, ())]
            waiting += [(part[key], path) for key in _CONDITIONS if key in part]
            if (name := part.get("$ref", "").removeprefix(_DEFS)) and name not in path:
                if len(path) > MAX_DEPTH:
                    raise Unimportable(f"a schema extends more than {MAX_DEPTH} others in a row.")
                waiting.append((self._definitions[name], (*path, name)))
        raise Unimportable(f"a schema combines more than {MAX_COMBINATIONS:,} others.")


def _references(schema: Any) -> list[str]:
    found, waiting, seen = [], [schema], set()
    for part in waiting:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            for key in _NESTING.intersection(part):
                value = part[key]
                if key == "$ref":
                    found.append(value.removeprefix(_DEFS))
                else:
                    waiting += value.values() if key in _HOLD_MAP else value if key in _HOLD_LIST else [value]
    return sorted(set(found))


def _in_current_words(written: dict[str, Any]) -> dict[str, Any]:
    if isinstance(written.get("items"), list):
        written = {**written, "prefixItems": written["items"], "items": written.get("additionalItems")}
    if isinstance(written.get("dependencies"), dict):
        parts = {
            name: {"required": part} if isinstance(part, list) else part
            for name, part in written["dependencies"].items()
        }
        written = {"dependentSchemas": parts, **written}
    return written


def _discriminate(schema: Schema, written: dict[str, Any]) -> None:
    """A discriminator picks the option, so options may overlap; and the model should see which value picks which."""
    key = "oneOf" if "oneOf" in schema else "anyOf"
    if key not in schema or (key == "oneOf" and "anyOf" in schema):
        return
    field, mapping = written["discriminator"].get("propertyName"), written["discriminator"].get("mapping")
    schema["anyOf"] = options = schema.pop(key)
    for index, option in (
        enumerate(written[key]) if isinstance(field, str) and isinstance(mapping, dict) else ()
    ):
        reference = option.get("$ref") if isinstance(option, dict) else None
        names = (reference, str(reference).rpartition("/")[2]) if reference else ()
        if values := [repairs.name_of(value) for value, target in mapping.items() if target in names]:
            # Only text is held to the mapping, whose keys are text even where the field is a number.
            tag = {"anyOf": [{"enum": values}, {"type": ["number", "boolean"]}]}
            is_text = not any(value.isdigit() or value.lower() in ("true", "false") for value in values)
            picked = {repairs.name_of(field): {"enum": values} if is_text else tag}
            options[index] = {"allOf": [options[index]], "properties": picked}


def clean_schema(written: Any) -> Schema:
    """The parameters of one tool, from a schema whose references stay inside it. Raises `Unimportable`."""

    def resolve(reference: str) -> Any:
        try:
            return pointed_to(written, reference)
        except LookupError:
            raise Unimportable(f"the reference {jsontext.shorten(reference, 100)} leads nowhere.") from None

    cleaner = SchemaCleaner(resolve)
    schema = cleaner.clean(written)
    definitions = cleaner.definitions_for(schema)
    if not isinstance(schema, dict) or not cleaner.alternatives.admits(schema, "object"):
        raise Unimportable("its parameters are not an object.")
    return {**schema, "type": "object", **({"$defs": definitions} if definitions else {})}
