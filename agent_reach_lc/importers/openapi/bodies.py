"""Makes arguments of a request body: one for each field of an object, or else one for the whole."""

from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.http_bodies import FORM
from agent_reach_lc.importers.openapi.arguments import Arguments, IsCredential, described, placement_of
from agent_reach_lc.importers.openapi.document import mapping
from agent_reach_lc.importers.openapi.operations import MULTIPART
from agent_reach_lc.importers.schemas import Unimportable
from agent_reach_lc.registry.endpoints.placements import MEDIA_TYPE
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, is_open

_JSON = "application/json"
_KINDS = ("json", "form", "multipart", "text", "file")
_TEXTUAL = ("xml", "yaml", "ndjson", "jsonl", "json-seq", "graphql", "sql", "csv", "jwt")
# Any other keyword would mean something else once the fields stand among the parameters.
_FIELD_BY_FIELD = frozenset(
    {"type", "properties", "required", "additionalProperties", "description", "default"}
)
_TEXT = {"type": "string"}
FILE = {
    "type": ["object", "string"],
    "properties": {"filename": _TEXT, "media_type": _TEXT, "text": _TEXT, "base64": _TEXT},
    "description": "A file's content, as text or base64. A path or URL is not read.",
}


def add_body(arguments: Arguments, body: dict[str, Any], method: str, is_credential: IsCredential) -> None:
    content = {str(key): mapping(media) for key, media in mapping(body.get("content")).items() if key != ""}
    if not content:
        return
    media_type = _preferred(content, arguments)
    kind, schema = _kind(media_type), _schema_of(content[media_type], arguments)
    if kind in ("text", "file"):
        _add_as_it_is(arguments, body, schema, media_type)
        return
    alternatives = arguments.cleaner.alternatives
    forms = [form for form in alternatives.of(schema) if form.get("type") != "null"]
    form = alternatives.object_form(schema)
    is_object = bool(forms) and all(option.get("type", "object") == "object" for option in forms)
    is_plain = is_object and len(forms) == 1 and form.keys() <= _FIELD_BY_FIELD
    has_fields = bool(form.get("properties")) or form.get("additionalProperties") is False
    has_fields |= is_plain and "properties" in form and not is_open(form) and method in ("GET", "DELETE")
    if has_fields and (is_plain or kind != "json"):
        if not form.get("properties") and (body.get("required") is not True or method == "GET"):
            return
        encodings = mapping(content[media_type].get("encoding")) if kind != "json" else {}
        _add_fields(arguments, form, body, kind, encodings, is_credential)
        if not is_plain:
            _keep_whole_rules(arguments, schema, form, forms)
        if body.get("required") is not True and (
            form.get("required") or method not in ("POST", "PUT", "PATCH")
        ):
            arguments.endpoint["optional_body"] = True
    else:
        whole = described(schema if isinstance(schema, dict) else {}, body)
        arguments.add("body", whole, {"in": "whole_body"}, required=body.get("required") is True)
    if kind == "json" and "*" not in media_type and _essence(media_type) != _JSON:
        arguments.endpoint["headers"] = {"Content-Type": _checked(media_type)}
    arguments.endpoint["params_from"] = kind


def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _kind(media_type: str) -> str:
    essence = _essence(media_type)
    if essence.endswith(("/json", "+json")) or essence in ("*/*", "application/*"):
        return "json"
    if essence in (FORM, MULTIPART):
        return "form" if essence == FORM else "multipart"
    return "text" if essence.startswith("text/") or essence.endswith(_TEXTUAL) else "file"


def _checked(media_type: str) -> str:
    """Without its parameters, if they are malformed."""
    for written in (media_type, _essence(media_type)):
        if MEDIA_TYPE.fullmatch(written):
            return written
    raise Unimportable(f"{jsontext.shorten(media_type, 60)!r} is not a media type.")


def _schema_of(media: dict[str, Any], arguments: Arguments) -> Any:
    schema = arguments.cleaner.clean(media.get("schema"))
    arguments.cleaner.definitions_for(schema)
    return schema


