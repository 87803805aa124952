import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach_lc.catalog.registration import ProviderEndpoint, Registration, tool_of
from agent_reach_lc.client.views import tool_from, tool_view
from agent_reach_lc.connectors.http_request import RequestBuilder
from agent_reach_lc.discovery.documents import document_of
from agent_reach_lc.pipeline.arguments import BadArguments, checker_of
from agent_reach_lc.registry.entries import Registry

KEYWORDS = [
    *("type", "properties", "items", "required", "anyOf", "allOf", "$ref", "$defs", "$schema"),
    *("enum", "default", "description", "nullable", "a", "a?"),
]
LEAVES = st.sampled_from(
    ["object", "string", "array", "integer", "#", "#/$defs/a", "a", "", None, True, 1, 0.5]
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4),
)


@settings(max_examples=120)
@given(st.dictionaries(st.sampled_from(KEYWORDS), VALUES, max_size=4), st.text("a/{}?=&#%[]. é", max_size=8))
def test_any_registration_is_refused_or_becomes_a_tool_that_everyone_can_use(schema, path):
    written = {
        "agent_id": "t",
        "description": "A tool.",
        "endpoint": f"http://127.0.0.1/{path}",
        "input_schema": schema,
    }
    try:
        tool = tool_of(Registration.model_validate(written), ("127.0.0.1",), Registry())
    except ValueError:
        return
    assert isinstance(tool.endpoint, ProviderEndpoint) and tool.endpoint.origin == "http://127.0.0.1"
    assert tool_from(tool_view(tool)).parameters == tool.parameters
    assert RequestBuilder(tool) and document_of(tool)
    with contextlib.suppress(BadArguments):
        checker_of(tool).check({"a": "x"}, None)
