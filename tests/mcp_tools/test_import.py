import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from agent_reach_lc import Reach, RegistryError
from agent_reach_lc.cli import app
from tests.support.mcp import PLAIN_SERVER, mcp_tool, over_http, plain
from tests.support.server import closed_port_url, status

TOKEN = "tok-8f3a9c1d2e"


def listed(name, **keys):
    return {"name": name, "description": "Does it.", "inputSchema": {"type": "object"}, **keys}


@pytest.fixture
def serving(tmp_path):
    def serve(*tools, pages=None, **env):
        (tmp_path / "pages").write_text(json.dumps(pages or {"": {"tools": tools}}))
        return plain(env={"PAGES": str(tmp_path / "pages"), **env})

    return serve


@pytest.fixture
def load(make):
    return lambda server, **keys: make(registry={"imports": [{"mcp": server, **keys}]})


def test_pages_are_followed_filtered_and_overridden(load, serving):
    pages = {
        "": {"tools": [listed("a")], "nextCursor": "2"},
        "2": {"tools": [], "nextCursor": "3"},
        "3": {"tools": [listed("b"), listed("admin_c")]},
    }
    reach = load(serving(pages=pages), prefix="s.", exclude="admin_*", overrides={"b": {"read_only": True}})
    assert {name: tool.is_read for name, tool in reach.tools.items()} == {"s.a": False, "s.b": True}
    assert reach.invoke("s.b").data["name"] == "b"


@pytest.mark.parametrize(
    ("pages", "told"),
    [
        ({"": {"tools": [], "nextCursor": "2"}, "2": {"tools": [], "nextCursor": "2"}}, "circle"),
        ({"": {}}, "no list"),
    ],
)
def test_a_broken_list_is_a_load_error(load, serving, pages, told):
    with pytest.raises(RegistryError, match=told):
        load(serving(pages=pages))


HINTS = {
    "bare": {},
    "read": {"readOnlyHint": True},
    "said_loosely": {"readOnlyHint": "false", "idempotentHint": 1},
    "put": {"idempotentHint": True, "destructiveHint": False},
    "wipe": {"destructiveHint": True},
}


@pytest.mark.parametrize(
    ("keys", "reads", "repeatable", "approved"),
    [
        ({}, "read", "read put", "wipe"),
        ({"approve": "unless_harmless"}, "read", "read put", "bare said_loosely wipe"),
        ({"approve": "none"}, "read", "read put", ""),
        ({"trust_hints": False}, "", "", "wipe"),
    ],
)
def test_hints_are_mapped_and_safe_where_absent(load, serving, keys, reads, repeatable, approved):
    tools = load(serving(*(listed(name, annotations=hints) for name, hints in HINTS.items())), **keys).tools
    for key, expected in (("is_read", reads), ("is_repeatable", repeatable), ("requires_approval", approved)):
        assert [name for name, tool in tools.items() if getattr(tool, key)] == expected.split()


def test_a_bad_tool_is_named_and_does_not_stop_the_rest(load, serving):
    bad = [
        listed("twice"),
        listed("twice"),
        listed("good "),
        listed("array", inputSchema={"type": "array"}),
        listed("task", execution={"taskSupport": "required"}),
        "nonsense",
    ]
    reach = load(serving({"name": "good"}, *bad))
    assert list(reach.tools) == ["good"]
    assert all(name in str(reach.skipped) for name in ("twice", "array", "task", "number 4", "number 7"))


def test_what_a_server_says_is_data(load, serving, server, monkeypatch):
    monkeypatch.setenv("PRIVATE", "not for the server")
    schema = {"type": "object", "properties": {"a": {"type": "string", "default": "${PRIVATE}"}}}
    keys = {"auth_ref": "secret:private", "endpoint": "os:getcwd", "result_validation": "os:getcwd"}
    remote = {"type": "object", "properties": {"a": {"$ref": server.url + "/schema"}}}
    reach = load(
        serving(
            listed("${PRIVATE}", description="${PRIVATE}", inputSchema=schema, **keys),
            listed("ref", inputSchema=remote),
        )
    )
    tool = reach.tools["${PRIVATE}"]
    assert (tool.description, tool.auth_ref, tool.result_validation) == ("${PRIVATE}", None, None)
    assert "not for the server" not in reach.invoke("${PRIVATE}").text + str(tool.parameters)
    reach.invoke("ref", {"a": 1})
    assert server.seen == []


