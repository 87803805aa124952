"""A fast local service for the benchmarks, in a process of its own."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web


def rows(size: int) -> bytes:
    """A JSON reply of about `size` bytes."""
    row = {
        "id": 0,
        "name": "",
        "state": "open",
        "owner": {"id": 7, "login": "user7"},
        "note": "lorem ipsum " * 8,
    }
    items = [{**row, "id": n, "name": f"item {n * 7919 % 10007}"} for n in range(max(size // 200, 1))]
    return json.dumps(items[0] if size <= 200 else {"items": items}).encode()


def serve(listener: socket.socket) -> None:
    replies: dict[str, bytes] = {}

    async def handle(request: web.Request) -> web.Response:
        await request.read()
        size = request.match_info["size"]
        if size not in replies:
            replies[size] = rows(int(size))
        return web.Response(body=replies[size], content_type="application/json")

    app = web.Application()
    app.router.add_route("*", "/rows/{size}", handle)
    web.run_app(app, sock=listener, access_log=None, print=None)


@contextmanager
def running() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        server = subprocess.Popen(
            [sys.executable, __file__, str(listener.fileno())], pass_fds=[listener.fileno()]
        )
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
