"""MCP servers for tests, and entries that call them."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.entries import OPEN
from tests.support.server import Reply

SDK_SERVER = str(Path(__file__).parent / "mcp_servers/sdk.py")
PLAIN_SERVER = str(Path(__file__).parent / "mcp_servers/plain.py")
AGREED = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}


def plain(*flags, **keys):
    return {"command": "python", "args": ["-S", PLAIN_SERVER, *flags], **keys}


def mcp_tool(tool_id, server, *, name=None, **keys):
    endpoint = {"type": "mcp", "tool": name or tool_id, **server}
    return {
        "tool_id": tool_id,
        "description": "A tool.",
        "parameters": OPEN,
        "endpoint": endpoint,
        **keys,
    }


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class SdkHttpServer:
    """The port stays bound across a restart."""

    def __init__(self, *flags):
        self.flags, self.listener = flags, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/mcp"
        self.start()

    def start(self):
        number = self.listener.fileno()
        self.process = subprocess.Popen(
            [sys.executable, SDK_SERVER, str(number), *self.flags], pass_fds=[number]
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self.listener.close()


def result(seen, value=None):
    content = [{"type": "text", "text": json.dumps(value or {"ok": True})}]
    return {"jsonrpc": "2.0", "id": seen.json["id"], "result": {"content": content}}


def over_http(server, *replies, session=None, path="/mcp"):
    """Make a scripted `Server` shake hands as an MCP server, and give each call the next reply, then the last."""
    script = list(replies or [result])

    def answer(seen):
        message = seen.json if seen.body else {"method": "resume"}
        if message.get("method") == "server/discover":
            return Reply(b"Unknown", 400, type="text/plain")
        if message.get("method") == "initialize":
            headers = {"Mcp-Session-Id": session()} if session else {}
            return Reply({"jsonrpc": "2.0", "id": message["id"], "result": AGREED}, headers=headers)
        if seen.method == "DELETE" or message.get("method") not in ("tools/call", "tools/list", "resume"):
            return Reply(None, 202)
        reply = script.pop(0) if len(script) > 1 else script[0]
        return reply(seen) if callable(reply) else reply

    return {"url": server.on(path, answer)}


def calls_to(server, method="tools/call"):
    return [seen for seen in server.seen if seen.body and seen.json.get("method") == method]
