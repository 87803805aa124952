"""Takes stdin and stdout for the protocol alone."""

import asyncio
import contextlib
import functools
import os
import sys
import threading
from collections.abc import AsyncIterator

MAX_LINE_BYTES = 4 * 1024 * 1024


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
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                while line := self._next_line():
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, b"")

        threading.Thread(target=read, name="reach-mcp-stdin", daemon=True).start()
        while line := await lines.get():
            if not line.isspace():
                yield line.decode("utf-8-sig", "replace")

    def _next_line(self) -> bytes:
        """A line that is too long is cut, and so is answered as broken JSON."""
        line = rest = self._input.readline(MAX_LINE_BYTES)
        while rest and not rest.endswith(b"\n"):
            rest = self._input.readline(MAX_LINE_BYTES)
        return line

    async def write(self, text: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # The client has gone, and the input ends next.
            self._output.write(text.encode())
            self._output.flush()

    async def flush(self) -> None:
        """Each write is flushed."""


@functools.cache
def take_stdio() -> Pipes:
    """From now on, whatever this process or its children print goes to stderr, and their stdin is empty."""
    return Pipes()
