"""Reads server-sent events from a body that comes in pieces."""


class EventStream:
    def __init__(self) -> None:
        self.last_id: str | None = None
        self.retry_s = 1.0
        self.begin()

    def begin(self) -> None:
        """Start on a new body. An event that the last one left unfinished is dropped."""
        self._line, self._after_return = bytearray(), False
        self._data: list[bytes] = []
        self._id = self.last_id

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this piece completes."""
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        endings = chunk.splitlines()
        rest = endings.pop() if endings and not chunk.endswith((b"\r", b"\n")) else b""
        events = []
        for ending in endings:
            line, self._line = bytes(self._line + ending).removeprefix(b"\xef\xbb\xbf"), bytearray()
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                events.append(b"\n".join(self._data))
                self._data, self.last_id = [], self._id
            elif name == b"data":
                self._data.append(value)
            elif name == b"id":
                self._id = value.decode(errors="replace")
            elif name == b"retry" and value.isdigit():
                self.retry_s = int(value[:9]) / 1000
        self._line += rest
        return [event for event in events if event]
