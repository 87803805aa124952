"""Works out where an operation's calls go."""

import re
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.http_request import URL_SAFE
from agent_reach_lc.importers.openapi.document import Document, is_url, listing, mapping
from agent_reach_lc.importers.openapi.operations import Operation
from agent_reach_lc.importers.schemas import Unimportable
from agent_reach_lc.registry.endpoints.http import checked_url
from agent_reach_lc.registry.openapi_import import OpenApiImport

VARIABLE = re.compile(r"\{([^{}]*)\}")


class NoServer(Unimportable):
    """Only the user can say where the service is."""


def base_of(operation: Operation, document: Document, entry: OpenApiImport) -> tuple[str, str]:
    """The base URL, and the path that goes between it and the operation's own. Raises `Unimportable`."""
    servers = _servers(operation, document)
    urls = [_filled(server, entry) for server in servers]
    if entry.base_url:
        # A relative server is a path on whichever host serves the API.
        is_bare_host = not urlsplit(entry.base_url).path
        relative = urls[0] if is_bare_host and "//" not in urls[0] and "{" not in urls[0] else ""
        return entry.base_url, literal_path(relative.removeprefix(".")).rstrip("/")
    try:
        urls = [urljoin(document.url, url or "/") if document.url else url for url in urls]
        url = next((url for url in urls if is_url(url)), None)
        if url is None:
            raise NoServer("the document names no server by a whole URL. Give base_url.")
        if unfilled := VARIABLE.search(url):
            name = jsontext.shorten(unfilled[1], 60)
            raise NoServer(
                f"the server's variable {name!r} has no default. Give server_variables or base_url."
            )
        parts = urlsplit(url)
        host = parts.netloc.encode("idna").decode()
        if not re.fullmatch(r"[\w.:\[\]-]+", host):
            raise ValueError
        return checked_url(f"{parts.scheme}://{host}{literal_path(parts.path).rstrip('/')}"), ""
    except ValueError:
        raise NoServer("the document's server is not a valid URL. Give base_url.") from None


def literal_path(path: str) -> str:
    """A path that stays under what goes before it, and holds no placeholder."""
    check_stays_below(path)
    return quote(path if path.startswith("/") else f"/{path}", safe=URL_SAFE)


def check_stays_below(path: str) -> None:
    if ".." in unquote(path).replace("\\", "/").split("/"):
        raise Unimportable("its path leaves the base URL.")


def server_variables(document: Document, operations: list[Operation]) -> set[str]:
    urls = {str(server.get("url")) for operation in operations for server in _servers(operation, document)}
    return {name for url in urls for name in VARIABLE.findall(url)}


def _servers(operation: Operation, document: Document) -> list[dict[str, Any]]:
    root = document.root
    if not document.is_swagger:
        holders = (operation.written, operation.path_item, root)
        servers: list[Any] = next(
            (found for holder in holders if (found := listing(holder.get("servers")))), [{}]
        )
        return [mapping(server) for server in servers]
    path = "/" + str(root.get("basePath") or "").lstrip("/")
    if not root.get("host"):
        return [{"url": path}]
    schemes = listing(operation.written.get("schemes")) or listing(root.get("schemes"))
    schemes = schemes or [urlsplit(document.url or "https:").scheme]
    return [
        {
            "url": f"{'http' if 'http' in schemes and 'https' not in schemes else 'https'}://{root['host']}{path}"
        }
    ]


def _filled(server: dict[str, Any], entry: OpenApiImport) -> str:
    def value_of(found: re.Match[str]) -> str:
        default = mapping(mapping(server.get("variables")).get(found[1])).get("default")
        return entry.server_variables.get(found[1], found[0] if default is None else str(default))

    return jsontext.encodable(VARIABLE.sub(value_of, str(server.get("url") or "").strip()))