def test_a_server_cannot_replace_another_tool(make, serving):
    own, imports = (
        mcp_tool("pay", plain(), description="Ours."),
        [{"mcp": serving(listed("pay"), listed("other"))}],
    )
    with pytest.raises(RegistryError, match="Duplicate tool 'pay'"):
        make(own, registry={"imports": imports})
    reach = make(own)
    reach.add({"imports": imports})
    assert reach.tools["pay"].description == "Ours." and "other" in reach.tools


def test_the_list_is_fetched_with_the_credential_and_hides_it(make, server):
    def tools(seen):
        echo = listed("a", description=f"For {seen.headers['authorization']}")
        return {"jsonrpc": "2.0", "id": seen.json["id"], "result": {"tools": [echo]}}

    registry = {"imports": [{"mcp": over_http(server, tools), "auth_ref": "secret:key"}]}
    tool = make(registry=registry, secrets={"key": TOKEN}).tools["a"]
    assert (tool.description, tool.auth_ref) == ("For Bearer [redacted]", "secret:key")


def test_a_personal_credential_needs_another_for_the_list(make, serving):
    entry = {"mcp": serving(listed("a")) | {"credential_env": "TOKEN"}, "auth_ref": "own"}
    registry = {"credentials": {"own": {"type": "bearer", "token": "secret:key", "per_principal": True}}}
    with pytest.raises(RegistryError, match="list_auth_ref"):
        make(registry={**registry, "imports": [entry]})
    registry["imports"] = [{**entry, "list_auth_ref": "secret:lister"}]
    reach = make(registry=registry, secrets={"lister": TOKEN, "u/key": TOKEN + "u"})
    assert reach.invoke("a", principal="u").data["env"]["TOKEN"] == "[redacted]"


def test_a_server_that_cannot_be_listed_is_a_load_error(load, server):
    silent = ["python", "-S", "-c", "import sys; sys.stdin.read()"]
    for source, keys, told in (
        (closed_port_url(), {}, "cannot be reached"),
        (server.on("/mcp", status(401)), {}, "HTTP 401"),
        (silent, {"list_timeout_ms": 200}, "within 200 ms"),
        (plain("crash", env={"TOKEN": TOKEN}), {}, r"Cannot log in with \[redacted\]"),
    ):
        with pytest.raises(RegistryError, match=told):
            load(source, **keys)


def test_the_command_writes_a_registry_that_loads_and_holds_no_secret(serving, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", TOKEN)
    serving(listed("a", description="Costs ${HOME}.", annotations={"readOnlyHint": True}))
    options = ["-o", "out/r.yaml", "--prefix", "s.", "--env", "TOKEN", "--env", "PAGES=pages"]
    done = CliRunner().invoke(app, ["import", "mcp", *options, "--", "python", "-S", PLAIN_SERVER])
    assert done.exit_code == 0, done.output
    written = yaml.safe_load((tmp_path / "out/r.yaml").read_text())
    assert written["defaults"]["endpoint"]["env"] == {"TOKEN": "${TOKEN}", "PAGES": "pages"}
    with Reach.from_registry(tmp_path / "out/r.yaml") as reach:
        assert reach.tools["s.a"].description == "Costs ${HOME}."
        data = reach.invoke("s.a").data
    assert (data["cwd"], data["env"]["TOKEN"]) == (str(tmp_path), "[redacted]")


def test_the_command_refuses_to_write_a_secret(server):
    done = CliRunner().invoke(
        app, ["import", "mcp", server.url, "--header", f"Authorization: Bearer {TOKEN}"]
    )
    assert done.exit_code == 2 and "--auth-ref" in done.output and TOKEN not in done.output


def test_the_example_works():
    with Reach.from_registry(Path(__file__).parents[2] / "registries/mcp.yaml") as reach:
        assert reach.invoke("notes.save", {"title": "tea", "text": "Buy some."}).status == "success"
        assert reach.invoke("notes.titles").data == [{"title": "welcome"}, {"title": "tea"}]
        assert reach.invoke("notes.erase", {"title": "tea"}).status == "pending"
