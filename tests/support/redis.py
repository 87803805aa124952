"""A real, temporary Redis server on loopback, set up as the ledger needs."""

import contextlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid

import pytest

DURABLE = {"appendonly": "yes", "appendfsync": "always", "save": ""}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RedisServer:
    """Keyword arguments are Redis settings, with `_` for `-`. As a context manager it cleans up after itself."""

    def __init__(self, **settings):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.port, self._folder = free_port(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._settings = {"port": self.port, "bind": "127.0.0.1", "dir": self._folder.name, **DURABLE}
        self._settings.update({name.replace("_", "-"): value for name, value in settings.items()})
        password = f":{settings['requirepass']}@" if "requirepass" in settings else ""
        self.url = f"redis://{password}127.0.0.1:{self.port}/0"
        self.start()

    def fresh_url(self):
        """The URL of an empty store on this server."""
        return f"{self.url}?prefix=test-{uuid.uuid4().hex[:8]}"

    def start(self):
        """Start it, or start it again on the same port and data."""
        options = [word for name, value in self._settings.items() for word in (f"--{name}", str(value))]
        self.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 30
        while not self._answers():
            assert self.process.poll() is None and time.monotonic() < deadline, "Redis did not start"
            time.sleep(0.01)

    def _answers(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as link:
            link.sendall(b"PING\r\n")
            return link.recv(100).startswith((b"+PONG", b"-NOAUTH"))
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        """It keeps its connections, and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def client(self):
        import redis

        return redis.Redis.from_url(self.url, decode_responses=True)

    def stop(self):
        self.kill()
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
