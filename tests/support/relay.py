"""A TCP relay on loopback that stands between a client and a test's own server, and breaks on cue."""

import contextlib
import re
import socket
import threading


class Relay:
    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.connections, self._open, self._cue = 0, set(), None
        self._muted = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply_to(self, pattern, *, then_close=None):
        """Once what the client sends matches, pass no reply on. Close when `then_close` returns."""
        said = bytearray()
        self._cue = (
            lambda chunk: said.extend(chunk) or re.search(pattern, said, re.DOTALL),
            True,
            then_close,
        )

    def cut_before(self, chunks):
        """Pass on so many of the client's writes, and close in place of the next."""
        left = iter(range(chunks, -1, -1))
        self._cue = (lambda chunk: next(left, 0) == 0, False, lambda: None)

    def mend(self):
        """Pass replies on again. Returns whether a cue was still waiting."""
        self._muted.clear()
        cue, self._cue = self._cue, None
        return cue is not None

    @property
    def open_connections(self):
        return len(self._open)

    def hang_up(self):
        for pair in list(self._open):
            self._close(pair)

    def stop(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.hang_up()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                pair, muted = (
                    (client, socket.create_connection(("127.0.0.1", self._target))),
                    threading.Event(),
                )
                self.connections += 1
                self._open.add(pair)
                for end in pair:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pump in (self._upward, self._downward):
                    threading.Thread(target=pump, args=(pair, muted), daemon=True).start()

    def _upward(self, pair, muted):
        with contextlib.suppress(OSError):
            while chunk := pair[0].recv(1 << 16):
                cue, passes, then_close = self._cue, True, None
                if cue and cue[0](chunk):
                    self._cue, self._muted, (_, passes, then_close) = None, muted, cue
                    muted.set()
                if passes:
                    pair[1].sendall(chunk)
                if then_close:
                    then_close()
                    break
        self._close(pair)

    def _downward(self, pair, muted):
        with contextlib.suppress(OSError):
            while chunk := pair[1].recv(1 << 16):
                if not muted.is_set():
                    pair[0].sendall(chunk)
        if not muted.is_set():
            self._close(pair)

    def _close(self, pair):
        self._open.discard(pair)
        for end in pair:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
