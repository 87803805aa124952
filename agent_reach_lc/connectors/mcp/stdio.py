"""Messages to and from a child process. Daemon threads move them, so that any loop can wait for one.

The SDK's own transport reads lines of any length, and belongs to one loop.
"""

import asyncio
import contextlib
import logging
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.connectors.mcp import messages
from agent_reach_lc.connectors.mcp.messages import Errand, Fault, Message
from agent_reach_lc.connectors.mcp.process import Process, stop
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.endpoints.mcp import McpServer

logger = logging.getLogger("agent_reach_lc.mcp")

_GRACE_S = 2
_CHUNK = 65_536
_EDGE = 100
_LAST_LINES = 8
_SILENT_TIMEOUTS = 3
_LONGEST_WRITE_S = 600
# Of a line that cannot be parsed, only an id that opens or closes it is known to be its own.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_OPENING_ID = re.compile(rb'\s*\{\s*(?:%s\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*"(?!method|params)' % _VERSION)
_CLOSING_ID = re.compile(rb'\{\s*"result".*"id"\s*:\s*(\d+)\s*(?:,\s*%s\s*)?\}\s*' % _VERSION, re.DOTALL)


@dataclass(frozen=True, slots=True)
class _Waiter:
    future: asyncio.Future[Message | Fault]
    errand: Errand

    def settle(self, outcome: Message | Fault) -> None:
        def deliver() -> None:
            if not self.future.done():
                self.future.set_result(outcome)

        with contextlib.suppress(RuntimeError):  # Its loop has ended.
            self.future.get_loop().call_soon_threadsafe(deliver)


