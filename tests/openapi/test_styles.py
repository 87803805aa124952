"""The wire, against the style table of the OpenAPI specification (3.0.4 and 3.1.1)."""

from urllib.parse import unquote

import pytest

from tests.support.openapi import FORM, MULTIPART, NUMBER, TEXT, body, fields, listed, one, parameter

VALUES = {
    "empty": (TEXT, ""),
    "string": (TEXT, "blue"),
    "array": (listed(), ["blue", "black", "brown"]),
    "object": (fields(R=NUMBER, G=NUMBER, B=NUMBER), {"R": 100, "G": 200, "B": 150}),
}
TABLE = {
    ("matrix", False): (";color", ";color=blue", ";color=blue,black,brown", ";color=R,100,G,200,B,150"),
    ("matrix", True): (";color", ";color=blue", ";color=blue;color=black;color=brown", ";R=100;G=200;B=150"),
    ("label", False): (".", ".blue", ".blue,black,brown", ".R,100,G,200,B,150"),
    ("label", True): (".", ".blue", ".blue.black.brown", ".R=100.G=200.B=150"),
    ("simple", False): ("", "blue", "blue,black,brown", "R,100,G,200,B,150"),
    ("simple", True): ("", "blue", "blue,black,brown", "R=100,G=200,B=150"),
    ("form", False): ("color=", "color=blue", "color=blue,black,brown", "color=R,100,G,200,B,150"),
    ("form", True): ("color=", "color=blue", "color=blue&color=black&color=brown", "R=100&G=200&B=150"),
    ("spaceDelimited", False): (
        None,
        None,
        "color=blue%20black%20brown",
        "color=R%20100%20G%20200%20B%20150",
    ),
    ("pipeDelimited", False): (None, None, "color=blue%7Cblack%7Cbrown", "color=R%7C100%7CG%7C200%7CB%7C150"),
    ("deepObject", True): (None, None, None, "color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150"),
}


def cells(*styles):
    return [
        pytest.param(
            {"style": style, "explode": explode}, *VALUES[kind], text, id=f"{style}-{explode}-{kind}"
        )
        for (style, explode), row in TABLE.items()
        for kind, text in zip(VALUES, row, strict=True)
        if style in styles and text is not None
    ]


PAIRED = cells("form", "spaceDelimited", "pipeDelimited", "deepObject")


@pytest.mark.parametrize(("style", "schema", "value", "text"), cells("matrix", "label", "simple"))
def test_path(imported, sent, style, schema, value, text):
    reach = imported(one("get", "/paint{color}", parameter("color", "path", schema, **style)))
    assert sent(reach, {"color": value}).target == f"/paint{text}"


@pytest.mark.parametrize(("style", "schema", "value", "text"), PAIRED)
def test_query(imported, sent, style, schema, value, text):
    reach = imported(one("get", "/x", parameter("color", "query", schema, **style)))
    assert sent(reach, {"color": value}).target == f"/x?{text}"


@pytest.mark.parametrize(("style", "schema", "value", "text"), cells("simple"))
def test_header(imported, sent, style, schema, value, text):
    reach = imported(one("get", "/x", parameter("color", "header", schema, **style)))
    assert sent(reach, {"color": value}).headers["color"] == text


@pytest.mark.parametrize(("style", "schema", "value", "text"), cells("form"))
def test_cookie(imported, sent, style, schema, value, text):
    reach = imported(one("get", "/x", parameter("color", "cookie", schema, **style)))
    assert sent(reach, {"color": value}).headers["cookie"] == text.replace("&", "; ")


@pytest.mark.parametrize(("style", "schema", "value", "text"), PAIRED)
def test_form_and_multipart_fields(imported, sent, parts, style, schema, value, text):
    form, multipart = (
        imported(one("post", requestBody=body(fields(color=schema), kind, encoding={"color": style})))
        for kind in (FORM, MULTIPART)
    )
    assert sent(form, {"color": value}).body.decode() == text.replace("%20", "+")
    found = parts(sent(multipart, {"color": value}))
    assert "&".join(f"{name}={content.decode()}" for name, _, _, content in found) == unquote(text)


