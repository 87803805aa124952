"""The schema that a model is shown, and the way back from its arguments to the declared ones.

The shown schema is finite, has no `$ref` and no composition at its root, and keeps to the keywords and names
that OpenAI, Anthropic and Gemini all take. What it cannot say is still enforced by the pipeline.
"""

import contextlib
from collections.abc import Collection
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, is_open, json_type, kind_of
from agent_reach_lc.schemas.brevity import is_scalar
from agent_reach_lc.schemas.names import argument_names
from agent_reach_lc.schemas.showing import CLEAR_FIELDS, Drawing, OutOfRoom, Room, free_name, or_null

MAX_BYTES = 26_000
"""With a name, a description and a provider's wrapping, a tool stays under 32 KB."""
MORE_ARGUMENTS = "more_arguments"
# The first that fits is used. Depth is given up before any words of the top level are.
_ROOMS = (
    Room(5, parts=24, repeats_objects=True),
    *(Room(depth, parts=100) for depth in (5, 4, 3)),
    Room(2, parts=400),
    Room(1),
    Room(1, words=600),
    Room(1, words=200, outline=200),
    Room(1, words=80, outline=60),
    Room(1, words=0, outline=0),
)


def _nested_fields(root: Schema, alternatives: Alternatives) -> list[int]:
    """About how many fields each level below the top has. It stops once no room could hold them."""
    counts: list[int] = []
    level = [root]
    while level and len(counts) < 4 and sum(counts) <= 200:
        parts = [
            part for form in level for part in form.get("properties", {}).values() if not is_scalar(part)
        ]
        inner = [part.get("items", part) if isinstance(part, dict) else part for part in parts]
        level = [alternatives.object_form(part) for part in inner if not is_scalar(part)]
        counts.append(sum(len(form.get("properties", ())) for form in level))
    return counts


class PortableSchema:
    """One tool's parameters as a model sees them.

    With `strict`, for OpenAI's strict mode, every field is required and null means "not given". A field that
    can really be null is then cleared by naming it in `clear_fields`, and a free-form object is JSON text.
    """

    def __init__(self, schema: Schema, *, hidden: Collection[str] = (), strict: bool = False) -> None:
        self._alternatives = Alternatives(schema)
        self._strict = strict
        self._more = ""
        self.renamed: dict[str, str] = {}
        root = self._alternatives.object_form(schema)
        counts = _nested_fields(root, self._alternatives)
        # Repeats are not spelled out, so a drawing may fit with somewhat more fields than it has room for.
        rooms = (
            room for room in _ROOMS if room.parts is None or sum(counts[: room.depth - 1]) <= 2 * room.parts
        )
        if not any(self._draw(root, room, hidden) for room in rooms):
            self._draw_some(root, hidden)
        if not strict and is_open(root):
            self.shown["additionalProperties"] = True

    def _draw(self, root: Schema, room: Room, hidden: Collection[str], limit: int = MAX_BYTES) -> bool:
        drawing = Drawing(self._alternatives, room, strict=self._strict)
        try:
            self.shown = drawing.root(root, hidden)
        except OutOfRoom:
            return False
        self.renamed = drawing.renamed
        return len(jsontext.dumps(self.shown).encode()) <= limit

    def _draw_some(self, root: Schema, hidden: Collection[str]) -> None:
        """With too many arguments to spell out, the last of the optional ones share one object."""
        declared, required = root.get("properties", {}), root.get("required", ())
        optional = [name for name in declared if name not in required and name not in hidden]
        if not optional:
            return
        limit = max(MAX_BYTES - len(", ".join(optional).encode()) - 300, MAX_BYTES // 4)
        kept = min(len(optional), 300) * 2 // 3
        while not self._draw(root, _ROOMS[-1], {*hidden, *optional[kept:]}, limit) and kept:
            kept = kept * 2 // 3
        drawing = Drawing(self._alternatives, _ROOMS[-1], strict=self._strict)
        rest = {"properties": {name: declared[name] for name in optional[kept:]}}
        outline = drawing.outliner.outline(rest, MAX_BYTES)
        room = MAX_BYTES - len(jsontext.dumps(self.shown).encode()) - 300
        if len(outline.encode()) > room:
            outline = ", ".join(optional[kept:]).encode()[: max(room, 300)].decode(errors="ignore")
        more = drawing.loose_object(f"Further optional arguments: {outline}")
        self._more = free_name(MORE_ARGUMENTS, declared)
        self.shown["properties"][self._more] = or_null(more, "") if self._strict else more
        if self._strict:
            self.shown["required"].append(self._more)

    def restore(self, arguments: Any) -> Any:
        """Turn a model's arguments into the declared ones. Declared names are accepted too."""
        if self._more and isinstance(arguments, dict) and self._more in arguments:
            return self._restore_with_more(dict(arguments))
        if not self._strict and not self.renamed:
            return arguments
        try:
            return self._restore(arguments, self._alternatives.root)
        except RecursionError:
            return arguments  # The pipeline refuses it for its depth.

    def _restore_with_more(self, arguments: dict[str, Any]) -> Any:
        more = arguments.pop(self._more)
        if isinstance(more, str):
            with contextlib.suppress(ValueError):
                more = jsontext.loads(more or "null")
        # Anything but an object stays under its name, for the pipeline to refuse.
        return {
            **((more or {}) if isinstance(more, dict | None) else {self._more: more}),
            **self.restore(arguments),
        }

    def _restore(self, value: Any, schema: Any) -> Any:
        forms = self._alternatives.of(schema)
        kinds = set(map(kind_of, forms))
        if self._strict and isinstance(value, str) and value[:1] in "{[" and "string" not in kinds:
            with contextlib.suppress(ValueError):
                # Text holds declared names and real nulls, so nothing in it needs restoring.
                parsed = jsontext.loads(value)
                return parsed if kinds & {None, json_type(parsed)} else value
        if isinstance(value, list):
            arrays = [form for form in forms if kind_of(form) == "array"]
            return (
                [self._restore(item, self._alternatives.items_of(arrays[0])) for item in value]
                if arrays
                else value
            )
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
            if self._strict and key == free_name(CLEAR_FIELDS, declared) and isinstance(inner, list | None):
                cleared = inner
            elif name not in declared:
                restored[name] = inner
            elif inner is not None or not self._strict or name in required:
                restored[name] = self._restore(inner, declared[name])
        for key in map(str, cleared or ()):
            restored.setdefault(originals.get(key, key), None)
        return restored
