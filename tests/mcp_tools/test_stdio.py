import asyncio
import gc
import json
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_reach_lc import Reach, RegistryError
from tests.support.mcp import PLAIN_SERVER, is_running, mcp_tool, plain

TOKEN = "tok-8f3a9c1d2e"


@pytest.fixture
def log(tmp_path):
    class Log:
        env = {"LOG": str(tmp_path / "log")}  # noqa: RUF012

        def of(self, method="tools/call"):
            lines = (tmp_path / "log").read_text().splitlines() if (tmp_path / "log").exists() else []
            return [found["params"] for found in map(json.loads, lines) if found["method"] == method]

    return Log()


@pytest.mark.parametrize("flags", [(), ("modern",)])
def test_tools_of_one_server_share_a_process_that_close_ends(make, flags):
    reach = make(mcp_tool("a", plain(*flags)), mcp_tool("b", plain(*flags)))
    first, second = reach.invoke("a", {"x": None, "y": "杭州"}), reach.invoke("b")
    assert first.data["arguments"] == {"x": None, "y": "杭州"}
    assert first.data["pid"] == second.data["pid"]
    reach.close()
    assert not is_running(first.data["pid"])
    assert reach.invoke("a").status == "success"


def test_the_child_inherits_what_a_program_needs_to_start_and_no_more(make, monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", "not yours")
    seen = make(mcp_tool("a", plain(env={"MODE": True, "SIZE": 3, "HOME": "/h"}))).invoke("a").data["env"]
    assert seen.keys() <= {"MODE", "SIZE", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    assert [seen[name] for name in ("MODE", "SIZE", "HOME", "PATH")] == [
        "true",
        "3",
        "/h",
        os.environ["PATH"],
    ]


def test_a_script_and_its_interpreter_are_found_on_the_childs_path(make, tmp_path):
    (tmp_path / "snake").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / "tool").write_text(f"#!/usr/bin/env snake\n{Path(PLAIN_SERVER).read_text()}")
    (tmp_path / "tool").chmod(0o755)
    assert make(mcp_tool("a", {"command": "tool", "env": {"PATH": str(tmp_path)}})).invoke("a").ok


async def test_a_changed_entry_ends_its_process_once_its_calls_have(make, log, eventually):
    slow = mcp_tool("slow", plain(env=log.env), name="ignore", read_only=True)
    reach = make(
        mcp_tool("same", plain()), mcp_tool("idle", plain("1")), mcp_tool("busy", plain(env=log.env)), slow
    )
    same, idle, busy = [(await reach.ainvoke(name)).data["pid"] for name in ("same", "idle", "busy")]
    call = asyncio.create_task(reach.ainvoke("slow"))
    await asyncio.to_thread(eventually, lambda: len(log.of()) == 2)
    reach.add({"tools": [mcp_tool(name, plain("2")) for name in ("idle", "busy", "slow")]})
    await asyncio.to_thread(eventually, lambda: not is_running(idle))
    assert is_running(busy) and (await reach.ainvoke("same")).data["pid"] == same
    call.cancel()
    await asyncio.to_thread(eventually, lambda: not is_running(busy))


def test_it_runs_in_the_folder_of_its_registry(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps({"tools": [mcp_tool("a", plain())]}))
    with Reach.from_registry(tmp_path / "r.json") as reach:
        assert reach.invoke("a").data["cwd"] == str(tmp_path)


def test_any_loop_on_any_thread_gets_its_own_reply_from_one_process(make):
    reach = make(mcp_tool("a", plain(), read_only=True))

    async def several(start):
        return await asyncio.gather(*(reach.ainvoke("a", {"n": n}) for n in range(start, start + 10)))

    with ThreadPoolExecutor(4) as pool:
        groups = list(pool.map(lambda start: asyncio.run(several(start)), range(0, 80, 10)))
    found = [response.data for group in groups for response in group]
    assert [data["arguments"]["n"] for data in found] == list(range(80))
    assert len({data["pid"] for data in found}) == 1


def test_a_server_that_died_while_idle_costs_no_write(make, log, eventually):
    reach = make(mcp_tool("a", plain(env=log.env), retry_policy={"max_retries": 0}))
    pid = reach.invoke("a", {"n": 1}).data["pid"]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not os.path.exists(f"/proc/{pid}"))
    assert reach.invoke("a", {"n": 2}).data["pid"] != pid
    assert len(log.of()) == 2


@pytest.mark.parametrize(
    ("server", "told"),
    [
        ({"command": "no-such-program"}, "no such program on PATH"),
        ({"command": "npx -y thing"}, "its arguments go in args"),
        (plain(cwd="/no/such/folder"), "in its cwd"),
        (
            {"command": "python", "args": ["-c", r"exit('No module\n' + '  at x\n' * 20 + 'v20')"]},
            "No module | v20",
        ),
        (plain("crash", env={"TOKEN": TOKEN}), "code 1: Cannot log in with [redacted]"),
    ],
)
def test_a_server_that_does_not_start_fails_with_the_reason(make, server, told):
    response = make(mcp_tool("a", server)).invoke("a")
    assert (response.status, response.error.code, response.error.no_effect) == ("failed", "unreachable", True)
    assert told in response.text


def test_a_timeout_during_the_handshake_sent_nothing(make):
    silent = {"command": "python", "args": ["-S", "-c", "import sys; sys.stdin.read()"]}
    response = make(mcp_tool("a", silent, timeout_ms=100)).invoke("a")
    assert (response.status, response.error.code) == ("failed", "timeout")


