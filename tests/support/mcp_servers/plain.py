"""A stdio server with no SDK, which starts at once and misbehaves as it is told.

Each call is added to the file $LOG. $PAGES names a JSON file with the pages of its list.
"""

import json
import os
import signal
import subprocess
import sys
import time


def say(identity, **body):
    print(json.dumps({"jsonrpc": "2.0", "id": identity, **body}), flush=True)


def text(value, **more):
    return {
        "content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}],
        **more,
    }


def call(identity, params):
    arguments = params["arguments"]
    match arguments.get("do", params["name"]):
        case "return":
            say(identity, result=arguments["result"])
        case "error":
            say(
                identity,
                error={"code": arguments["code"], "message": arguments.get("message", "No such thing.")},
            )
        case "large":
            say(identity, result=text("x" * arguments["size"]))
        case "large_id_last":
            print(
                json.dumps({"result": text("x" * arguments["size"]), "jsonrpc": "2.0", "id": identity}),
                flush=True,
            )
        case "broken":
            print(f'{{"jsonrpc":"2.0","id":{identity},"result":{{"content":', flush=True)
        case "ask":
            say("q", method=arguments["method"])
            say(identity, result=text(json.loads(sys.stdin.readline())))
        case "leak":
            print("token", os.environ["TOKEN"], file=sys.stderr, flush=True)
            say(
                identity,
                result=text(f"Bad token {os.environ['TOKEN']}", isError=arguments.get("fail", False)),
            )
        case "die":
            os._exit(3)
        case "ignore":
            pass
        case "freeze":
            time.sleep(60)
        case "spawn":
            helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            say(identity, result=text({"pid": os.getpid(), "helper": helper.pid}))
        case _:
            say(
                identity,
                result=text({"pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd(), **params}),
            )


def answer(identity, method, params):
    if method == "initialize" and "modern" in sys.argv:
        say(
            identity,
            error={"code": -32022, "message": "No handshake.", "data": {"supported": ["2026-07-28"]}},
        )
    elif method == "initialize":
        info = {"name": "plain", "version": "1"}
        say(
            identity,
            result={"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": info},
        )
    elif method == "server/discover":
        hints = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        say(identity, result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **hints})
    elif method == "tools/list":
        with open(os.environ["PAGES"]) as file:
            say(identity, result=json.load(file)[params.get("cursor", "")])
    elif method == "tools/call":
        call(identity, params)
    else:
        say(identity, result={})


def main():
    if "crash" in sys.argv:
        sys.exit(f"Cannot log in with {os.environ.get('TOKEN')}")
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("A banner, which is not JSON.", flush=True)
    while line := sys.stdin.readline():
        message = json.loads(line)
        if "LOG" in os.environ and message["method"] in ("tools/call", "notifications/cancelled"):
            with open(os.environ["LOG"], "a") as log:
                log.write(line)
        if "id" in message:
            answer(message["id"], message["method"], message.get("params", {}))
    if "stubborn" in sys.argv:
        time.sleep(60)


if __name__ == "__main__":
    main()
