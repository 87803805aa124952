import copy
import json
import re
from typing import Annotated

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_classic.agents import AgentExecutor
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseToolkit, InjectedToolArg, StructuredTool, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from agent_reach_lc import ReachCallbackHandler, ReachResponse, ReachToolkit
from agent_reach_lc.schemas.names import argument_names, tool_names
from tests.support.agents import drive, executor
from tests.support.entries import entry
from tests.support.model import call, last_result
from tests.support.server import status


def tool_call(name, arguments):
    return {"type": "tool_call", "id": "1", "name": name, "args": arguments}


def echo(**arguments):
    return arguments


class Standard:
    tool_constructor = ReachToolkit.from_registry(entry(echo, parameters={"city": "string"})).get_tool("t")
    tool_invoke_params_example = property(lambda self: {"city": "Oslo"})


class TestStandardUnit(Standard, ToolsUnitTests):
    pass


class TestStandardIntegration(Standard, ToolsIntegrationTests):
    pass


@tool
def shout(word: str) -> str:
    """Upper-case a word."""
    return word.upper()


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize("kind", ["executor", "create_agent"])
def test_stock_agents_use_the_tools_beside_their_own(make, server, scripted, kind, mode):
    url = server.on("/", status(503), {"city": "杭州", "noise": "x" * 900})
    toolkit = ReachToolkit(
        make(entry(url, "weather.now", parameters={"city": "string"}, return_schema={"keep_fields": "city"}))
    )
    model = scripted(
        call("weather_now"), call("weather_now", city="杭州") + call("shout", word="hi"), "Done."
    )
    tools, handler = [*toolkit.get_tools(), shout], ReachCallbackHandler()
    agent = executor(model, tools, AgentExecutor) if kind == "executor" else create_agent(model.chat(), tools)
    drive(agent, mode, {"input": "Go.", "messages": [("user", "Go.")]}, {"callbacks": [handler]})
    refusal, result, own = model.results()
    assert "ask the user" in refusal and (result, own) == ('{"city":"杭州"}', "HI")
    assert (handler.calls, handler.failures, handler.retries) == (2, 1, 1) and handler.tokens_saved > 50
    assert isinstance(toolkit, BaseToolkit) and all(isinstance(each, StructuredTool) for each in tools)


@pytest.mark.parametrize("callbacks", [[], [ReachCallbackHandler()]], ids=["unobserved", "observed"])
def test_a_tool_node_gives_the_response_as_artifact(make, server, callbacks):
    tools = ReachToolkit(make(entry(server.on("/", [1], status(404))))).get_tools()
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools").compile()
    request = lambda: {"messages": [AIMessage("", tool_calls=[tool_call("t", {})])]}  # noqa: E731
    good, bad = (graph.invoke(request(), {"callbacks": callbacks})["messages"][-1] for _ in range(2))
    assert (good.content, good.status, good.artifact.data, bad.status) == ("[1]", "success", [1], "error")
    assert isinstance(bad.artifact, ReachResponse) and bad.content == bad.artifact.text


def test_a_model_reads_what_was_cut(make, server, scripted):
    def query(request):
        return call(
            "read_result",
            handle=json.loads(last_result(request))["read_more"]["handle"],
            query="[-1].id",
            offset=None,
        )

    model = scripted(call("t"), query, last_result)
    tools = ReachToolkit(make(entry(server.on("/", [{"id": n} for n in range(9000)])))).get_tools()
    config = {"configurable": {"reach": {"principal": "ann"}}}
    assert (
        create_agent(model.chat(), tools).invoke({"messages": ["Go."]}, config)["messages"][-1].text == "8999"
    )


def test_selection(make):
    ids = {"orders.get": "shop/orders", "orders.list": "shop", "wx": "weather"}
    agents = {"agents": {"clerk": {"capability": "C", "tools": "orders.l*"}}}
    toolkit = ReachToolkit(
        make(*[entry(echo, name, domain=domain) for name, domain in ids.items()], registry=agents)
    )
    names = lambda *ids, **how: [t.name for t in toolkit.get_tools(*ids, read_result=False, **how)]  # noqa: E731
    assert names("orders.*") == names(domain="shop") == ["orders_get", "orders_list"]
    assert (names(["wx", "orders.get"]), names(agent="clerk")) == (["wx", "orders_get"], ["orders_list"])
    for how in ({"ids": "order.get"}, {"domain": "shops"}, {"agent": "clark"}):
        with pytest.raises(ValueError, match="Did you mean"):
            toolkit.get_tools(**how)
    assert copy.deepcopy(toolkit.get_tool("wx")).invoke({"a": 1}) == '{"a":1}'


