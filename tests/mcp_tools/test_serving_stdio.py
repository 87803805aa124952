"""`reach mcp` as a child process, with the official client."""

import asyncio
import json
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters, types

from tests.support.entries import entry, post
from tests.support.gateway import Gateway

OUTCOME = "agent-reach/outcome"
NOISY = '''
import os, sys
print("Loading.")

def noisy() -> str:
    """Print, and read."""
    print("Working.")
    os.write(1, b"Below Python.")
    return f"stdin held {sys.stdin.read()!r}"
'''


@pytest.fixture
def command(tmp_path, server):
    (tmp_path / "noisy_tools.py").write_text(NOISY)
    tools = [
        entry({"target": "noisy_tools:noisy"}, "noisy", parameters={}),
        post(server.url, "pay", requires_approval=True),
    ]
    (tmp_path / "r.json").write_text(json.dumps({"tools": tools}))
    return [sys.executable, "-m", "agent_reach_lc", "mcp", "-r", str(tmp_path / "r.json")]


def client_of(command, *flags, **options):
    return Client(StdioServerParameters(command=command[0], args=[*command[1:], *flags]), **options)


def test_nothing_but_the_protocol_reaches_stdout_and_the_end_of_input_ends_it(command):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as child:

        def ask(method, params):
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            print(line, end="\r\n\n", file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        assert ask("initialize", hello)["result"]["capabilities"]["tools"] == {"listChanged": True}
        refused = ask("tools/call", {"name": "noisy", "arguments": {"id": 9, "a": "x" * 5_000_000}})
        assert refused["id"] == 1 and "larger than" in refused["error"]["message"]
        assert ask("tools/call", {"name": "noisy"})["result"]["content"][0]["text"] == "stdin held ''"
        rest, errors = child.communicate(timeout=30)
    assert (rest, child.returncode) == ("", 0)
    assert all(words in errors for words in ("Loading.", "Working.", "Below Python."))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_only_a_clear_yes_approves(command, server, mode):
    answers = [
        types.ElicitResult(action="decline"),
        types.ElicitResult(action="accept", content={}),
        types.ElicitResult(action="accept", content={"approve": False}),
        types.ElicitResult(action="accept", content={"approve": True}),
    ]
    questions = []

    async def person(context, params):
        questions.append(params.message)
        return answers[len(questions) - 1]

    async with client_of(command, "--ask", mode=mode, elicitation_callback=person) as client:
        outcomes = [(await client.call_tool("pay", {"sum": 5})).meta[OUTCOME] for _ in answers]
    assert [outcome.get("code") for outcome in outcomes] == ["approval_denied"] * 3 + [None]
    assert questions == ['Run pay with {"sum":5}?'] * 4
    assert len(server.seen) == 1


@pytest.mark.parametrize("flags", [(), ("--ask",)])
async def test_with_nobody_to_ask_a_call_stays_pending(command, server, flags):
    async def eager(context, params):
        return types.ElicitResult(action="accept", content={"approve": True})

    async with client_of(command, *flags, elicitation_callback=None if flags else eager) as client:
        result = await client.call_tool("pay", {"sum": 5})
    assert (result.is_error, result.meta[OUTCOME]["status"], server.seen) == (True, "pending", [])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_client_is_told_of_a_changed_registry(command, server, tmp_path, mode):
    changed = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def change():
        (tmp_path / "r.json").write_text(json.dumps({"tools": [entry(server.url, "fresh")]}))
        await asyncio.wait_for(changed.wait(), 30)

    async with client_of(command, "--watch", mode=mode, message_handler=on_message) as client:
        if mode == "legacy":
            await change()
        else:
            async with client.listen(tools_list_changed=True):
                await change()
        assert [tool.name for tool in (await client.list_tools()).tools] == ["fresh", "read_result"]


def test_a_slip_in_the_selection_is_told_on_stderr(command):
    done = subprocess.run(
        [*command, "--tool", "noisey"], capture_output=True, text=True, input="", timeout=50
    )
    assert (done.returncode, done.stdout) == (2, "") and "Did you mean 'noisy'" in done.stderr


async def test_a_gateways_tools_are_served_through_its_client(make, server):
    with Gateway(make(post(server.url, "order")), {"ann": {"rights": ["call"]}}) as gateway:
        arguments = ["-m", "agent_reach_lc", "mcp", "--gateway", gateway.url]
        child = StdioServerParameters(command=sys.executable, args=arguments, env={"REACH_TOKEN": "ann"})
        async with Client(child) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["order", "read_result"]
            key = {"agent-reach/idempotency-key": "k"}
            results = [await client.call_tool("order", {"n": 1}, meta=key) for _ in range(2)]
    assert [result.meta[OUTCOME]["source"] for result in results] == ["live", "duplicate"]
    assert len(server.seen) == 1
