"""What generators write, beside or against the specification."""

import pytest

from tests.support.openapi import NUMBER, TEXT, body, fields, one, parameter, ref


@pytest.mark.parametrize("variable", [":id", "{Id}", "{+id}", "{id+}", "{id:int}", "{id=books/*}"])
def test_a_routers_own_variable_finds_its_parameter(imported, sent, variable):
    reach = imported(one("get", f"/x/{variable}", parameter("id", "path", NUMBER)))
    assert sent(reach, {"Id" if "I" in variable else "id": 7}).path == "/x/7"


def test_a_body_that_names_a_base_takes_its_subtypes(imported, sent):
    schemas = {
        "Pet": {**fields("kind", kind=TEXT), "discriminator": {"propertyName": "kind"}},
        "Cat": {"allOf": [ref("Pet"), fields(lives=NUMBER)]},
    }
    reach = imported(one("post", requestBody=body(ref("Pet")), schemas=schemas))
    assert sent(reach, {"body": {"kind": "Cat", "lives": 9}}).json == {"kind": "Cat", "lives": 9}


def test_an_object_is_not_sent_as_a_json_patch(imported, sent):
    kinds = ["application/json-patch+json", "application/merge-patch+json"]
    reach = imported(
        one("patch", "/x", parameter("b", "body", fields(a=TEXT)), version="2.0", consumes=kinds)
    )
    assert sent(reach, {"a": "x"}).headers["content-type"] == kinds[1]


def test_a_pattern_between_slashes_does_not_refuse_everything(imported, sent):
    reach = imported(one("get", "/x", parameter("q", schema={**TEXT, "pattern": "/^[a-z]+$/i"})))
    assert sent(reach, {"q": "Ab"}).query == {"q": "Ab"}
