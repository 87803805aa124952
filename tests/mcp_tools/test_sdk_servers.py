"""Against servers on the official SDK, in both versions of the protocol."""

import pytest

from agent_reach_lc import Reach, ReachToolkit
from tests.support.entries import FAST
from tests.support.mcp import SDK_SERVER, SdkHttpServer, mcp_tool


@pytest.fixture(scope="module", params=["stdio", "http", "older"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def reach(kind):
    def load(server):
        return Reach.from_registry({"defaults": {**FAST, "timeout_ms": 60_000}, "imports": [{"mcp": server}]})

    if kind == "stdio":
        with load(["python", SDK_SERVER]) as made:
            yield made
    else:
        with SdkHttpServer(kind) as server, load(server.url) as made:
            yield made


def test_the_newest_version_is_used_where_it_saves_a_session(reach, kind):
    assert reach.invoke("whoami").data["version"] == ("2026-07-28" if kind == "http" else "2025-11-25")


def test_entries_are_made_from_the_list(reach):
    item = reach.tools["item"]
    assert (item.name, item.description, item.is_read) == ("Look up", "Look an item up.", True)
    assert not reach.tools["order"].is_repeatable
    assert reach.invoke("item", {"name": 5}).error.code == "invalid_arguments"


def test_results_of_each_kind(reach):
    assert ReachToolkit(reach).get_tool("item").invoke({"name": "茶"}) == '{"name":"茶","cost":3}'
    assert reach.invoke("report").data == "Written."
    assert reach.invoke("photo").data["bytes"] == 40
    assert reach.invoke("stock", {"region": "华东"}).data == "华东"


def test_a_tool_that_fails_after_its_effect_is_unknown_and_held(reach):
    arguments = {"name": "tea", "then": "fail"}
    first, second = reach.invoke("order", arguments), reach.invoke("order", arguments)
    assert first.status == "unknown" and "The printer jammed." in first.text
    assert not second.ok
    assert reach.invoke("placed").data == ["tea"]


def test_a_restarted_server_gets_a_new_session_and_the_write_once(make):
    with SdkHttpServer("older") as server:
        reach = make(mcp_tool("order", {"url": server.url}, timeout_ms=60_000))
        assert reach.invoke("order", {"name": "tea"}).data == 1
        server.kill()
        server.start()
        assert reach.invoke("order", {"name": "rice"}).data == 1
