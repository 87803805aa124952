import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import Reach
from agent_reach_lc.connectors.mcp.messages import Fault
from agent_reach_lc.connectors.mcp.results import response_of
from tests.support.entries import FAST
from tests.support.mcp import mcp_tool, plain

IMAGE = {"type": "image", "data": "AAEC" * 50, "mimeType": "image/png"}
BINARY = {"media_type": "image/png", "bytes": 150, "base64": "AAEC" * 50}


def text(*texts):
    return [{"type": "text", "text": each} for each in texts]


@pytest.fixture(scope="module")
def reach():
    tools = [
        mcp_tool("read", plain(), name="return", read_only=True),
        mcp_tool("write", plain(), name="return"),
        mcp_tool("clean", plain(errors_have_no_effect=True), name="return"),
        mcp_tool("trimmed", plain(), name="return", read_only=True, return_schema={"strip_fields": ["pin"]}),
    ]
    with Reach.from_registry({"defaults": FAST, "tools": tools}) as made:
        yield made


@pytest.mark.parametrize(
    ("result", "data"),
    [
        ({"content": text("Hello.")}, "Hello."),
        ({"content": text("007")}, "007"),
        ({"content": text("[see above]")}, "[see above]"),
        ({"content": text('{"id": 12345678901234567890}')}, {"id": 12345678901234567890}),
        ({"content": text("a", '{"b": 1}')}, ["a", {"b": 1}]),
        ({"content": text('{"a": 1}'), "structuredContent": {"a": 1}}, {"a": 1}),
        ({"structuredContent": {"a": 1}}, {"a": 1}),
        ({"content": text("3"), "structuredContent": {"result": 3}}, 3),
        ({"content": text("a"), "structuredContent": {"result": ["a"]}}, ["a"]),
        ({"content": [], "structuredContent": {"result": []}}, []),
        ({"content": text('{"result": 3}'), "structuredContent": {"result": 3}}, {"result": 3}),
        (
            {"content": text("First 1 of 9."), "structuredContent": {"a": 1}},
            {"a": 1, "_content": ["First 1 of 9."]},
        ),
        (
            {"content": text('{"a": 1}', '{"a": 2}'), "structuredContent": {"result": [{"a": 1}, {"a": 2}]}},
            [{"a": 1}, {"a": 2}],
        ),
        ({"content": text("[1, 2]"), "structuredContent": {"rows": [1, 2]}}, {"rows": [1, 2]}),
        ({"content": text("[1, 2]"), "structuredContent": {"count": 2}}, {"count": 2, "_content": [[1, 2]]}),
        ({"content": [IMAGE]}, BINARY),
        ({"content": [IMAGE], "structuredContent": {"content": [IMAGE]}}, BINARY),
        ({"content": text("[ 1.10 ]"), "structuredContent": {"content": "[ 1.10 ]"}}, "[ 1.10 ]"),
        ({"content": text("Hi"), "structuredContent": {"body": "Hi", "n": 1}}, {"body": "Hi", "n": 1}),
        ({"content": [*text("A chart."), IMAGE]}, ["A chart.", BINARY]),
        (
            {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "Hi"}}]},
            {"uri": "a:b", "content": "Hi"},
        ),
        ({"content": [{"type": "resource_link", "uri": "a:b"}]}, {"type": "resource_link", "uri": "a:b"}),
    ],
)
def test_content_becomes_plain_values(reach, result, data):
    response = reach.invoke("read", {"result": result})
    assert (response.status, response.data) == ("success", data)


@pytest.mark.parametrize("content", [[IMAGE], [*text("A chart."), IMAGE]])
def test_the_model_is_not_shown_an_images_bytes(reach, content):
    response = reach.invoke("read", {"result": {"content": content}})
    assert "image/png" in response.text and "AAEC" not in response.text
    assert response.handle


@pytest.mark.parametrize(
    "result",
    [
        {"content": text('{"a": 1, "pin": 4711}')},
        {"content": text("a is 1, and the pin is 4711"), "structuredContent": {"a": 1, "pin": 4711}},
        {"content": text('{"a": 1, "pin": 4711}'), "structuredContent": {"result": '{"a": 1, "pin": 4711}'}},
    ],
)
def test_a_stripped_field_does_not_come_back_as_text(reach, result):
    assert reach.invoke("trimmed", {"result": result}).data == {"a": 1}


def test_an_error_fails_a_read_and_leaves_a_write_unknown_unless_declared(reach):
    arguments = {"result": {"content": text("Out of stock."), "isError": True}}
    responses = [reach.invoke(name, arguments) for name in ("read", "write", "clean")]
    assert [(response.status, response.retries) for response in responses] == [
        ("failed", 0),
        ("unknown", 0),
        ("failed", 0),
    ]
    assert all("Out of stock." in response.text for response in responses)


@pytest.mark.parametrize(
    ("code", "status"), [(-32602, "failed"), (-32601, "failed"), (-32603, "unknown"), (0, "unknown")]
)
def test_only_some_protocol_errors_prove_that_nothing_ran(reach, code, status):
    response = reach.invoke("write", {"do": "error", "code": code})
    assert response.status == status and "No such thing." in response.text


@pytest.mark.parametrize(("more", "status"), [({}, "failed"), ({"requestState": "half done"}, "unknown")])
def test_a_call_for_input_is_not_answered(reach, more, status):
    response = reach.invoke(
        "write", {"result": {"resultType": "input_required", "inputRequests": {}, **more}}
    )
    assert (response.status, response.error.code) == (status, "unsupported")


KEYS = [
    "content",
    "structuredContent",
    "isError",
    "_meta",
    "type",
    "text",
    "data",
    "resource",
    "result",
    "blob",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["text", "image", "resource", "{}", "[1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)


@given(st.dictionaries(st.sampled_from(KEYS[:4]), VALUES))
def test_any_result_gives_a_response_or_a_bad_reply(result):
    try:
        response = response_of(result, errors_have_no_effect=False, hides_fields=False)
    except Fault as fault:
        assert fault.error.code == "bad_reply"
    else:
        assert response.ok != bool(result.get("isError"))
