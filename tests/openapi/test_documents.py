"""Whole documents: where they are read from, what they may reach, and what becomes of their faults."""

import json

import httpx
import pytest
import yaml

from agent_reach_lc import Reach, RegistryError
from tests.support.openapi import TEXT, body, document, fields, one, parameter, ref
from tests.support.server import status

SAVED = """\ufeffopenapi: 3.0.0\r
info: {title: T, version: 2025-01-01}\r
paths:\r
  /days#byDate:\r
    parameters: [{name: day, in: query, schema: {type: string, enum: [2025-03-01, on], default: 2025-03-01}}]\r
    get:\r
      summary: First\r
      summary: List <b>days</b> &amp; [nights](https://example.test/n)\r
      responses: {200: {description: !!str Fine}}\r
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content) if path.suffix == ".json" else yaml.safe_dump(content))
    return path


def load(source, **keys):
    return Reach.from_registry({"imports": [{"openapi": source, **keys}]})


def test_a_file_as_people_save_it(imported, sent, tmp_path):
    (tmp_path / "api.yml").write_bytes(SAVED.encode())
    for source in (tmp_path / "api.yml", yaml.safe_load(SAVED.replace(", on]", "]"))):
        reach = imported(source)
        assert sent(reach, {"day": "2025-03-01"}, "get_days_byDate").target == "/days?day=2025-03-01"
        assert reach.tools["get_days_byDate"].description == "List days & nights"


def test_ids_are_distinct_and_no_filter_changes_them(imported):
    same = {"operationId": "same", "tags": ["One"]}
    paths = {"/a/{id}": {"get": {}, "put": same}, "/b": {"put": {"operationId": "same"}}, "/c-d": {"get": {}}}
    declared = document({**paths, "/c_d": {"get": {}}})
    ids = list(imported(declared).tools)
    assert ids[:3] == ["get_a_by_id", "same_put_a_by_id", "same_put_b"] and len(set(ids)) == 5
    assert list(imported(declared, tags="one").tools) == ["same_put_a_by_id"]
    assert list(imported(declared, methods=["put"], exclude_tags=["One"]).tools) == ["same_put_b"]
    with pytest.raises(RegistryError, match=r"no tag 'Onee'\. Did you mean 'One'"):
        imported(declared, tags=["Onee"])


def test_an_operation_that_cannot_be_imported_is_named_and_stops_no_other(imported, caplog):
    bomb = {f"B{n}": {"anyOf": [ref(f"B{n + 1}"), ref(f"B{n + 1}")]} for n in range(30)} | {"B30": TEXT}
    deep = TEXT
    for _ in range(60):
        deep = fields(a=deep)
    broken = {
        "dangling": {"requestBody": body(ref("Gone"))},
        "circle": {"parameters": [{"$ref": "#/components/parameters/Loop"}]},
        "nowhere": {"parameters": [{"name": "q"}]},
        "header": {"parameters": [parameter("no spaces", "header", required=True)]},
        "bomb": {"requestBody": body(ref("B0"))},
        "deep": {"requestBody": body(deep)},
    }
    paths = {
        f"/{name}": {"post": {"operationId": name, **keys}} for name, keys in {**broken, "good": {}}.items()
    }
    paths["/../up"] = {"get": {"operationId": "up"}}
    components = {"schemas": bomb, "parameters": {"Loop": {"$ref": "#/components/parameters/Loop"}}}
    reach = imported(document(paths, components=components))
    assert list(reach.tools) == ["good"]
    assert [problem.message.split("'")[1] for problem in reach.skipped] == [*broken, "up"]
    assert "'dangling': the reference #/components/schemas/Gone leads nowhere" in caplog.text


@pytest.mark.parametrize(
    ("path", "keys", "is_read"),
    [
        ("/auth.revoke", {}, False),
        ("/apps.uninstall", {"description": "This method uninstalls an app."}, False),
        ("/logout", {"operationId": "get_logout"}, False),
        ("/v2/x", {"summary": "Deletes the current session"}, False),
        ("/w", {"summary": "删除订单"}, False),
        ("/orders/{id}/refund", {"summary": "Get the refund of an order"}, True),
        ("/issues/open", {"operationId": "listOpenIssues"}, True),
        ("/purchases", {"summary": "Purchase history"}, True),
        ("/runs/{run}", {"operationId": "getRun"}, True),
        ("/flows.stepDone", {"description": "Indicate that a step is done."}, False),
        ("/jobs/{id}:retry", {}, False),
        ("/carts/mine", {"summary": "Get or create a cart"}, False),
        ("/tickets", {"responses": {201: {}}}, False),
        ("/team.info", {}, True),
        ("/team.members", {"description": "Returns the members."}, True),
        ("/Accounts/{id}/Balance.json", {}, True),
        ("/v1.0", {}, True),
    ],
)
def test_a_get_that_changes_something_is_a_write(imported, path, keys, is_read):
    [tool] = imported(document({path: {"get": keys}})).tools.values()
    assert tool.is_read is is_read


def url_of(declared, **keys):
    return load(declared, **keys).tools["op"].endpoint.url


def test_servers():
    variables = {"region": {"default": "eu"}, "v": {"default": 2}}
    declared = {
        **one(),
        "servers": [
            {"url": "/relative"},
            {"url": "https://{region}.example.test/v{v}/", "variables": variables},
        ],
    }
    assert url_of(declared) == "https://eu.example.test/v2/x"
    assert url_of(declared, server_variables={"region": "us"}) == "https://us.example.test/v2/x"
    assert url_of(declared, base_url="http://mine.test") == "http://mine.test/relative/x"
    assert url_of(declared, base_url="http://mine.test/") == "http://mine.test/x"
    own = one(servers=[{"url": "https://files.example.test"}])
    assert url_of(own) == "https://files.example.test/x"
    assert url_of(own, base_url="http://mine.test") == "http://mine.test/x"
    swagger = {
        **one(version="2.0"),
        "host": "example.test:8443",
        "basePath": "/v1",
        "schemes": ["http", "https"],
    }
    assert url_of(swagger) == "https://example.test:8443/v1/x"
    assert (
        url_of(one("get", "@other.test/x"), base_url="http://mine.test") == "http://mine.test/@other.test/x"
    )


@pytest.mark.parametrize(
    "servers", [[], [{"url": ""}], [{"url": "/"}], [{"url": "https://{tenant}.example.test"}]]
)
def test_a_missing_base_url_is_asked_for_by_name(servers):
    with pytest.raises(RegistryError, match=r"Give (server_variables or )?base_url\."):
        load({**one(), "servers": servers})


def test_odd_paths(imported, sent):
    declared = one("get", "/a b/{ns:name}/{undeclared}.json?action=find&q={q}", parameter("ns:name", "path"))
    seen = sent(imported(declared), {"ns_name": "1", "undeclared": "2", "q": "a&b"})
    assert seen.target == "/a%20b/1/2.json?action=find&q=a%26b"


def test_references_across_files(imported, sent, tmp_path):
    write(
        tmp_path / "parts/pet.yaml",
        {"Pet": fields("name", name={"$ref": "../name.json"}, pal={"$ref": "#/Pet"})},
    )
    write(tmp_path / "name.json", {**TEXT, "minLength": 2})
    write(
        tmp_path / "parts/path.yaml",
        {"post": {"operationId": "op", "requestBody": body({"$ref": "pet.yaml#/Pet"})}},
    )
    reach = imported(write(tmp_path / "api.yaml", document({"/x": {"$ref": "parts/path.yaml"}})))
    assert sent(reach, {"name": "Rex", "pal": {"name": "Bo"}}).json["pal"] == {"name": "Bo"}
    assert reach.invoke("op", {"name": "Rex", "pal": {"name": "B"}}).status == "failed"


def test_a_reference_reaches_no_other_folder_or_host_unless_allowed(imported, other_server, tmp_path):
    outside = write(tmp_path / "api-private/pet.json", fields(name=TEXT))
    write(tmp_path / "api/.hidden/pet.json", fields(name=TEXT))
    (tmp_path / "api/link.json").symlink_to(outside)
    url = other_server.on("/shared/pet.json", fields(name=TEXT))

    def load_with(reference, **keys):
        return imported(
            write(tmp_path / "api/api.json", one("post", requestBody=body({"$ref": reference}))), **keys
        )

    escapes = (
        "../api-private/pet.json",
        "%2e%2e/api-private/pet.json",
        str(outside),
        outside.as_uri(),
        "link.json",
    )
    for reference in (*escapes, ".hidden/pet.json", url):
        assert "allow_refs" in load_with(reference).skipped[0].message
    assert imported(one("post", requestBody=body({"$ref": str(outside)}))).skipped
    assert load_with(f"{other_server.url}/shared/%2e%2e/x", allow_refs=f"{other_server.url}/shared").skipped
    assert not other_server.seen
    assert load_with("../api-private/pet.json", allow_refs=[str(outside.parent)]).tools
    assert load_with(url, allow_refs=[f"{other_server.url}/shared"]).tools


def test_a_document_is_fetched_with_the_users_own_client():
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=one()))
    reach = Reach.from_registry({"imports": [{"openapi": "http://api.test/doc"}]}, http_client=transport)
    assert reach.tools["op"].endpoint.url == "http://api.test/x"


def test_a_document_at_a_url(server, other_server, tmp_path):
    local = write(tmp_path / "pet.json", fields(name=TEXT))
    server.on("/docs/pet.json", fields(name=TEXT))
    references = {"near": "pet.json", "file": local.as_uri(), "far": other_server.on("/pet.json", fields())}
    paths = {
        f"/{n}": {"post": {"operationId": n, "requestBody": body({"$ref": r})}} for n, r in references.items()
    }
    server.on("/docs/api", document(paths, servers=[{"url": "/v1"}]))
    reach = load(server.on("/docs/old", status(301, location="api")) + "?key=hush-hush")
    assert [tool.endpoint.url for tool in reach.tools.values()] == [f"{server.url}/v1/near"]
    assert len(reach.skipped) == 2 and "hush" not in str(reach.skipped)
    for reply, message in (
        (status(302, location=other_server.url), "another host"),
        (status(404), "HTTP 404"),
    ):
        with pytest.raises(RegistryError, match=message):
            load(server.on("/bad", reply))
    assert not other_server.seen


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read it"),
        ("a: [", r"api\.yaml:2: Not valid YAML"),
        ("<html></html>", "is not an OpenAPI or Swagger document"),
        ("swagger: '1.2'\ninfo: {}", r"of version 1\.2"),
        ("openapi: 3.1.0\ninfo: {}", "has no operation"),
    ],
)
def test_an_unusable_document_is_an_error_at_the_imports_line(tmp_path, content, message):
    if content:
        (tmp_path / "api.yaml").write_text(content + "\n")
    (tmp_path / "reach.yaml").write_text("imports:\n  - openapi: api.yaml\n")
    with pytest.raises(RegistryError, match=rf"reach\.yaml:2: import: .*{message}"):
        Reach.from_registry(tmp_path / "reach.yaml")
