"""Gateways on loopback: one on a thread, one as `reach serve`, and a relay that loses what it is told to."""

import contextlib
import os
import re
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time

import httpx

from agent_reach_lc import ReachClient
from agent_reach_lc.gateway.app import create_app
from agent_reach_lc.gateway.serving import Server
from agent_reach_lc.gateway.sockets import listen, url_of
from agent_reach_lc.gateway.tokens import Tokens

OWNER = "token-of-the-owner"


def record(url, **keys):
    """A provider's registration."""
    return {"agent_id": "report", "description": "Write a weekly report.", "endpoint": url, **keys}


class Reachable:
    def client(self, token=OWNER, **options):
        return ReachClient(self.url, token, **options)

    def request(self, method, path, body=None, token=OWNER, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers.update(options.pop("headers", {}))
        with httpx.Client(verify=False, trust_env=False, timeout=60) as http:
            return http.request(method, self.url + path, json=body, headers=headers, **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


class Gateway(Reachable):
    """`tokens` are entries by name. Each one's token is its name."""

    def __init__(self, reach, tokens=None, port=0, **settings):
        entries = {name: {"token": name, **entry} for name, entry in (tokens or {}).items()}
        known = Tokens({"tokens": {"owner": {"token": OWNER, "owner": True}, **entries}})
        listener, ready = listen("127.0.0.1", port), threading.Event()
        self.reach, self.url, self.port = reach, url_of(listener), listener.getsockname()[1]
        self.server = Server(create_app(reach, known, public_url=self.url, **settings), on_ready=ready.set)
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()
        assert ready.wait(60), "the gateway did not start"

    def stop(self):
        self.server.should_exit = True
        self.thread.join(60)


class GatewayProcess(Reachable):
    """`reach serve` with these arguments, on a free port unless they name one."""

    def __init__(self, *arguments, token=OWNER, env=None, cwd=None):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", "agent_reach_lc", "serve", "--port", "0", *map(str, arguments)],
            env={**os.environ, "REACH_TOKEN": token, **(env or {})},
            stdout=self._log,
            stderr=self._log,
            cwd=cwd,
        )
        deadline = time.monotonic() + 90
        while not (found := re.search(r" at (https?://\S+)\n.*MCP", self.output)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(self.output)
            time.sleep(0.05)
        self.url = found[1]

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()


class Relay(Reachable, socketserver.ThreadingTCPServer):
    """Passes bytes to `port`. Each call takes the next of `fates`: "reply" or "request" is lost, or "502"."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.port, self.fates, self.calls = port, [], 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.before_losing = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Relaying(socketserver.BaseRequestHandler):
    fate = None

    def handle(self):
        relay = self.server
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", relay.port)) as gateway:
            threading.Thread(target=self.pass_replies, args=(gateway,), daemon=True).start()
            while data := self.request.recv(65536):
                if data.startswith((b"POST /invoke", b"POST /reach")):
                    relay.calls += 1
                    self.fate = relay.fates.pop(0) if relay.fates else None
                if self.fate == "request":
                    break
                gateway.sendall(data)
            gateway.shutdown(socket.SHUT_RDWR)

    def pass_replies(self, gateway):
        with contextlib.suppress(OSError):
            while (data := gateway.recv(65536)) and self.fate is None:
                self.request.sendall(data)
            if data:
                self.server.before_losing()
            if self.fate == "502":
                self.request.sendall(
                    b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                )
            self.request.shutdown(socket.SHUT_RDWR)
