"""Turns the operations of a Swagger 2.0 or OpenAPI 3 document into registry entries."""

from typing import Any

from agent_reach_lc.discovery.effects import changes_something
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.importers.openapi.arguments import Arguments, is_sent_by_client
from agent_reach_lc.importers.openapi.bodies import add_body
from agent_reach_lc.importers.openapi.document import Document, mapping
from agent_reach_lc.importers.openapi.operations import Operation, inputs_of, operations_of
from agent_reach_lc.importers.openapi.security import Security, may_be_credential
from agent_reach_lc.importers.openapi.servers import NoServer, base_of, server_variables
from agent_reach_lc.importers.prose import plain_text
from agent_reach_lc.importers.schema_repairs import deprecated
from agent_reach_lc.importers.schemas import SchemaCleaner, Unimportable
from agent_reach_lc.registry.endpoints.http import METHODS
from agent_reach_lc.registry.endpoints.placements import check_name
from agent_reach_lc.registry.imports import ImportContext, Imported, ImportFailed
from agent_reach_lc.registry.openapi_import import OpenApiImport
from agent_reach_lc.schemas.brevity import clipped

MAX_DESCRIPTION = 2_000


def import_tools(entry: OpenApiImport, context: ImportContext) -> Imported:
    document = Document(entry, context)
    found = Imported(document.name)
    operations = operations_of(document, found.skipped)
    _check_names(entry, document, operations)
    importer = _Importer(document, entry, operations)
    homeless = []
    for operation in operations:
        if not _is_wanted(operation, entry):
            found.unwanted.append(operation.name)
            continue
        try:
            found.tools.append(importer.tool_of(operation))
        except Unimportable as error:
            found.skipped[operation.name] = str(error)
            homeless += [error] if isinstance(error, NoServer) else []
    if homeless and not found.tools:
        raise ImportFailed(f"{document.name}: {homeless[0]}")
    if not found.tools and not found.skipped and next(entry.idle_patterns(found), None) is None:
        raise ImportFailed(
            f"{document.name} has no operation{' that passes the filters' if operations else ''}."
        )
    found.credentials = importer.security.credentials
    return found


def _is_wanted(operation: Operation, entry: OpenApiImport) -> bool:
    tags = {tag.casefold() for tag in operation.tags}
    return (
        entry.wants(operation.name)
        and (not entry.methods or operation.method in entry.methods)
        and (not entry.tags or not tags.isdisjoint(map(str.casefold, entry.tags)))
        and tags.isdisjoint(map(str.casefold, entry.exclude_tags))
    )


def _check_names(entry: OpenApiImport, document: Document, operations: list[Operation]) -> None:
    tags = {tag for operation in operations for tag in operation.tags}
    variables = server_variables(document, operations) if entry.server_variables else set()
    for key, what, known in (
        ("tags", "tag", tags),
        ("exclude_tags", "tag", tags),
        ("server_variables", "server variable", variables),
    ):
        for name in getattr(entry, key):
            if name not in known and not (what == "tag" and name.casefold() in map(str.casefold, known)):
                raise ImportFailed(
                    f"The document has no {what} {name!r}.{did_you_mean(name, known)}", key=key
                )


class _Importer:
    def __init__(self, document: Document, entry: OpenApiImport, operations: list[Operation]) -> None:
        self._document, self._entry = document, entry
        is_older = document.is_swagger or document.version.startswith("3.0")
        self._cleaner = SchemaCleaner(
            document.resolve, ref_stands_alone=is_older, loose_unions=True, named=document.schemas.values()
        )
        self._parameters: dict[str, Any] = {}
        self.security = Security(document, entry, lambda: map(self._doubtful_names, operations))

    def tool_of(self, operation: Operation) -> dict[str, Any]:
        """Raises `Unimportable`."""
        if operation.method not in METHODS:
            raise Unimportable(f"the method {operation.method} is not supported.")
        base_url, base_path = base_of(operation, self._document, self._entry)
        description = _description_of(operation)
        effect = _effect_of(operation)
        is_write = not effect.get("read_only", operation.method in ("GET", "HEAD"))
        arguments = Arguments(self._cleaner, self._parameters)
        url = base_path + self._add_inputs(operation, arguments, is_write=is_write)
        endpoint = {"type": "http", "method": operation.method, "base_url": base_url, "url": url}
        return {
            "tool_id": operation.name,
            "description": description,
            **({"domain": operation.tags[0]} if operation.tags else {}),
            "endpoint": endpoint | arguments.endpoint_keys(operation.method),
            **effect,
            **self.security.keys_for(operation, takes_token=arguments.takes_token),
            "apply_defaults": False,
            "parameters": arguments.schema(),
        }

    def _add_inputs(self, operation: Operation, arguments: Arguments, *, is_write: bool) -> str:
        def is_credential(location: str, name: str, description: Any) -> bool:
            return self.security.is_credential(location, name, description, operation)

        parameters, body = inputs_of(operation, self._document)
        url = arguments.add_path(operation.path, parameters)
        keys = self.security.scheme_keys(operation)
        for parameter in parameters:
            location, name = parameter["in"], parameter["name"]
            arguments.takes_token |= location == "header" and name.lower() == "authorization"
            if (
                location == "path"
                or (location, name.lower()) in keys
                or is_sent_by_client(parameter, is_write=is_write)
            ):
                continue
            try:
                check_name(location, name)
            except ValueError as error:
                if parameter.get("required") is True:
                    raise Unimportable(str(error)) from None
                continue
            if location in ("query", "header", "cookie") and is_credential(
                location, name, parameter.get("description")
            ):
                arguments.add_slot(location, name)
            else:
                arguments.add_parameter(parameter)
        add_body(arguments, body, operation.method, is_credential)
        return url

    def _doubtful_names(self, operation: Operation) -> set[str]:
        """Its parameters and form fields that are named like a credential."""
        try:
            parameters, body = inputs_of(operation, self._document)
            forms = [media for kind, media in mapping(body.get("content")).items() if "form" in str(kind)]
            schemas = [self._document.follow(mapping(media).get("schema")) for media in forms]
        except Unimportable:
            return set()
        fields = [str(name) for schema in schemas for name in mapping(schema.get("properties"))]
        return set(filter(may_be_credential, [*(parameter["name"] for parameter in parameters), *fields]))


def _texts_of(operation: Operation) -> list[str]:
    keys = ("summary", "description")
    own = [text for key in keys if (text := plain_text(operation.written.get(key)))]
    return own or [text for key in keys if (text := plain_text(operation.path_item.get(key)))]


def _description_of(operation: Operation) -> str:
    texts = _texts_of(operation) or [plain_text(f"{operation.method} {operation.path}")]
    if len(texts) == 2 and texts[1].casefold().startswith(texts[0].casefold().rstrip(".")):
        del texts[0]
    text = clipped("\n".join(texts), MAX_DESCRIPTION)
    return deprecated(text) if operation.written.get("deprecated") is True else text


def _effect_of(operation: Operation) -> dict[str, bool]:
    """Where the method misleads. A POST is never taken for a read, as a wrong guess could repeat a write."""
    if operation.method in ("OPTIONS", "TRACE"):
        return {"read_only": True}
    if operation.method != "GET":
        return {}
    answers = set(map(str, mapping(operation.written.get("responses"))))
    creates = "201" in answers and "200" not in answers
    if creates or changes_something(operation.name, operation.path, _texts_of(operation)):
        return {"read_only": False}
    return {}
