import base64

import pytest

from agent_reach_lc import ReachToolkit
from tests.support.openapi import FORM, MULTIPART, NUMBER, TEXT, body, fields, listed, one, parameter, ref

BINARY = {"type": "string", "format": "binary"}


def test_one_name_in_path_query_and_body(imported, sent):
    declared = (parameter("id", "path"), parameter("id", "query"))
    reach = imported(
        one("put", "/pets/{id}", *declared, requestBody=body(fields("id", id=NUMBER, name=TEXT)))
    )
    seen = sent(reach, {"id": "p", "query_id": "q", "body_id": 7, "name": "Rex"})
    assert (seen.target, seen.json) == ("/pets/p?id=q", {"id": 7, "name": "Rex"})
    assert "`body_id` is missing" in reach.invoke("op", {"id": "p"}).text


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (listed(fields(n=NUMBER)), [{"n": 1}]),
        (listed(), []),
        ({"type": "object", "additionalProperties": TEXT}, {"any": "thing"}),
        ({"oneOf": [fields("a", a=TEXT), fields("b", b=TEXT)]}, {"b": "1"}),
        ({"type": "string", "nullable": True}, None),
        (TEXT, "{other}"),
        ({}, 0),
    ],
)
def test_a_body_that_is_not_plain_fields_is_one_argument(imported, sent, schema, value):
    seen = sent(
        imported(one("delete", "/x", parameter("q"), requestBody=body(schema))), {"body": value, "q": "1"}
    )
    assert (seen.target, seen.json, seen.headers["content-type"]) == ("/x?q=1", value, "application/json")


def test_no_body_is_sent_where_none_is_declared_or_needed(imported, sent):
    assert sent(imported(one("post", "/x", parameter("q"))), {"q": "1"}).body == b""
    assert sent(imported(one("get", requestBody=body(fields(), FORM, required=False)))).body == b""
    optional = imported(one("post", requestBody=body(fields("a", a=TEXT, b=TEXT), required=False)))
    assert sent(optional).body == b""
    assert "`a` is missing" in optional.invoke("op", {"b": "1"}).text
    assert sent(imported(one("post", requestBody=body(fields(a=TEXT))))).body == b"{}"


@pytest.mark.parametrize("strict", [False, True])
def test_an_update_sends_only_what_it_gives(imported, server, strict):
    patch = fields(name=TEXT, note={**TEXT, "nullable": True}, size={**NUMBER, "default": 5})
    reach = imported(
        one("patch", "/x", parameter("v", schema={**NUMBER, "default": 2}), requestBody=body(patch))
    )
    tool = ReachToolkit(reach).get_tool("op", strict=strict)
    unset = dict.fromkeys(tool.args_schema["properties"]) if strict else {}
    tool.invoke({**unset, "name": "Rex"})
    tool.invoke({**unset, "clear_fields": ["note"]} if strict else {"note": None})
    assert [(seen.target, seen.json) for seen in server.seen] == [
        ("/x", {"name": "Rex"}),
        ("/x", {"note": None}),
    ]
    assert "Default: 5." in tool.args_schema["properties"]["size"]["description"]


def test_a_null_parameter_is_left_out(imported, sent):
    nullable = {"anyOf": [NUMBER, {"type": "null"}]}
    reach = imported(
        one("get", "/x", parameter("n", schema=nullable), parameter("any", schema={}), version="3.1.0")
    )
    assert sent(reach, {"n": None, "any": None}).target == "/x"


def test_media_types(imported, sent):
    patch = imported(one("patch", requestBody=body(fields(a=TEXT), "application/merge-patch+json")))
    assert sent(patch, {"a": "1"}).headers["content-type"] == "application/merge-patch+json"
    xml = sent(
        imported(one("post", requestBody=body(fields(a=TEXT), "application/xml"))), {"body": "<a>1</a>"}
    )
    assert (xml.body, xml.headers["content-type"]) == (b"<a>1</a>", "application/xml")
    image = sent(imported(one("put", requestBody=body(BINARY, "image/png"))), {"body": {"base64": "AP8="}})
    assert (image.body, image.headers["content-type"]) == (b"\x00\xff", "image/png")
    both = {
        "content": {
            kind: {"schema": fields(a=TEXT)} for kind in ("application/xml", FORM, "application/json")
        }
    }
    assert sent(imported(one("post", requestBody=both)), {"a": "1"}).json == {"a": "1"}


def test_forms(imported, sent):
    reach = imported(one("post", requestBody=body(fields(a=TEXT, n=listed(NUMBER), o=fields(k=TEXT)), FORM)))
    seen = sent(reach, {"a": "杭 &", "n": [1, 2], "o": {"k": "v"}})
    assert (
        seen.body == b"a=%E6%9D%AD+%26&n=1&n=2&o=%7B%22k%22%3A%22v%22%7D"
        and seen.headers["content-type"] == FORM
    )
    free = imported(one("post", requestBody=body({"type": "object"}, FORM)))
    assert sent(free, {"body": {"x": 1}}).body == b"x=1"


