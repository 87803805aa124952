"""A real HTTP server on loopback whose replies each test scripts."""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes
    port: int
    at: float = field(default_factory=time.monotonic)

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    type: str = "application/json"
    drip: bool = False
    then_close: bool = False


DROP = object()
HANG = object()


def status(code, body=None, **headers):
    return Reply(body, code, {name.replace("_", "-"): str(value) for name, value in headers.items()})


def closed_port_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, tls=None, keep_alive=True):
        super().__init__(("127.0.0.1", 0), Handler)
        self.keep_alive = keep_alive
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.seen, self.routes = [], {}
        self.stopping, self.lock = threading.Event(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def on(self, path, *replies):
        """Answer with each reply in turn, and then the last. A function is given the request."""
        self.routes[path] = list(replies)
        return self.url + path

    def to(self, path):
        return [seen for seen in self.seen if seen.path == path]

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        with contextlib.suppress(ConnectionError):
            raise


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, body, self.client_address[1])
        with self.server.lock:
            self.server.seen.append(seen)
            script = self.server.routes.get(seen.path, [{"ok": True}])
            reply = script.pop(0) if len(script) > 1 else script[0]
        reply = reply(seen) if callable(reply) else reply
        if reply is HANG:
            self.server.stopping.wait(20)
        if reply is HANG or reply is DROP:
            self.close_connection = True
        else:
            self.answer(reply if isinstance(reply, Reply) else Reply(reply))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET

    def answer(self, reply):
        body = reply.body
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": reply.type,
            "Content-Length": len(content),
            **({} if self.server.keep_alive else {"Connection": "close"}),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in (content[n : n + 1] for n in range(len(content))) if reply.drip else [content]:
            self.wfile.write(b"" if self.command == "HEAD" else piece)
            if reply.drip and self.server.stopping.wait(0.05):
                break
        self.close_connection = reply.then_close

    def log_message(self, *args):
        pass