class StdioChannel:
    """Starts the server. Raises `Fault`."""

    def __init__(self, server: McpServer, env: Mapping[str, str], secrets: tuple[str, ...]) -> None:
        self._label, self._max_bytes = server.label, server.max_response_bytes
        self._redact = redactor_for(tuple(line for secret in secrets for line in secret.splitlines())).text
        self._outbox = outbox = queue.SimpleQueue[tuple[bytes, Any] | None]()
        self._waiting: dict[int, _Waiter] = {}
        self._has_replied, self._silent_timeouts = False, 0
        self._last_words = deque[str](maxlen=_LAST_LINES)
        self._ended: str | None = None
        self._may_write_until = 0.0
        try:
            self.process = Process(server, env, lambda: outbox.put(None))
        except (OSError, ValueError) as error:
            place = " in its cwd" if getattr(error, "filename", None) == server.cwd else ""
            reason = self._redact(
                f"{server.command} did not start{place}: {getattr(error, 'strerror', error)}"
            )
            raise messages.unreachable(reason, passing=False) from None
        popen = self.process.popen
        self._logging = _start(self._log, popen.stderr)
        _start(self._write, popen.stdin)
        _start(self._read, popen.stdout)

    @property
    def is_open(self) -> bool:
        """A server that has been silent through several timeouts, and has nothing else to do, counts as gone."""
        is_stuck = self._silent_timeouts >= _SILENT_TIMEOUTS and not self._waiting
        is_stuck = is_stuck and not self.may_be_writing
        return self._ended is None and not is_stuck and self.process.popen.poll() is None

    @property
    def may_be_writing(self) -> bool:
        """Whether a write that its caller gave up may still be running."""
        return time.monotonic() < self._may_write_until

    async def exchange(self, message: Message, headers: Mapping[str, str], errand: Errand) -> Message:
        if (identity := message.get("id")) is None:
            self._send(message)
            return {}
        waiter = self._waiting[identity] = _Waiter(asyncio.get_running_loop().create_future(), errand)
        try:
            if self._ended:
                raise messages.unreachable(self._ended)
            self._max_bytes = max(self._max_bytes, errand.max_bytes)
            errand.attempt.sent = True
            self._send(message, identity)
            outcome = await waiter.future
        except asyncio.CancelledError:
            if errand.is_write:  # It is left to finish: half of a write is worse.
                self._may_write_until = time.monotonic() + _LONGEST_WRITE_S
            else:
                self._send(messages.cancellation_of(message))
            if asyncio.get_running_loop().time() >= errand.attempt.deadline - 0.01:
                self._silent_timeouts += 1
                self._send({"jsonrpc": "2.0", "id": f"alive-{identity}", "method": "ping"})
            raise
        finally:
            self._waiting.pop(identity, None)
        if isinstance(outcome, Fault):
            errand.attempt.sent = not outcome.error.no_effect
            raise outcome
        return outcome

    async def aclose(self) -> None:
        await in_thread(stop, [self.process], _GRACE_S)

    def _send(self, message: Message, identity: int | None = None) -> None:
        self._outbox.put((jsontext.dumps(message).encode() + b"\n", identity))

    def _settle(self, identity: Any, outcome: Message | Fault) -> None:
        if type(identity) is int and (waiter := self._waiting.pop(identity, None)):
            waiter.settle(outcome)

    def _write(self, pipe: IO[bytes]) -> None:
        while item := self._outbox.get():
            rest = memoryview(item[0])
            try:
                while rest:
                    rest = rest[pipe.write(rest) :]
            except OSError:
                if self._has_replied:  # Otherwise the reader has the better reason.
                    self._ended = "it has closed its input"
                    self._settle(item[1], messages.unreachable(self._ended))

    def _read(self, pipe: IO[bytes]) -> None:
        try:
            for line, size in _lines(pipe, lambda: self._max_bytes):
                self._take(line, size)
        finally:
            self._ended = "it has ended"
            stop([self.process], _GRACE_S)
            self._logging.join(0.5)
            reason = f"it ended with code {self.process.popen.returncode}"
            # Once it has served someone, what it logs may be theirs.
            if self._last_words and not self._has_replied:
                reason += f": {' | '.join(self._last_words.copy())}"
            self._ended = reason
            for identity in list(self._waiting):
                self._settle(identity, messages.ConnectionLost(reason))

    def _take(self, line: bytes, size: int) -> None:
        self._silent_timeouts = 0
        message = messages.parsed(line) if size == len(line) else None
        if message is None:
            found = _OPENING_ID.match(line[:_EDGE]) or _CLOSING_ID.fullmatch(line[:_EDGE] + line[-_EDGE:])
            identity = int(found[1]) if found else None
        elif messages.is_reply(message):
            identity, self._has_replied = message.get("id"), True
        else:
            if answer := messages.answer_to(message):
                self._send(answer)
            return
        if type(identity) is int and (waiter := self._waiting.get(identity)):
            limit = waiter.errand.max_bytes
            outcome = messages.too_large(limit) if size > limit else message
            self._settle(identity, outcome or messages.bad_reply("is broken JSON"))

    def _log(self, pipe: IO[bytes]) -> None:
        for line, size in _lines(pipe, lambda: _CHUNK):
            if size == len(line) and (text := line.decode(errors="replace").rstrip()):
                logger.debug("%s: %s", self._label, text := self._redact(text))
                if not text[0].isspace():  # The frames of a stack trace would crowd out its cause.
                    self._last_words.append(jsontext.shorten(text, 160))


def _start(work: Callable[[IO[bytes]], None], pipe: Any) -> threading.Thread:
    def run() -> None:
        with pipe:
            work(pipe)

    thread = threading.Thread(target=run, name="reach-mcp", daemon=True)
    thread.start()
    return thread


def _lines(pipe: IO[bytes], limit: Callable[[], int]) -> Iterator[tuple[bytes, int]]:
    """Each line, and its size. Of one that is over `limit()`, only the two ends are kept."""
    line, size = bytearray(), 0
    while chunk := pipe.read(_CHUNK):
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                yield bytes(line), size
                line, size = bytearray(), 0
            line += piece
            size += len(piece)
            if size > limit():
                del line[_EDGE:-_EDGE]
    if line:
        yield bytes(line), size