def test_each_location_has_its_usual_style(imported, sent):
    places = {"p": "path", "q": "query", "h": "header", "c": "cookie"}
    reach = imported(one("get", "/{p}", *(parameter(n, at, VALUES["object"][0]) for n, at in places.items())))
    seen = sent(reach, {name: {"R": 1, "G": 2} for name in places})
    assert (seen.target, seen.headers["h"], seen.headers["cookie"]) == (
        "/R,1,G,2?R=1&G=2",
        "R,1,G,2",
        "R=1; G=2",
    )


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (None, "a,b"),
        ("csv", "a,b"),
        ("ssv", "a%20b"),
        ("tsv", "a%09b"),
        ("pipes", "a%7Cb"),
        ("multi", "a&v=b"),
    ],
)
def test_swaggers_collection_formats(imported, sent, written, text):
    declared = {"name": "v", "in": "query", **listed(), **({"collectionFormat": written} if written else {})}
    assert (
        sent(imported(one("get", "/x", declared, version="2.0")), {"v": ["a", "b"]}).target == f"/x?v={text}"
    )


def test_deep_objects_nest(imported, sent):
    reach = imported(one("get", "/x", parameter("f", schema={"type": "object"}, style="deepObject")))
    seen = sent(reach, {"f": {"a": {"on": True}, "ids": [1, 2], "rows": [{"n": 1}], "none": []}})
    assert unquote(seen.target) == "/x?f[a][on]=true&f[ids][]=1&f[ids][]=2&f[rows][0][n]=1&f[none]="


def test_a_parameter_with_json_content_and_one_that_allows_reserved_characters(imported, sent):
    as_json = {"name": "f", "in": "query", "content": {"application/json": {"schema": listed(NUMBER)}}}
    reach = imported(one("get", "/x", as_json, parameter("u", allowReserved=True)))
    assert sent(reach, {"f": [1, 2], "u": "a/b:c&d=e#f"}).target == "/x?f=%5B1%2C2%5D&u=a/b:c%26d%3De%23f"


def test_separators_inside_values_stay_data(imported, sent):
    reach = imported(
        one(
            "get",
            "/x/{m}",
            parameter("m", "path", listed(), style="matrix", explode=True),
            parameter("q", schema=listed(), explode=False),
            parameter("c", "cookie"),
        )
    )
    seen = sent(reach, {"m": ["a;admin=1", "../b"], "q": ["1,2", "3&x=4"], "c": "v; admin=1\r\n"})
    assert seen.target == "/x/;m=a%3Badmin%3D1;m=..%2Fb?q=1%2C2,3%26x%3D4"
    assert seen.headers["cookie"] == "c=v%3B%20admin=1%0D%0A"


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        (parameter("v", schema=listed(), style="pipeDelimited"), ["a|b"]),
        (parameter("v", schema=listed(), style="spaceDelimited"), ["a b"]),
        (parameter("v", "header", listed()), ["a,b"]),
        (parameter("v", "header"), "a\r\nX-Admin: 1"),
        (parameter("v", schema={"type": "object"}, style="deepObject"), {"a][b": 1}),
        (parameter("v", schema={"type": "object"}), {"owner": "somebody else"}),
        (parameter("v", "path", style="label"), "."),
    ],
)
def test_a_value_that_cannot_be_told_from_its_separators_is_refused(imported, server, declared, value):
    path = "/x/{v}" if declared["in"] == "path" else "/x"
    response = imported(one("get", path, declared, parameter("owner"))).invoke("op", {"v": value})
    assert response.error.code == "invalid_arguments" and not server.seen


def spanning(imported):
    send = {"name": {"in": "path", "allow_reserved": True}}
    overrides = {"op": {"endpoint": {"send": send}}}
    return imported(one("get", "/v1/{name}:peek", parameter("name", "path")), overrides=overrides)


def test_a_path_argument_can_be_allowed_several_segments(imported, sent):
    seen = sent(spanning(imported), {"name": "shelves/a b/books/%2e%2e?#"})
    assert seen.target == "/v1/shelves/a%20b/books/%252e%252e%3F%23:peek"


@pytest.mark.parametrize("name", ["../admin", "a/../../b", "a/./b", "/a", "a//b"])
def test_several_segments_stay_below_the_path(imported, server, name):
    assert spanning(imported).invoke("op", {"name": name}).error.code == "invalid_arguments"
    assert not server.seen
