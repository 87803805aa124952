"""Fetches a document over the same HTTP client as the calls, so with the same proxy and certificates."""

import asyncio
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.connectors.http_request import BASE_HEADERS, URL_SAFE
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.registry.documents import MAX_FILE_BYTES, Unreadable
from agent_reach_lc.registry.endpoints.http import checked_url, origin_of
from agent_reach_lc.wire import Wire, WireError, WireRequest, open_wire

TIMEOUT_S = 30
MAX_REDIRECTS = 5


def fetch(url: str, http_client: Any) -> bytes:
    """No credential is sent, and no redirect to another origin is followed. Raises `Unreadable`."""
    return run_sync(_fetch(url, http_client))


async def _fetch(url: str, http_client: Any) -> bytes:
    wire = open_wire(http_client)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            return await _follow(wire, checked_url(url))
    except TimeoutError:
        raise Unreadable(None, f"It did not arrive in {TIMEOUT_S} seconds.") from None
    except WireError as error:
        raise Unreadable(None, f"Cannot fetch it ({error}).") from None
    except ValueError:
        raise Unreadable(None, "Its URL is not valid, or holds a user and password.") from None
    finally:
        if http_client is None:
            await wire.aclose()


async def _follow(wire: Wire, url: str) -> bytes:
    home = origin_of(url)
    for _ in range(MAX_REDIRECTS + 1):
        parts = urlsplit(url)
        target = quote(f"{parts.path or '/'}?{parts.query}".removesuffix("?"), safe=f"{URL_SAFE}?[]")
        reply = await wire.send(
            WireRequest("GET", home + target, dict(BASE_HEADERS)), MAX_FILE_BYTES, Attempt()
        )
        if reply.status // 100 == 3 and "location" in reply.headers:
            if origin_of(url := urljoin(url, reply.headers["location"])) != home:
                raise Unreadable(None, f"It has moved to another host. If you trust it, name {shown(url)}.")
        elif reply.status != 200:
            raise Unreadable(None, f"Cannot fetch it: HTTP {reply.status}.")
        elif reply.body is None:
            raise Unreadable(None, f"It is larger than {MAX_FILE_BYTES >> 20} MB.")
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