def test_a_text_mode_agent_may_give_a_string(make):
    found = ReachToolkit(make(entry(echo, parameters={"city": "string"}))).get_tool("t")
    assert found.run("Oslo") == found.run('{"city": "Oslo"}') == '{"city":"Oslo"}'


def test_a_misspelt_option_is_refused(make):
    with pytest.raises(ValueError, match="Did you mean 'principal'"):
        ReachToolkit(make(entry(echo))).get_tool("t").invoke(
            {}, {"configurable": {"reach": {"principle": "ann"}}}
        )


ODD_NAMES = [
    "config",
    "self",
    "run_manager",
    "callbacks",
    "_id",
    "from",
    "age<",
    "age>",
    "城市",
    "a.b",
    "a-b",
    "title",
    "properties",
]
NODE = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "kids": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
}
AWKWARD = {
    "anyOf": [{"required": ["tree"]}, {"properties": {"other": {"const": 3}}, "required": ["other"]}],
    "properties": {
        "tree": {"$ref": "#/$defs/node"},
        "nest": {"$ref": "#/$defs/nest"},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "loose": {"type": "array"},
        "pair": {"type": "array", "prefixItems": [{"type": "number"}, {"type": "string"}]},
        "level": {"type": ["integer", "null"], "enum": [1, 2, None]},
        "site": {"allOf": [{"type": "string", "format": "uri"}, {"description": "A site."}]},
        "anything": {},
    },
    "$defs": {"node": NODE, "nest": {"type": "array", "items": {"$ref": "#/$defs/nest"}}},
}
PORTABLE_KEYS = {
    "type",
    "description",
    "properties",
    "required",
    "items",
    "anyOf",
    "enum",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
}


def assert_portable(schema, strict):
    assert schema.keys() <= PORTABLE_KEYS | ({"additionalProperties"} if strict else set())
    assert ("anyOf" in schema) != isinstance(schema.get("type"), str)
    assert ("items" in schema) == (schema.get("type") == "array")
    assert "enum" not in schema or (schema["type"] == "string" and all(schema["enum"]))
    assert all(re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII) for name in schema.get("properties", ()))
    if strict and schema.get("type") == "object":
        assert schema["required"] == list(schema["properties"]) and schema["additionalProperties"] is False
    for part in [
        *schema.get("properties", {}).values(),
        *schema.get("anyOf", ()),
        *filter(None, [schema.get("items")]),
    ]:
        assert_portable(part, strict)


@pytest.mark.parametrize("strict", [False, True])
def test_awkward_schemas_become_portable_and_are_still_enforced(make, strict):
    found = ReachToolkit(make(entry(echo, parameters=AWKWARD))).get_tool("t", strict=strict)
    shown = convert_to_openai_tool(found, strict=strict or None)["function"]["parameters"]
    assert shown["type"] == "object" and jsonschema_rs.meta.is_valid(shown)
    assert_portable(shown, strict)
    deep = {"name": "a", "kids": [{"kids": [{"kids": [{"kids": [{"name": "leaf"}]}]}]}]}
    sent = {"tree": deep, "labels": {"x-y": "1"}, "loose": [1, "a"]}
    assert json.loads(found.invoke({**sent, "labels": '{"x-y": "1"}'})) == sent
    assert all(
        "Failed" in found.invoke(bad)
        for bad in ({}, {"other": 3, "site": "no"}, {"other": 3, "labels": {"a": 1}})
    )


def test_a_wide_recursive_schema_stays_small(make):
    wide = {"type": "object", "properties": {f"p{n}": {"$ref": "#"} for n in range(40)}}
    assert (
        len(json.dumps(ReachToolkit(make(entry(echo, parameters=wide))).get_tool("t").args_schema)) < 20_000
    )


