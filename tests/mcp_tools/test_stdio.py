import asyncio
import gc
import json
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_reach_lc import Reach, RegistryError
from tests.support.mcp import is_running, mcp_tool, plain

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


def test_the_child_gets_only_the_environment_of_its_entry(make, monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", "not yours")
    seen = make(mcp_tool("a", plain(env={"MODE": True, "SIZE": 3}))).invoke("a").data["env"]
    seen.pop("LC_CTYPE", None)  # Python sets this for itself.
    assert seen == {"MODE": "true", "SIZE": "3"}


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


def test_a_write_that_kills_the_server_is_unknown_and_sent_once(make, log):
    reach = make(mcp_tool("a", plain(env=log.env)))
    response = reach.invoke("a", {"do": "die"})
    assert (response.status, response.error.code) == ("unknown", "connection_lost")
    assert len(log.of()) == 1
    assert reach.invoke("a", {"n": 1}).status == "success"


def test_an_idempotent_write_is_retried_with_one_key(make, log):
    assert make(mcp_tool("die", plain(env=log.env), idempotent=True)).invoke("die").status == "unknown"
    keys = [params["_meta"]["agent-reach/idempotency-key"] for params in log.of()]
    assert len(keys) == 3 and len(set(keys)) == 1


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


def test_a_dry_run_starts_nothing(make):
    response = make(mcp_tool("a", {"command": "no-such-program"}), writes="dry_run").invoke("a", {"n": 1})
    assert (response.status, response.data["body"]) == ("pending", {"name": "a", "arguments": {"n": 1}})


def test_a_reach_that_is_dropped_ends_its_server(eventually):
    pid = asyncio.run(Reach.from_registry({"tools": [mcp_tool("a", plain())]}).ainvoke("a")).data["pid"]
    eventually(lambda: gc.collect() < 0 or not is_running(pid))


def run_program(server, body):
    program = (
        "import os, sys; from agent_reach_lc import Reach\n"
        f"reach = Reach.from_registry({ {'tools': [mcp_tool('a', server)]}!r})\n{body}"
    )
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    assert done.stderr == ""
    return list(map(int, done.stdout.split()))


def test_exit_ends_a_stubborn_server_and_its_children(eventually):
    pids = run_program(plain("stubborn"), "print(*reach.invoke('a', {'do': 'spawn'}).data.values())")
    assert len(pids) == 2
    eventually(lambda: not any(map(is_running, pids)))


def test_a_fork_gets_its_own_server_and_leaves_the_parents_alone(eventually):
    body = """
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
show = lambda: print(reach.invoke('a').data['pid'], flush=True)
show()
if os.fork() == 0:
    show(); sys.exit()
os.wait(); show()
"""
    before, forked, after = run_program(plain(), body)
    assert before == after != forked
    eventually(lambda: not is_running(before) and not is_running(forked))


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
