"""Streamable HTTP on the shared wire, which knows whether a request left and never sends one again."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote, urljoin, urlsplit

from mcp import types
from mcp.shared.inbound import MCP_METHOD_HEADER

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.connectors.http_draft import Draft
from agent_reach_lc.connectors.http_request import URL_SAFE
from agent_reach_lc.connectors.mcp import messages
from agent_reach_lc.connectors.mcp.events import EventStream
from agent_reach_lc.connectors.mcp.messages import Errand, Fault, Message, SessionLost
from agent_reach_lc.protocol import Attempt, CallError
from agent_reach_lc.registry.endpoints.http import origin_of
from agent_reach_lc.registry.endpoints.mcp import McpServer
from agent_reach_lc.wire import Wire, WireError, WireReply

_SESSION = "mcp-session-id"
_EVENTS = "text/event-stream"
_HEADERS = {
    "user-agent": "agent-reach-lc",
    "accept": f"application/json, {_EVENTS}",
    "content-type": "application/json",
}
_MAX_REDIRECTS = 3
_MAX_ANSWERS = 100
_ASIDE_S = 5
# Once the reply is in, the end of its stream is worth a short wait, as it keeps the connection.
_LINGER_S = 0.05


class HttpChannel:
    def __init__(self, server: McpServer, wire: Wire) -> None:
        self.is_open = True
        self._wire, self._origin = wire, server.label
        self._aim_at(str(server.url))
        self._headers = {**_HEADERS, **{name.lower(): value for name, value in server.headers.items()}}
        self._last: tuple[Mapping[str, str], Errand] | None = None

    async def exchange(self, message: Message, headers: Mapping[str, str], errand: Errand) -> Message:
        self._last = headers, errand
        reading = _Reading(self, message, headers, errand)
        try:
            reply = await reading.run("POST", headers, message)
            # The rest of a stream is asked for by its last event. The request is not sent again.
            while not reading.reply and reading.can_resume(reply):
                await asyncio.sleep(max(reading.events.retry_s, 0.01))
                reply = await reading.run(
                    "GET", {**headers, "last-event-id": str(reading.events.last_id)}, None
                )
                if reply and reply.status != 200:
                    raise messages.ConnectionLost(f"HTTP {reply.status} when it was resumed")
        except asyncio.CancelledError:
            closing_says_it = MCP_METHOD_HEADER in headers  # Since 2026.
            if errand.attempt.sent and "id" in message and not (errand.is_write or closing_says_it):
                bridge.start(self.aside("POST", messages.cancellation_of(message), headers, errand))
            raise
        return reading.reply or await self._reply_in(reply, message, errand)

    async def _reply_in(self, reply: WireReply | None, message: Message, errand: Errand) -> Message:
        assert reply is not None
        body = reply.body or b""
        found = (
            await in_thread(messages.parsed, body)
            if len(body) > jsontext.LARGE_TEXT
            else messages.parsed(body)
        )
        if error := errand.statuses.error_of(reply, found):
            said = found.get("error", found) if found else None
            code = said.get("code") if isinstance(said, dict) else None
            was_read = bool(found and found.get("id") == message.get("id") and messages.is_reply(found))
            is_lost = reply.status == 404 or (
                reply.status == 400 and not was_read and b"session" in body.lower()
            )
            if (is_lost and _SESSION in self._headers) or code == types.UNSUPPORTED_PROTOCOL_VERSION:
                self.is_open = False
                raise SessionLost
            if reply.status == 400 and found and was_read:
                return found
            if (
                reply.status == 400
                and message["method"].startswith("tools/")
                and _SESSION not in self._headers
            ):
                # Another server may have taken its place, and speak another version.
                self.is_open = False
            raise Fault(error, said)
        if "id" not in message:
            return {}
        if reply.body is None:
            raise messages.too_large(errand.max_bytes)
        if reply.headers.get("content-type", "").lower().startswith(_EVENTS):
            raise messages.ConnectionLost("its stream ended")
        if not found or not _answers(found, message):
            raise messages.bad_reply("is not an MCP message")
        return found

    def note_session(self, headers: Mapping[str, str]) -> None:
        if _SESSION in headers:
            self._headers = {**self._headers, _SESSION: headers[_SESSION]}

    async def send(
        self,
        method: str,
        message: Message | None,
        headers: Mapping[str, str],
        errand: Errand,
        reading: "_Reading | None" = None,
    ) -> WireReply:
        """One request, through redirects that say that it was not taken. Raises `WireError` or `Fault`."""
        content = None if message is None else jsontext.dumps(message).encode()
        sent_headers = {**errand.headers, **self._headers, **headers}
        for _ in range(_MAX_REDIRECTS + 1):
            draft = Draft(
                method, self._origin, self._path, self._query, sent_headers, None, content, errand.is_write
            )
            outgoing = draft.finish(errand.attempt)
            outgoing.watch = reading.take if reading else None
            # A 200 comes before the tool has run, so the wire must not call the write accepted.
            progress = replace(errand.attempt)
            try:
                reply = await self._wire.send(outgoing, errand.max_bytes, progress)
            finally:
                errand.attempt.sent |= progress.sent
            if reply.status not in (307, 308) or method != "POST":
                return reply
            errand.attempt.sent = False
            with contextlib.suppress(ValueError):
                target = urljoin(self._origin + self._path, reply.headers.get("location", ""))
                if origin_of(target) == self._origin:
                    self._aim_at(urlsplit(target)._replace(query="&".join(self._query)).geturl())
                    continue
            break
        raise Fault(CallError("redirect", "The server redirects to another origin, or in a circle."))

    async def aside(
        self, method: str, message: Message | None, headers: Mapping[str, str], errand: Errand
    ) -> None:
        """Tell the server something, if it can be told."""
        attempt = Attempt(grant=errand.attempt.grant, secrets=errand.attempt.secrets)
        with contextlib.suppress(WireError, Fault, TimeoutError):
            async with asyncio.timeout(_ASIDE_S):
                await self.send(method, message, headers, replace(errand, attempt=attempt, is_write=False))

    async def aclose(self) -> None:
        was_open, self.is_open = self.is_open, False
        if was_open and self._last and _SESSION in self._headers:
            await self.aside("DELETE", None, *self._last)

    def _aim_at(self, url: str) -> None:
        parts = urlsplit(url)
        self._path = quote(parts.path or "/", safe=URL_SAFE)
        self._query = [quote(pair, safe=URL_SAFE + "?[]") for pair in parts.query.split("&") if pair]


class _Reading:
    """Watches an event stream for one request's reply, and answers what the server asks meanwhile."""

    def __init__(
        self, channel: HttpChannel, message: Message, headers: Mapping[str, str], errand: Errand
    ) -> None:
        self._channel, self._message, self._headers, self._errand = channel, message, headers, errand
        self._loop, self._answered = asyncio.get_running_loop(), 0
        self._limit: asyncio.Timeout | None = None
        self.events = EventStream()
        self.reply: Message | None = None

    async def run(self, method: str, headers: Mapping[str, str], message: Message | None) -> WireReply | None:
        """None if the body did not end, but the reply is in or the rest can be asked for."""
        self.events.begin()
        seen, errand = self.events.last_id, self._errand
        try:
            async with asyncio.timeout(None) as self._limit:
                reply = await self._channel.send(method, message, headers, errand, self)
        except (TimeoutError, WireError) as error:
            if self.reply or (self.events.last_id != seen and self.can_resume(None)):
                return None
            if errand.attempt.sent:
                raise messages.ConnectionLost(str(error)) from None
            raise messages.unreachable(str(error), passing=getattr(error, "passing", True)) from None
        finally:
            self._limit = None
        self._note(reply.headers)
        if upstream := errand.attempt.upstream:
            upstream.status = reply.status
        return reply

    def can_resume(self, reply: WireReply | None) -> bool:
        return bool(self.events.last_id) and (
            reply is None or (reply.status == 200 and reply.body is not None)
        )

    def take(self, headers: dict[str, str], chunk: bytes) -> None:
        if self.reply or not headers.get("content-type", "").lower().startswith(_EVENTS):
            return
        self._note(headers)
        for message in filter(None, map(messages.parsed, self.events.feed(chunk))):
            if _answers(message, self._message):
                self.reply = message
                self._loop.call_soon_threadsafe(self._linger)
            elif (answer := messages.answer_to(message)) and self._answered < _MAX_ANSWERS:
                self._answered += 1
                bridge.start(self._channel.aside("POST", answer, self._headers, self._errand))

    def _note(self, headers: Mapping[str, str]) -> None:
        if self._message["method"] == "initialize":
            self._channel.note_session(headers)

    def _linger(self) -> None:
        if self._limit and self._limit.when() is None:
            self._limit.reschedule(self._loop.time() + _LINGER_S)


def _answers(reply: Message, request: Message) -> bool:
    """An error has no id if the server could not read the request's."""
    is_for_it = reply.get("id") == request.get("id") or (reply.get("id") is None and "error" in reply)
    return is_for_it and messages.is_reply(reply)
