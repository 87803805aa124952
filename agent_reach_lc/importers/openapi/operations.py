"""Lists a document's operations, and gives those of Swagger 2.0 the form of OpenAPI 3."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.http_bodies import FORM
from agent_reach_lc.importers.openapi.document import Document, listing, mapping
from agent_reach_lc.importers.schema_repairs import name_of
from agent_reach_lc.importers.schemas import Unimportable

MULTIPART = "multipart/form-data"
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


@dataclass
class Operation:
    name: str
    method: str
    path: str
    written: dict[str, Any]
    path_item: dict[str, Any]

    @cached_property
    def tags(self) -> list[str]:
        written = listing(self.written.get("tags"))
        return [tag for raw in written if isinstance(raw, str | int) and (tag := _one_line(raw))]


def operations_of(document: Document, skipped: dict[str, str]) -> list[Operation]:
    """Names are chosen over the whole document, so that no filter changes them."""
    operations = []
    for path, written in mapping(document.root.get("paths")).items():
        if str(path).startswith("x-"):
            continue
        try:
            item = document.follow(written)
        except Unimportable as error:
            skipped[_one_line(path)] = str(error)
            continue
        methods = {str(key).upper(): value for key, value in item.items() if str(key).lower() in _METHODS}
        for method, value in {**methods, **mapping(item.get("additionalOperations"))}.items():
            given = mapping(value).get("operationId")
            name = _one_line(given) if isinstance(given, str | int) else ""
            operations.append(Operation(name, _one_line(method), name_of(path), mapping(value), item))
    _make_names_distinct(operations)
    return operations


def _one_line(text: Any) -> str:
    text = str(text)
    return jsontext.shorten(
        text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text), 200
    )


def _make_names_distinct(operations: list[Operation]) -> None:
    uses = Counter(operation.name for operation in operations)
    derived = [operation for operation in operations if not operation.name or uses[operation.name] > 1]
    for operation in derived:
        words = re.findall(r"[^\W_]+", operation.path.replace("{", "_by_"))
        operation.name = "_".join(filter(None, [operation.name, operation.method.lower(), *words]))[:200]
    uses = Counter(operation.name for operation in operations)
    for operation in derived:
        if uses[operation.name] > 1:
            operation.name += f"_{jsontext.digest(operation.method, operation.path)[:6]}"


def inputs_of(operation: Operation, document: Document) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The parameters and the request body. Raises `Unimportable`."""
    merged = {}
    for written in (
        *listing(operation.path_item.get("parameters")),
        *listing(operation.written.get("parameters")),
    ):
        if not (parameter := document.follow(written)):
            continue
        name, location = parameter.get("name"), parameter.get("in")
        if name == "" and location != "body" and parameter.get("required") is not True:
            continue  # An API client's export keeps the blank rows of its forms.
        if not isinstance(location, str) or not (
            location == "body" or (isinstance(name, str | int) and name != "")
        ):
            raise Unimportable("a parameter has no name, or does not say where it goes.")
        name, location = name_of(name), location.lower()
        if (name, location) != (parameter.get("name"), parameter["in"]):
            parameter = {**parameter, "name": name, "in": location}
        merged[location, name.lower() if location == "header" else name] = parameter
    parameters = [_with_schema(parameter) for parameter in merged.values()]
    in_body = [parameter for parameter in parameters if parameter["in"] in ("body", "formdata")]
    if not in_body:
        return parameters, _with_subtypes(document.follow(operation.written.get("requestBody")), document)
    consumes = listing(operation.written.get("consumes")) or listing(document.root.get("consumes"))
    others = [parameter for parameter in parameters if parameter["in"] not in ("body", "formdata")]
    return others, _with_subtypes(
        _request_body(in_body, [str(media_type) for media_type in consumes]), document
    )


def _with_subtypes(body: dict[str, Any], document: Document) -> dict[str, Any]:
    """A body that names a base with a `discriminator` may be any schema that extends it."""
    content = dict(mapping(body.get("content")))
    for media_type, media in content.items():
        reference = mapping(mapping(media).get("schema")).get("$ref")
        if isinstance(reference, str) and (subtypes := document.subtypes.get(reference)):
            base = mapping(document.resolve(reference))
            if "discriminator" in base and base.keys().isdisjoint(("oneOf", "anyOf")):
                options = [{"$ref": name} for name in (*subtypes, reference)]
                content[media_type] = {
                    **media,
                    "schema": {"anyOf": options, "discriminator": base["discriminator"]},
                }
    return {**body, "content": content}


def _with_schema(parameter: dict[str, Any]) -> dict[str, Any]:
    """Swagger writes a parameter's schema on the parameter itself."""
    if "schema" in parameter or "content" in parameter:
        return parameter
    schema = {key: value for key, value in parameter.items() if key not in ("required", "description")}
    parameter = {**parameter, "schema": schema}
    if schema.get("type") == "array" and "style" not in parameter:
        written = str(parameter.get("collectionFormat"))
        usual = "form" if parameter["in"] in ("query", "formdata", "cookie") else "simple"
        parameter |= {"style": _COLLECTION_FORMATS.get(written, usual), "explode": written == "multi"}
    return parameter


def _request_body(parameters: list[dict[str, Any]], consumes: list[str]) -> dict[str, Any]:
    if whole := [parameter for parameter in parameters if parameter["in"] == "body"]:
        if len(parameters) > len(whole):
            raise Unimportable("it has both a body and form fields.")
        content = {
            media_type: {"schema": whole[-1].get("schema")} for media_type in consumes or ["application/json"]
        }
        return {**whole[-1], "content": content}
    fields = {
        field["name"]: {
            **mapping(field.get("schema")),
            **({"description": field["description"]} if "description" in field else {}),
        }
        for field in parameters
    }
    has_file = any(
        "file" in (field.get("type"), mapping(field.get("items")).get("type")) for field in fields.values()
    )
    wants_multipart = any(MULTIPART in kind for kind in consumes) and not any(
        FORM in kind for kind in consumes
    )
    required = [field["name"] for field in parameters if field.get("required") is True]
    media = {
        "schema": {"type": "object", "properties": fields, "required": required},
        "encoding": {field["name"]: field for field in parameters if "style" in field},
    }
    return {
        "required": bool(required),
        "content": {MULTIPART if has_file or wants_multipart else FORM: media},
    }
