import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc.connectors.grpc_messages import Codec
from agent_reach_lc.registry.endpoints.grpc_methods import method_in_file
from tests.support.grpc_server import compile_protos
from tests.support.server import closed_port_url

EMPTY = {
    "note": "",
    "customer_id": "",
    "state": "NEW",
    "lines": [],
    "totals": {},
    "seal": "",
    "weight": 0,
    "price": 0,
}


@pytest.mark.parametrize("source", [{}, {"descriptor_set": None}], ids=["descriptor set", "reflection"])
def test_every_kind_of_field_goes_there_and_back(make, grpc_tool, source):
    order = {
        "id": 2**53 + 1,
        "note": "杭州",
        "state": "PAID",
        "lines": [{"item": "tea", "count": 0}],
        "totals": {"eur": 2**62},
        "seal": "//4A",
        "weight": 0.1,
        "gift": False,
        "locker": 0,
        "due": "2024-02-29T01:02:03Z",
        "wait": "1.500s",
        "extra": {"a": [True, None]},
        "rank": 0,
        "attachment": {"@type": "type.googleapis.com/shop.Order.Line", "item": "x", "count": 1},
        "by_flag": {"true": {"item": "", "count": 2}},
        "history": ["NEW", "PAID"],
    }
    reply = make(grpc_tool("Get", source)).invoke("t", {**order, "parent": {"id": 1}}).data
    assert reply.pop("parent").items() >= {"id": 1, **EMPTY}.items()
    assert reply == {**EMPTY, "request_id": "", **order}


ORDERS = st.fixed_dictionaries(
    {},
    optional={
        "note": st.text(max_size=5),
        "state": st.sampled_from(["NEW", "PAID", 7]),
        "lines": st.lists(st.fixed_dictionaries({"count": st.integers(0, 2**32 - 1)}), max_size=2),
        "weight": st.floats(-(2.0**100), 2.0**100, width=32) | st.just("NaN"),
        "price": st.floats(allow_nan=False, allow_infinity=False) | st.just("-Infinity"),
        "gift": st.booleans(),
        "address": st.text(max_size=2),
        "rank": st.integers(-9, 9),
    },
)


@given(order=ORDERS, parent=ORDERS)
def test_replies_agree_with_protobufs_own_mapping(descriptor_set, order, parent):
    codec = Codec(method_in_file(descriptor_set, "shop.Shop/Get"), ())
    content = codec.encode({**order, "parent": parent})
    options = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
    theirs = json_format.MessageToDict(codec._reply.FromString(content), **options)
    assert codec.decode(content) == {**theirs, "id": 0, "parent": {**theirs["parent"], "id": 0}}


def test_a_descriptor_set_gives_the_rest_of_the_entry(make, grpc_tool):
    down = {"url": closed_port_url().replace("http", "grpc")}
    entries = [grpc_tool(name, down, tool_id=name) for name in ("Get", "Put", "Place")]
    del entries[0]["description"]
    get, put, place = make(*entries).tools.values()
    assert [(t.is_read, t.is_repeatable) for t in (get, put, place)] == [
        (True, True),
        (False, True),
        (False, False),
    ]
    assert get.description == "Look an order up."
    assert get.parameters["properties"]["id"] == {"type": "integer", "description": "The order's number."}


def test_reflection_is_needed_at_load_only_for_parameters(make, mistake, grpc_tool, start_grpc):
    port = int(closed_port_url().rpartition(":")[2])
    late = {"url": f"grpc://127.0.0.1:{port}", "descriptor_set": None}
    assert "give parameters or descriptor_set" in mistake(grpc_tool("Place", late))
    reach = make(grpc_tool("Place", late, parameters={"id": "integer"}))
    assert reach.invoke("t", {"id": 1}).error.code == "unreachable"
    start_grpc(port=port)
    assert reach.invoke("t", {"id": 1}).data["id"] == 1


def test_a_server_without_reflection_is_explained(make, mistake, grpc_tool, start_grpc):
    mute = {"url": start_grpc(reflection=False).url, "descriptor_set": None}
    assert "does not offer reflection" in mistake(grpc_tool("Get", mute))
    response = make(grpc_tool("Place", mute, parameters={})).invoke("t", {})
    assert response.status == "failed" and "does not offer reflection" in response.text


@pytest.mark.parametrize(
    "arguments",
    [{"address": "a", "locker": 1}, {"locker": 2**40}, {"seal": "no way"}, {"lines": [{"itme": "x"}]}],
)
def test_what_does_not_fit_the_message_is_not_sent(make, grpc_tool, service, arguments):
    assert (make(grpc_tool("Place")).invoke("t", arguments).error.code, service.seen) == (
        "invalid_arguments",
        [],
    )


def test_a_request_that_is_a_bare_value(make, grpc_tool):
    assert make(grpc_tool("Shout")).invoke("t", {"value": "hey"}).data == "hey"


@pytest.mark.parametrize(
    ("method", "endpoint", "keys", "told"),
    [
        ("Plase", {}, {}, "Did you mean 'shop.Shop/Place'"),
        ("Get", {"method": "shop.Shap/Get", "descriptor_set": None}, {}, "Did you mean 'shop.Shop'"),
        ("Upload", {}, {}, "takes a stream"),
        ("Get", {}, {"parameters": {"nate": "string"}}, "not a field of shop.Order"),
        ("Get", {"url": "127.0.0.1:1"}, {}, "grpcs://host:port"),
        ("Get", {"descriptor_set": __file__}, {}, "not a descriptor set"),
        ("Get", {"headers": {"grpc-timeout": "1S"}}, {}, "not a legal name"),
        ("Get", {"ca_file": "ca.pem"}, {}, "need a grpcs://"),
    ],
)
def test_a_wrong_entry_is_explained(mistake, grpc_tool, method, endpoint, keys, told):
    assert told in mistake(grpc_tool(method, endpoint, **keys))


def test_a_descriptor_set_without_its_imports_is_explained(mistake, grpc_tool, tmp_path):
    lacking = compile_protos(tmp_path / "lacking.binpb", with_imports=False)
    assert "--include_imports" in mistake(grpc_tool("Get", {"descriptor_set": lacking}))
