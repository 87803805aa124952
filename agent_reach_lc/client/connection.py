"""Requests to a gateway, or to whichever of its replicas answers."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from pydantic import TypeAdapter
from yarl import URL

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import GatewayError, Problem, RegistryError, StoreError
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.registry.endpoints.http import checked_url
from agent_reach_lc.tracing.spans import locate
from agent_reach_lc.wire import HttpClient, WireError, WireReply, WireRequest, open_wire

T = TypeVar("T")

LEDGER_HEADER = "reach-ledger"
"""Names the ledger behind a reply. Only a gateway sets it, which tells its replies from a proxy's."""
CATALOG_HEADER = "reach-catalog"
PAUSES_S = (0.0, 0.05, 0.25, 1.0)
_MAX_REPLY_BYTES = 1 << 30
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=jsontext.plain
).encode
_adapter_of = cache(TypeAdapter)


# Each is also the error that `Reach` raises in the same case.
class _Down(GatewayError, StoreError): ...


class _Missing(GatewayError, LookupError): ...


class _Invalid(GatewayError, ValueError): ...


_ERRORS = {404: _Missing, 422: _Invalid, 503: _Down}


class Connection:
    """`ledger` and `catalog` are as of the latest reply."""

    def __init__(self, endpoints: Sequence[str], token: str, client: "HttpClient | None") -> None:
        self.endpoints = [str(URL(checked_url(endpoint.strip()))).rstrip("/") for endpoint in endpoints]
        self.ledger = self.catalog = ""
        self.wire, self._current = open_wire(client), self.endpoints[0]
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}

    async def send(self, method: str, path: str, body: bytes | None, attempt: Attempt) -> WireReply:
        """Send once. Raises `WireError`, also for a proxy's 5xx, after which the next replica has its turn."""
        endpoint = self._current
        try:
            request = WireRequest(method, endpoint + path, self._headers, body)
            reply = await self.wire.send(request, _MAX_REPLY_BYTES, attempt)
            if LEDGER_HEADER in reply.headers:
                self.ledger = reply.headers[LEDGER_HEADER]
                self.catalog = reply.headers.get(CATALOG_HEADER, self.catalog)
            elif not 300 <= reply.status < 500 or reply.status == 408:
                raise WireError(
                    f"HTTP {reply.status}" + (", not the gateway's" if reply.status != 500 else "")
                )
            return reply
        except (WireError, asyncio.CancelledError):
            self._current = self.endpoints[(self.endpoints.index(endpoint) + 1) % len(self.endpoints)]
            raise

    async def ask(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        wait_s: float = 30,
        once: bool = False,
    ) -> Any:
        """The reply's JSON. With `once`, a request that may have arrived is not sent again.

        Raises:
            GatewayError: If the gateway cannot be reached, or refuses.
        """
        given = {name: value for name, value in (query or {}).items() if value is not None}
        path, content = (
            f"{path}?{urlencode(given)}" if given else path,
            None if body is None else encoded(body),
        )
        cause = ""
        for pause_s in PAUSES_S:
            await asyncio.sleep(pause_s)
            attempt = Attempt()
            try:
                async with asyncio.timeout(wait_s):
                    reply = await self.send(method, path, content, attempt)
            except TimeoutError:
                raise self.unreachable(f"no reply within {wait_s:g} s") from None
            except WireError as error:
                cause = str(error)
                if not error.passing or (once and attempt.sent):
                    break
            else:
                if reply.status != 200:
                    raise error_in(reply)
                return await json_in(reply)
        raise self.unreachable(cause)

    def unreachable(self, cause: str) -> GatewayError:
        return _Down("unreachable", f"The gateway at {', '.join(self.endpoints)} did not answer ({cause}).")


def segment(text: str) -> str:
    return quote(str(text), safe="", errors="replace").replace(".", "%2E")


def encoded(body: Any) -> bytes:
    """Raises `ValueError` for what JSON cannot carry exactly."""
    try:
        return _encode(body).encode()
    except (RecursionError, TypeError) as error:
        raise ValueError(str(error)) from None


async def json_in(reply: WireReply) -> Any:
    text = (reply.body or b"").decode()
    return await in_thread(jsontext.loads, text) if len(text) > jsontext.LARGE_TEXT else jsontext.loads(text)


def error_in(reply: WireReply) -> GatewayError | RegistryError:
    try:
        error = jsontext.loads((reply.body or b"").decode())["error"]
        if "problems" in error:
            return RegistryError(Problem(**problem) for problem in error["problems"])
        return _ERRORS.get(reply.status, GatewayError)(error["code"], error["message"])
    except (ValueError, LookupError, TypeError):
        return GatewayError("rejected", f"HTTP {reply.status} came from something that is not the gateway.")


def as_type(kind: type[T], value: Any) -> T:
    typed: T = _adapter_of(kind).validate_python(value)  # type: ignore[arg-type]
    return typed


def context_of(caller: Caller) -> dict[str, Any]:
    """What a request claims. The gateway refuses a claim that its token has no right to."""
    caller = locate(caller)
    claims = {
        "principal": caller.principal and caller.principal.as_dict(),
        "writes": caller.writes != "allow" and caller.writes,
        "agent": caller.agent,
        "trace_id": caller.trace_id,
        "span_id": caller.span_id,
        "intent": caller.intent and jsontext.encodable(caller.intent),
        "attempts": dict(caller.attempts),
        "approved": caller.approved,
        "chain": caller.chain,
        "leases": dict(caller.leases),
    }
    return {name: claim for name, claim in claims.items() if claim}
