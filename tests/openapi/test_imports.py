"""The `imports` section, and the keys of an HTTP endpoint that imported entries use."""

import gc
import json
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from agent_reach_lc import Reach, RegistryError
from agent_reach_lc.registry import loader
from agent_reach_lc.registry.json_schema import registry_schema
from tests.support.entries import entry
from tests.support.openapi import NUMBER, TEXT, body, document, fields, listed, one, parameter

EXAMPLE = Path(__file__).parents[2] / "registries/openapi.yaml"
SHOP = document(
    {
        "/orders": {
            "get": {
                "operationId": "listOrders",
                "parameters": [parameter("limit", schema=NUMBER), parameter("user")],
            },
            "post": {
                "operationId": "createOrder",
                "parameters": [parameter("dry")],
                "requestBody": body(fields(n=NUMBER)),
            },
        },
        "/stock": {"get": {"operationId": "listStock", "tags": ["stock"]}},
    }
)


def test_filters_and_a_prefix(imported):
    assert list(imported(SHOP, include="*Order*", exclude=["create*", "admin*"], prefix="s.").tools) == [
        "s.listOrders"
    ]
    assert list(imported(SHOP, include=["s.listStock"], prefix="s.").tools) == ["s.listStock"]


@pytest.mark.parametrize(
    "keys", [{"include": "listOrder"}, {"exclude": "listOrder"}, {"overrides": {"listOrder": {}}}]
)
def test_a_pattern_that_matches_nothing_is_a_slip(imported, keys):
    with pytest.raises(RegistryError, match=r"matches no tool\. Did you mean 'listOrders'"):
        imported(SHOP, **keys)


def test_overrides_go_over_the_document_and_defaults_under_it(imported, sent):
    reach = imported(
        SHOP,
        {"defaults": {"timeout_ms": 1000, "max_tokens": 900}},
        defaults={"timeout": "2s", "domain": "shop", "cache": {"ttl_s": 5}, "headers": {"X-App": "a"}},
        overrides={
            "listOrders": {
                "timeout_ms": 4000,
                "tool_id": "orders",
                "bind": {"user": "principal.id"},
                "parameters": {"properties": {"limit": {"maximum": 5}}},
            },
            "list*": {"timeout_ms": 3000, "description": "Mine."},
        },
    )
    assert {name: (tool.timeout_ms, tool.domain, bool(tool.cache)) for name, tool in reach.tools.items()} == {
        "orders": (4000, "shop", True),
        "createOrder": (2000, "shop", False),
        "listStock": (3000, "stock", True),
    }
    assert (
        reach.tools["orders"].description == "Mine." and reach.tools["orders"].return_schema.max_tokens == 900
    )
    with reach.context(principal="ann"):
        seen = sent(reach, {"limit": 5}, "orders")
        assert (seen.query, seen.headers["x-app"]) == ({"limit": "5", "user": "ann"}, "a")
        assert reach.invoke("orders", {"limit": 6}).status == "failed"


def test_a_parameter_that_the_user_has_fixed_is_not_offered(imported, sent):
    declared = [
        parameter("X-Tenant", "header", required=True),
        parameter("version", required=True),
        parameter("q"),
    ]
    fixed = {"headers": {"x-tenant": "acme"}, "query": {"version": "2"}}
    reach = imported(one("get", "/x", *declared), defaults=fixed)
    seen = sent(reach)
    assert (seen.target, seen.headers["x-tenant"]) == ("/x?version=2", "acme")
    assert list(reach.tools["op"].parameters["properties"]) == ["q"]


def test_an_override_may_replace_the_parameters(imported):
    tool = imported(SHOP, overrides={"listOrders": {"parameters": {"limit": "integer"}}}).tools["listOrders"]
    assert tool.parameters == {"type": "object", "properties": {"limit": NUMBER}, "required": ["limit"]}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("incude: [a]", r":4: import: unknown key 'incude'\. Did you mean 'include'"),
        ("auth_ref: nobody", ":4: tool 'listOrders': auth_ref is neither"),
        ("defaults: {timeout_ms: -1}", ":4: tool 'listOrders': timeout_ms"),
        ("overrides: {listStock: {cach: {}}}", ":4: listStock: unknown key 'cach'"),
        (
            "overrides: {createOrder: {parameters: {n: integer}}}",
            ":4: tool 'createOrder': send: 'dry' is not in",
        ),
        ("mcp: x", ":2: An import needs exactly one of"),
    ],
)
def test_the_users_mistakes_are_errors_with_their_lines(tmp_path, lines, message):
    (tmp_path / "shop.json").write_text(json.dumps(SHOP))
    (tmp_path / "r.yaml").write_text(
        f"imports:\n- openapi: shop.json\n  base_url: http://shop.test\n  {lines}\n"
    )
    with pytest.raises(RegistryError, match=message):
        Reach.from_registry(tmp_path / "r.yaml")