def test_rules_that_span_a_forms_fields_are_enforced(imported, sent):
    either = {**fields(a=TEXT, b=TEXT), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    reach = imported(one("post", requestBody=body(either, FORM)))
    assert sent(reach, {"a": "1"}).body == b"a=1"
    assert reach.invoke("op", {"a": "1", "b": "2"}).status == reach.invoke("op", {}).status == "failed"


def test_multipart_is_chosen_when_the_body_holds_a_file(imported, sent, parts):
    upload = fields(photo=BINARY, more=listed(BINARY), note=TEXT, meta=fields(k=TEXT))
    content = {"application/json": {"schema": upload}}
    content[MULTIPART] = {"schema": upload, "encoding": {"photo": {"contentType": "image/png, image/gif"}}}
    arguments = {
        "photo": {"filename": '../a"\r\n.png', "base64": base64.b64encode(b"\x89PNG").decode()},
        "more": [{"text": "杭州", "media_type": "text/plain"}, "two"],
        "note": "hello",
        "meta": {"k": "v"},
    }
    assert parts(sent(imported(one("post", requestBody={"content": content})), arguments)) == [
        ("note", None, None, b"hello"),
        ("meta", None, "application/json", b'{"k":"v"}'),
        ("photo", "a%22%0D%0A.png", "image/png", b"\x89PNG"),
        ("more", "more", "text/plain", "杭州".encode()),
        ("more", "more", "application/octet-stream", b"two"),
    ]


def test_no_argument_names_a_local_file(imported, sent, parts, server, tmp_path):
    (private := tmp_path / "private.txt").write_text("private words")
    reach = imported(one("post", requestBody=body(fields(file=BINARY), MULTIPART)))
    for value in (str(private), private.as_uri(), f"@{private}"):
        assert parts(sent(reach, {"file": value}))[0][3] == value.encode()
    refused = (
        {"path": str(private)},
        {"filename": str(private)},
        {"base64": "?"},
        {"text": "", "media_type": "a\nb"},
    )
    assert {reach.invoke("op", {"file": value}).error.code for value in refused} == {"invalid_arguments"}
    assert len(server.seen) == 3


def test_swaggers_body_and_form_data(imported, sent, parts):
    whole = {"name": "pet", "in": "body", "required": True, "schema": fields("name", name=TEXT)}
    assert sent(imported(one("post", "/x", whole, version="2.0")), {"name": "Rex"}).json == {"name": "Rex"}
    tags, photo = (
        {"name": "tags", "in": "formData", **listed()},
        {"name": "photo", "in": "formData", "type": "file"},
    )
    assert sent(imported(one("post", "/x", tags, version="2.0")), {"tags": ["a", "b"]}).body == b"tags=a,b"
    seen = sent(
        imported(one("post", "/x", tags, photo, version="2.0")), {"tags": ["a", "b"], "photo": "data"}
    )
    assert [(name, content) for name, _, _, content in parts(seen)] == [("tags", b"a,b"), ("photo", b"data")]


def test_read_only_fields_are_neither_offered_nor_required(imported, sent):
    schemas = {
        "Id": {**NUMBER, "readOnly": True},
        "Base": fields("id", id=ref("Id"), owner=ref("Owner")),
        "Owner": fields("since", "name", since={**TEXT, "readOnly": True}, name=TEXT),
        "Pet": {"allOf": [ref("Base"), fields("id", "name", name=TEXT)]},
    }
    reach = imported(one("post", requestBody=body(ref("Pet")), schemas=schemas))
    assert list(reach.tools["op"].parameters["properties"]) == ["owner", "name"]
    assert sent(reach, {"name": "Rex", "owner": {"name": "A"}}).json == {
        "name": "Rex",
        "owner": {"name": "A"},
    }


def test_recursive_and_discriminated_schemas_are_enforced_to_any_depth(imported, sent):
    mapping = {"cat": "#/components/schemas/Cat", "dog": "Dog"}
    schemas = {
        "Node": fields(pet=ref("Pet"), kids=listed(ref("Node"))),
        "Pet": {
            "oneOf": [ref("Cat"), ref("Dog")],
            "discriminator": {"propertyName": "kind", "mapping": mapping},
        },
        "Cat": {"allOf": [ref("Pet"), fields("kind", kind=TEXT, lives=NUMBER)]},
        "Dog": {"allOf": [ref("Pet"), fields("kind", kind=TEXT, tricks=listed())]},
    }
    reach = imported(one("post", requestBody=body(ref("Node")), schemas=schemas))

    def nested(pet):
        return {"kids": [{"kids": [{"kids": [{"kids": [{"kids": [{"kids": [{"pet": pet}]}]}]}]}]}]}

    assert sent(reach, nested({"kind": "cat", "lives": 9})).json == nested({"kind": "cat", "lives": 9})
    assert reach.invoke("op", nested({"kind": "cat", "lives": "many"})).status == "failed"
    assert reach.invoke("op", nested({"kind": "cow"})).status == "failed"
    shown = ReachToolkit(reach).get_tool("op").args_schema
    assert shown["properties"]["pet"]["properties"]["kind"]["enum"] == ["cat", "dog"] and "$ref" not in str(
        shown
    )


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "array", "items": False}, [], [1]),
        ({"type": "string", "enum": []}, "a", {}),
        ({"type": "string", "enum": [1, 2]}, "1", "3"),
        ({"type": "integer", "enum": ["1", "2"]}, 1, 3),
        ({**listed(), "enum": ["a"]}, ["a"], ["b"]),
        ({"type": "number", "maximum": 5, "exclusiveMaximum": True}, 4, 5),
        ({"type": "array", "items": [TEXT, NUMBER], "additionalItems": False}, ["a", 1], ["a", 1, 2]),
        ({"type": "string", "pattern": "([", "default": 3, "minLength": "1"}, "", []),
        ({"type": "object", "properties": {"a": {**TEXT, "required": True}}}, {"a": ""}, {}),
        ({"allOf": [fields("a", a=TEXT)], "nullable": True}, None, {}),
        ({"type": "string", "enum": ["a"], "x-nullable": True}, None, "b"),
    ],
)
def test_schemas_as_people_write_them(imported, sent, schema, good, bad):
    reach = imported(one("post", requestBody=body(fields("v", v=schema))))
    assert sent(reach, {"v": good}).json == {"v": good}
    assert reach.invoke("op", {"v": bad}).error.code == "invalid_arguments"