def _preferred(content: dict[str, dict[str, Any]], arguments: Arguments) -> str:
    """JSON, unless only multipart can carry a file that the body holds."""
    # A JSON Patch is a list of steps, though documents often give it the schema of the other types.
    ranked = sorted(
        content, key=lambda key: (_KINDS.index(_kind(key)), _essence(key) != _JSON, "json-patch" in key)
    )
    for media_type in ranked[1:]:
        if _kind(media_type) == "multipart":
            alternatives = arguments.cleaner.alternatives
            fields = alternatives.object_form(_schema_of(content[media_type], arguments)).get(
                "properties", {}
            )
            if any(_as_files(field, alternatives) for field in fields.values()):
                return media_type
    return ranked[0]


def _is_file(form: Schema) -> bool:
    return form.get("format") == "binary"


def _as_files(schema: Any, alternatives: Alternatives) -> Schema | None:
    """The schema of an upload, if the field is a file or a list of files."""
    for form in alternatives.of(schema):
        told = {"description": form["description"]} if "description" in form else {}
        if _is_file(form):
            return described(FILE, told)
        if form.get("type") == "array" and any(map(_is_file, alternatives.of(form.get("items")))):
            bounds: Schema = {key: form[key] for key in ("minItems", "maxItems") if key in form}
            return {"type": "array", "items": FILE, **bounds, **told}
    return None


def _add_as_it_is(arguments: Arguments, body: dict[str, Any], schema: Any, media_type: str) -> None:
    forms = arguments.cleaner.alternatives.of(schema)
    form = forms[0] if forms else {}
    is_text = form.get("type") == "string" and not _is_file(form)
    placement = {"in": "whole_body", "style": "text" if is_text or _kind(media_type) == "text" else "file"}
    if "*" not in media_type:
        placement["content_type"] = _checked(media_type)
    if is_text:
        whole = schema
    elif placement["style"] == "text":
        fields = f" Its fields: {', '.join(form['properties'])}." if form.get("properties") else ""
        whole = described({**_TEXT, "description": f"Written as {_essence(media_type)}.{fields}"}, form)
    else:
        whole = described(FILE, form)
    arguments.add("body", described(whole, body), placement, required=body.get("required") is True)


def _add_fields(
    arguments: Arguments,
    form: Schema,
    body: dict[str, Any],
    kind: str,
    encodings: dict[str, Any],
    is_credential: IsCredential,
) -> None:
    required = form.get("required", ())
    fields = {
        **form.get("properties", {}),
        **{n: {} for n in required if n not in form.get("properties", {})},
    }
    is_needed = body.get("required") is True
    chosen = {}
    for name, schema in fields.items():
        told = schema.get("description") if isinstance(schema, dict) else None
        if kind != "json" and is_credential("body", name, told):
            arguments.add_slot("body", name)
            continue
        encoding = mapping(encodings.get(name))
        placement = placement_of("body", encoding) if encoding else {"in": "body"}
        if kind == "multipart":
            stated = str(encoding.get("contentType")).partition(",")[0].strip()
            placement |= {"content_type": stated} if MEDIA_TYPE.fullmatch(stated) else {}
            if files := _as_files(schema, arguments.cleaner.alternatives):
                schema, placement = files, {**placement, "style": "file"}
        if kind != "json" and "style" not in placement and "json" in str(encoding.get("contentType")):
            placement["style"] = "json"
        if name in required and not is_needed and isinstance(schema, dict):
            schema = described(schema, {"description": "Required in the body."})
        chosen[name] = arguments.add(name, schema, placement, required=is_needed and name in required)
    if not is_needed and (needed := [chosen[name] for name in required if name in chosen]):
        arguments.rules["if"] = {"properties": dict.fromkeys(chosen.values(), False)}
        arguments.rules["else"] = {"required": needed}
    if is_open(form):
        arguments.rules["additionalProperties"] = form.get("additionalProperties", True)


def _keep_whole_rules(arguments: Arguments, schema: Any, form: Schema, forms: list[Schema]) -> None:
    """A form's fields always stand by themselves. Rules that span them still hold, where they can be stated."""
    fields = form.get("properties", {})
    is_unchanged = all(arguments.properties.get(name) is field for name, field in fields.items())
    counts_fields = {"additionalProperties", "maxProperties", "propertyNames", "unevaluatedProperties"}
    if (
        is_unchanged
        and "if" not in arguments.rules
        and not any(counts_fields & option.keys() for option in forms)
    ):
        # Stated as a condition, so that the model is shown each field once.
        arguments.rules |= {"if": True, "then": schema}