def test_an_import_takes_no_other_tools_id(imported, make, server):
    mine = entry("http://mine.test/x", "listStock")
    with pytest.raises(
        RegistryError, match="Duplicate tool 'listStock'; it is declared at <OpenAPI document> too"
    ):
        imported(SHOP, {"tools": [mine]})
    reach = make(mine)
    for _ in range(2):
        reach.add({"imports": {"openapi": SHOP, "base_url": server.url}})
    assert reach.tools["listStock"].endpoint.url == "http://mine.test/x" and len(reach.tools) == 3
    assert ["'listStock'" in problem.message for problem in reach.skipped] == [True]


def test_a_folder_may_hold_the_documents_that_it_imports(tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/a.yaml").write_text(
        yaml.safe_dump(one("post", requestBody=body({"$ref": "./pet.yaml"})))
    )
    (tmp_path / "specs/pet.yaml").write_text(yaml.safe_dump(fields(name={"$ref": "name.json#/Name"})))
    (tmp_path / "specs/name.json").write_text(json.dumps({"Name": TEXT}))
    (tmp_path / "unused.json").write_text(json.dumps(SHOP))
    (tmp_path / "r.json").write_text(
        json.dumps({"imports": [{"openapi": "specs/a.yaml", "base_url": "http://a.test"}]})
    )
    assert list(Reach.from_registry(tmp_path).tools) == ["op"]
    with pytest.raises(RegistryError, match="This is an OpenAPI document"):
        Reach.from_registry(tmp_path / "unused.json")


def test_text_given_for_a_path_is_not_echoed():
    for source in ("tools:\n- hush", {"imports": [{"openapi": "openapi: 3.0.0\nhush: 1"}]}):
        with pytest.raises(RegistryError, match="a path") as caught:
            Reach.from_registry(source)
        assert "hush" not in str(caught.value)


def test_a_list_in_a_top_level_enum_is_a_load_error(make):
    with pytest.raises(RegistryError, match="must describe an object"):
        make(entry("http://a.test/", parameters={"type": "object", "enum": [[]]}))


def test_the_bare_loader_imports_nothing_and_leaves_the_collector_on():
    with pytest.raises(RegistryError, match="imports cannot be used here"):
        loader.load_registry({"imports": [{"openapi": SHOP}]})
    assert gc.isenabled()


def test_the_example_loads_and_fits_the_formats_schema(monkeypatch, server, sent):
    monkeypatch.setenv("LIBRARY_URL", server.url)
    with Reach.from_registry(EXAMPLE, secrets={"library_key": "s3cret-value"}) as reach:
        seen = sent(reach, {"subject": ["sea", "ice"], "year": {"from": 1900}}, "library.searchBooks")
        assert seen.target == "/books?subject=sea,ice&year%5Bfrom%5D=1900" and not reach.skipped
        assert seen.headers["x-library-key"] == "s3cret-value"
    validator = jsonschema_rs.validator_for(registry_schema())
    assert validator.is_valid(yaml.safe_load(EXAMPLE.read_text()))
    assert not validator.is_valid({"imports": [{"openapi": "a.yaml", "incude": []}]})


def test_a_hand_written_entry_can_say_everything(make, server, sent, parts):
    send = {
        "id": {"in": "path", "style": "label"},
        "new_id": {"in": "body", "name": "id"},
        "Tags": {"in": "query", "style": "pipeDelimited"},
        "session": "cookie",
        "x-trace": "header",
        "photo": {"in": "body", "style": "file"},
    }
    endpoint = {
        "method": "PUT",
        "base_url": server.url,
        "url": "/p{id}",
        "params_from": "multipart",
        "send": send,
    }
    declared = fields(**{**dict.fromkeys([*send, "note"], TEXT), "Tags": listed()})
    arguments = {**{name: name.upper() for name in declared["properties"]}, "Tags": ["a", "b"]}
    seen = sent(make(entry(endpoint, parameters=declared)), arguments, "t")
    assert (seen.target, seen.headers["cookie"], seen.headers["x-trace"]) == (
        "/p.ID?Tags=a%7Cb",
        "session=SESSION",
        "X-TRACE",
    )
    assert {name: content for name, _, _, content in parts(seen)} == {
        "note": b"NOTE",
        "id": b"NEW_ID",
        "photo": b"PHOTO",
    }


@pytest.mark.parametrize(
    ("send", "message"),
    [
        ({"aa": "query"}, "'aa' is not in parameters"),
        ({"a": "path"}, r"the url has no \{a\}"),
        ({"a": {"in": "cookie", "style": "matrix"}}, "style is one of form, json"),
        ({"a": {"in": "query", "stile": "form"}}, "unknown key 'stile'"),
        ({"a": {"in": "header", "name": "Host"}}, "set by the client"),
        ({"a": {"in": "body", "name": "b"}}, "two values would be 'b' in the body"),
        ({"a": {"in": "body", "style": "file"}}, "needs params_from: multipart"),
        ({"a": "whole_body", "b": "body"}, "nothing else can be in the body"),
    ],
)
def test_a_placement_that_cannot_work_is_a_load_error(make, send, message):
    with pytest.raises(RegistryError, match=message):
        make(
            entry(
                {"method": "POST", "url": "http://a.test/", "send": send}, parameters=fields(a=TEXT, b=TEXT)
            )
        )
