"""Takes stdin and stdout for the protocol alone."""

import asyncio
import contextlib
import functools
import os
import re
import sys
import threading
from collections.abc import AsyncIterator

from mcp.types import INVALID_REQUEST

from agent_reach_lc import jsontext

MAX_LINE_BYTES = 4 * 1024 * 1024
_EDGE = 200
_ID = rb'"id"\s*:\s*(0|[1-9]\d*|"[\w.:-]*")'


class Pipes:
    """What the SDK needs of two files. Its own would hold up exit with a thread that waits for input."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    async def __aiter__(self) -> AsyncIterator[str]:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[tuple[bytes, bytes]]()

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                while True:
                    loop.call_soon_threadsafe(lines.put_nowait, item := self._next_line())
                    if not item[0]:
                        return

        threading.Thread(target=read, name="reach-mcp-stdin", daemon=True).start()
        while (item := await lines.get())[0]:
            line, end = item
            if end:
                await self.write(_too_large(line, end))
            elif not line.isspace():
                yield line.decode("utf-8-sig", "replace")

    def _next_line(self) -> tuple[bytes, bytes]:
        """A line or, of one that is too long, its two ends."""
        line = piece = self._input.readline(MAX_LINE_BYTES)
        end = b""
        while len(piece) == MAX_LINE_BYTES and not piece.endswith(b"\n"):
            before, piece = piece, self._input.readline(MAX_LINE_BYTES)
            end = (before[-_EDGE:] + piece)[-_EDGE:]
        return (line[:_EDGE], end) if end else (line, b"")

    async def write(self, text: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # The client has gone, and the input ends next.
            self._output.write(text.encode())
            self._output.flush()

    async def flush(self) -> None:
        """Each write is flushed."""


def _too_large(start: bytes, end: bytes) -> str:
    """The error for a request that was not read. Clients put its id before its params or after them."""
    found = re.search(_ID, start.partition(b'"params"')[0]) or re.search(_ID + rb"[^{}]*\}\s*$", end)
    error = {"code": INVALID_REQUEST, "message": f"The request is larger than {MAX_LINE_BYTES:,} bytes."}
    identity = jsontext.loads(found[1].decode()) if found else None
    return jsontext.dumps({"jsonrpc": "2.0", "id": identity, "error": error}) + "\n"


@functools.cache
def take_stdio() -> Pipes:
    """From now on, whatever this process or its children print goes to stderr, and their stdin is empty."""
    return Pipes()