def test_a_timeout_cancels_a_read_and_leaves_a_write_unknown(make, log):
    once = {"timeout_ms": 300, "retry_policy": {"max_retries": 0}, "name": "ignore"}
    server = plain(env=log.env)
    reach = make(
        mcp_tool("up", server), mcp_tool("w", server, **once), mcp_tool("r", server, read_only=True, **once)
    )
    pid = reach.invoke("up").data["pid"]
    assert [reach.invoke(name).status for name in "wrrr"] == ["unknown", "failed", "failed", "failed"]
    assert reach.invoke("up").data["pid"] == pid
    assert len(log.of("notifications/cancelled")) == 3


def test_a_frozen_server_is_replaced(make, eventually):
    reach = make(mcp_tool("up", plain()), mcp_tool("freeze", plain(), read_only=True, timeout_ms=100))
    pid = reach.invoke("up").data["pid"]
    assert reach.invoke("freeze").retries == 2
    assert reach.invoke("up").data["pid"] != pid
    eventually(lambda: not is_running(pid))


@pytest.mark.parametrize("name", ["large", "large_id_last"])
def test_a_reply_over_the_cap_is_refused_and_the_session_goes_on(make, name):
    server = plain(max_response_bytes=100_000)
    reach = make(mcp_tool("r", server, name=name, read_only=True), mcp_tool("w", server, name=name))
    assert reach.invoke("r", {"size": 3_000_000}).error.code == "reply_too_large"
    assert reach.invoke("w", {"size": 3_000_000}).status == "partial"
    assert reach.invoke("r", {"size": 90_000}).data == "x" * 90_000


@pytest.mark.parametrize(
    ("message", "status"), [("Bad argument", "failed"), ("Invalid structured content for tool a", "unknown")]
)
def test_invalid_params_clears_a_write_only_if_it_is_about_the_arguments(make, message, status):
    arguments = {"code": -32602, "message": message}
    assert make(mcp_tool("error", plain())).invoke("error", arguments).status == status


def test_a_broken_reply_is_told_at_once(make):
    response = make(mcp_tool("broken", plain())).invoke("broken")
    assert (response.status, response.error.code) == ("unknown", "bad_reply")


@pytest.mark.parametrize(("method", "key"), [("ping", "result"), ("roots/list", "error")])
def test_a_servers_own_request_is_answered(make, method, key):
    assert key in make(mcp_tool("ask", plain())).invoke("ask", {"method": method}).data


@pytest.mark.parametrize("fail", [False, True])
def test_a_credential_goes_in_its_variable_and_is_hidden(make, caplog, eventually, fail):
    caplog.set_level(logging.DEBUG)
    tool = mcp_tool("leak", plain(credential_env="TOKEN"), auth_ref="secret:key")
    response = make(tool, secrets={"key": TOKEN}).invoke("leak", {"fail": fail})
    eventually(lambda: "token [redacted]" in caplog.text)
    assert "Bad token [redacted]" in response.text
    assert TOKEN not in f"{response!r} {response.data} {response.upstream} {caplog.text}"


def test_each_users_credential_has_a_process_of_its_own(make, monkeypatch, eventually):
    monkeypatch.setattr("agent_reach_lc.connectors.mcp.sessions.MAX_PROCESSES", 2)
    reach = make(
        mcp_tool("a", plain(credential_env="TOKEN"), auth_ref="own"),
        registry={"credentials": {"own": {"type": "bearer", "token": "secret:key", "per_principal": True}}},
        secrets={f"{user}/key": TOKEN + user for user in "abc"},
    )
    a, b, again, c = (reach.invoke("a", principal=user).data["pid"] for user in "abac")
    assert a == again and len({a, b, c}) == 3
    eventually(lambda: not is_running(b))
    assert is_running(a)
    assert reach.invoke("a", principal="d").error.code == "credential_error"


def test_per_principal_parts_users_without_a_credential(make):
    reach = make(mcp_tool("a", plain(per_principal=True)))
    assert len({reach.invoke("a", principal=user).data["pid"] for user in "aba"}) == 2


def test_a_reach_that_is_dropped_ends_its_server(eventually):
    pid = asyncio.run(Reach.from_registry({"tools": [mcp_tool("a", plain())]}).ainvoke("a")).data["pid"]
    eventually(lambda: gc.collect() < 0 or not is_running(pid))


def test_exit_ends_a_stubborn_server_and_its_children(eventually):
    program = (
        "from agent_reach_lc import Reach\n"
        f"reach = Reach.from_registry({ {'tools': [mcp_tool('spawn', plain('stubborn'))]}!r})\n"
        "print(*reach.invoke('spawn').data.values())"
    )
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    pids = list(map(int, done.stdout.split()))
    assert (len(pids), done.stderr) == (2, "")
    eventually(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("server", "told"),
    [
        ({}, "either command"),
        ({"command": "x", "url": "http://127.0.0.1/mcp"}, "either command"),
        ({"url": "http://127.0.0.1/mcp", "env": {"A": "b"}}, "env does not go with url"),
        ({"url": "http://127.0.0.1/mcp", "headers": {"A": "b\nc: d"}}, "not legal"),
        ({"command": "x", "env": {"KEY": "secret:key"}}, "credential_env: KEY"),
        ({"command": "x", "arg": []}, "Did you mean 'args'"),
    ],
)
def test_mistakes_in_the_endpoint_are_named(make, server, told):
    with pytest.raises(RegistryError, match=told):
        make(mcp_tool("a", server))