@pytest.mark.parametrize("callbacks", [[], [ReachCallbackHandler()]], ids=["unobserved", "observed"])
def test_odd_argument_names_reach_the_upstream_as_declared(make, server, callbacks):
    schema = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in ODD_NAMES},
        "required": ODD_NAMES,
    }
    found = ReachToolkit(make(entry(server.url, parameters=schema))).get_tool("t")
    shown = convert_to_openai_tool(found)["function"]["parameters"]
    assert_portable(shown, strict=False)
    found.invoke(dict(zip(shown["properties"], ODD_NAMES, strict=True)), {"callbacks": callbacks})
    assert server.seen[0].query == {name: name for name in ODD_NAMES}
    assert "age_lt" in found.invoke({name: "x" for name in ODD_NAMES if name != "age<"})


def test_the_real_anthropic_and_gemini_clients_send_the_tools(make, server):
    tools = ReachToolkit(
        make(entry(echo, "查询天气", parameters=AWKWARD), entry(echo, "a.b", parameters={}))
    ).get_tools()
    usage = {"input_tokens": 1, "output_tokens": 1}
    server.on(
        "/v1/messages",
        {"id": "m", "type": "message", "role": "assistant", "model": "c", "content": [], "usage": usage},
    )
    server.on(
        "/v1beta/models/gemini-2.5-flash:generateContent",
        {"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]},
    )
    settings = {"base_url": server.url, "api_key": "scripted", "max_retries": 0}
    ChatAnthropic(model="claude-sonnet-4-5", max_tokens=9, **settings).bind_tools(tools).invoke("Hi")
    ChatGoogleGenerativeAI(model="gemini-2.5-flash", **settings).bind_tools(tools).invoke("Hi")
    anthropic, gemini = server.seen[0].json["tools"], server.seen[1].json["tools"][0]["functionDeclarations"]
    assert (
        [each["name"] for each in anthropic]
        == [each["name"] for each in gemini]
        == [each.name for each in tools]
    )
    assert_portable(anthropic[0]["input_schema"], strict=False)
    assert set(gemini[0]["parameters"]["properties"]) == {*AWKWARD["properties"], "other"}


@given(st.lists(st.text("ab.-_A1城é ", min_size=1) | st.text(min_size=1), unique=True))
def test_names_are_legal_distinct_and_independent_of_order(ids):
    for naming, pattern in ((tool_names, r"[A-Za-z_][\w-]{0,63}"), (argument_names, r"[A-Za-z_]\w{0,63}")):
        names = naming(ids)
        assert len(set(names.values())) == len(ids) and names == naming(ids[::-1])
        assert all(re.fullmatch(pattern, name, re.ASCII) for name in names.values())


@pytest.mark.parametrize("is_async", [False, True])
def test_a_users_own_tool_gets_trimming_and_retries(is_async):
    faults = [ConnectionError("reset")]

    def lookup(sku: str, count: int = 2) -> dict:
        """Look up ${SKU}."""
        if sku == "none":
            raise ToolException("No such sku.")
        if faults:
            raise faults.pop()
        return {"sku": sku, "count": count, "noise": 1}

    async def alookup(sku: str, count: int = 2) -> dict:
        return lookup(sku, count)

    own = StructuredTool.from_function(lookup, alookup if is_async else None, handle_tool_error=True)
    options = {"retry_policy": {"backoff_ms": 1}, "return_schema": {"strip_fields": ["noise"]}}
    wrapped = ReachToolkit().wrap(own, read_only=True, **options)
    message = wrapped.invoke(tool_call("lookup", {"sku": "A"}))
    assert (wrapped.name, wrapped.description) == ("lookup", "Look up ${SKU}.")
    assert (message.content, message.artifact.retries) == ('{"sku":"A","count":2}', 1)
    assert "Failed (rejected): No such sku." in wrapped.invoke({"sku": "none"})
    with pytest.warns(UserWarning, match="counts as a write"):
        ReachToolkit().wrap(own, **options)


def test_a_tool_with_injected_arguments_is_not_wrapped():
    @tool
    def mine(query: str, user: Annotated[str, InjectedToolArg]) -> str:
        """Search."""

    with pytest.raises(ValueError, match="injected arguments"):
        ReachToolkit().wrap(mine)
