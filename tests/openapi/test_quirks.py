"""Rules that published documents state, and that would refuse the calls which they describe."""

import pytest

from agent_reach_lc import ReachToolkit
from tests.support.openapi import NUMBER, TEXT, body, fields, one, parameter, ref


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ([fields(cursor=TEXT), fields(limit=NUMBER)], {"cursor": "c"}),
        ([ref("Parcel"), {"allOf": [ref("Parcel"), fields("cover", cover=NUMBER)]}], {"to": "a", "cover": 1}),
        ([NUMBER, {"type": "number"}], 2),
    ],
)
def test_a_value_may_fit_two_options_that_nothing_tells_apart(imported, sent, options, value):
    schemas = {"Parcel": fields("to", to=TEXT)}
    reach = imported(one("post", requestBody=body({"oneOf": options}), schemas=schemas))
    assert sent(reach, {"body": value}).json == value
    assert reach.invoke("op", {"body": ["neither"]}).error.code == "invalid_arguments"


def test_options_that_each_require_their_own_field_exclude_one_another(imported):
    either = {"oneOf": [ref("Link"), fields("html", html=TEXT)]}
    reach = imported(one("post", requestBody=body(either), schemas={"Link": fields("url", url=TEXT)}))
    assert reach.invoke("op", {"body": {"url": "u", "html": "h"}}).error.code == "invalid_arguments"


@pytest.mark.parametrize("rule", [{"format": "date-time"}, {"pattern": "^[0-9]+$"}, {"maxLength": 2}])
def test_a_listed_value_is_allowed_whatever_else_is_said_of_its_text(imported, sent, rule):
    reach = imported(one("get", "/x", parameter("at", schema={**TEXT, "enum": ["now"], **rule})))
    assert sent(reach, {"at": "now"}).target == "/x?at=now"
    assert reach.invoke("op", {"at": "12"}).error.code == "invalid_arguments"


def test_a_number_whose_listed_values_are_all_words_takes_either(imported, sent):
    reach = imported(one("get", "/x", parameter("size", schema={**NUMBER, "enum": ["1 (small)", "large"]})))
    assert "1 (small)" in ReachToolkit(reach).get_tool("op").args["size"]["description"]
    assert [sent(reach, {"size": size}).target for size in (1, "large")] == ["/x?size=1", "/x?size=large"]


def test_a_blank_parameter_or_media_type_is_passed_over(imported, sent):
    blank = one("delete", "/x", parameter("", "header"), parameter("q"), requestBody={"content": {"": {}}})
    seen = sent(imported(blank), {"q": "1"})
    assert (seen.target, seen.body) == ("/x?q=1", b"")


def test_a_media_type_loses_a_malformed_parameter(imported, sent):
    seen = sent(imported(one("post", requestBody=body(TEXT, "text/plain; utf-8"))), {"body": "é"})
    assert (seen.headers["content-type"], seen.body) == ("text/plain", "é".encode())
