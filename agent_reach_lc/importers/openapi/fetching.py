"""Fetches a document over the same HTTP client as the calls, so with the same proxy and certificates."""

import asyncio
from urllib.parse import quote, urljoin, urlsplit

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.connectors.http_draft import Draft
from agent_reach_lc.connectors.http_request import BASE_HEADERS, URL_SAFE
from agent_reach_lc.errors import CredentialError
from agent_reach_lc.importers.access import grant_for
from agent_reach_lc.protocol import Attempt, Grant
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.documents import MAX_FILE_BYTES, Unreadable
from agent_reach_lc.registry.endpoints.http import checked_url, origin_of
from agent_reach_lc.registry.imports import ImportContext
from agent_reach_lc.registry.openapi_import import OpenApiImport
from agent_reach_lc.wire import Wire, WireError, open_wire

TIMEOUT_S = 30
MAX_REDIRECTS = 5
_SAVE_IT = "Save the document to a file, and import that."


class _TurnedAway(Unreadable):
    """The document may be behind a login."""


def fetch(url: str, entry: OpenApiImport, context: ImportContext) -> bytes:
    """No redirect to another origin is followed. Raises `Unreadable`."""
    return run_sync(_fetch(url, entry, context))


async def _fetch(url: str, entry: OpenApiImport, context: ImportContext) -> bytes:
    wire = open_wire(context.http_client)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            return await _signing_in_if_asked(wire, checked_url(url), entry, context)
    except TimeoutError:
        raise Unreadable(None, f"It did not arrive in {TIMEOUT_S} seconds.") from None
    except WireError as error:
        raise Unreadable(None, f"Cannot fetch it ({error}).") from None
    except CredentialError as error:
        raise Unreadable(None, f"It needs a credential. {error}") from None
    except ValueError:
        raise Unreadable(None, "Its URL is not valid, or holds a user and password.") from None
    finally:
        if context.http_client is None:
            await wire.aclose()


async def _signing_in_if_asked(wire: Wire, url: str, entry: OpenApiImport, context: ImportContext) -> bytes:
    """The credential goes only to the origin that the user has chosen for the calls."""
    try:
        return await _follow(wire, url, None)
    except _TurnedAway as refusal:
        if not (entry.auth_ref and entry.base_url and origin_of(entry.base_url) == origin_of(url)):
            advice = (
                "If it needs a login, give auth_ref and a base_url on the same host, or import a saved copy."
            )
            raise Unreadable(None, f"{refusal.message} {advice}") from None
        grant = await grant_for(entry.auth_ref, context, lambda: wire, otherwise=_SAVE_IT)
    try:
        return await _follow(wire, url, grant)
    except Unreadable as error:
        message = redactor_for(grant.secrets).text(error.message)
        raise Unreadable(None, f"{message} The credential of auth_ref was sent.") from None


async def _follow(wire: Wire, url: str, grant: Grant | None) -> bytes:
    home = origin_of(url)
    for _ in range(MAX_REDIRECTS + 1):
        parts, attempt = urlsplit(url), Attempt(grant=grant)
        path, query = (quote(text, safe=f"{URL_SAFE}?[]") for text in (parts.path or "/", parts.query))
        draft = Draft(
            "GET", home, path, query.split("&") if query else [], dict(BASE_HEADERS), None, None, False
        )
        reply = await wire.send(draft.finish(attempt), MAX_FILE_BYTES, attempt)
        if reply.status // 100 == 3 and "location" in reply.headers:
            if origin_of(url := urljoin(url, reply.headers["location"])) != home:
                raise _TurnedAway(None, f"It has moved to another host. If you trust it, name {shown(url)}.")
        elif reply.status != 200:
            kind = _TurnedAway if reply.status in (401, 403) else Unreadable
            raise kind(None, f"Cannot fetch it: HTTP {reply.status}.")
        elif reply.body is None:
            raise Unreadable(None, f"It is larger than {MAX_FILE_BYTES >> 20} MB.")
        elif reply.body[:1000].lstrip().startswith(b"<"):
            raise _TurnedAway(None, "It is a web page, and not the JSON or YAML document.")
        else:
            return reply.body
    raise Unreadable(None, f"It redirects more than {MAX_REDIRECTS} times.")


def shown(location: str) -> str:
    """A URL's user and query may hold a secret."""
    scheme, slashes, rest = location.partition("?")[0].rpartition("://")
    host, slash, path = rest.partition("/")
    return jsontext.shorten(
        scheme + slashes + (host.rpartition("@")[2] if slashes else host) + slash + path, 200
    )
