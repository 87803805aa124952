"""From the reply to the model's text: fields, adapters, validation, health, drift and fallbacks."""

import json

import pytest

from agent_reach_lc import RegistryError
from tests.support.entries import codes, entry, post
from tests.support.server import DROP, Reply, closed_port_url, status


def test_keep_and_strip_run_through_lists_and_dotted_keys(make, server):
    reply = {
        "stops": [{"city": "A", "gps": 1, "by": {"n": 1, "ssn": 2}}, {"gps": 2}],
        "a.b": {"c": 0, "d": 1},
        "x": "y" * 400,
    }
    fields = {"keep_fields": ["stops.city", "stops.by", "a.b.c"], "strip_fields": ["stops.by.ssn"]}
    response = make(entry(server.on("/", reply), return_schema=fields)).invoke("t")
    assert (
        response.data
        == json.loads(response.text)
        == {"stops": [{"city": "A", "by": {"n": 1}}, {}], "a.b": {"c": 0}}
    )
    assert response.tokens_saved > 30 and not response.warnings


def test_fields_that_match_nothing_are_never_silent(make, server):
    fields = {"keep_fields": ["items.id"], "strip_fields": ["private"]}
    reach = make(entry(server.on("/", {"rows": [1], "private": 1}, {"items": []}), return_schema=fields))
    missed = reach.invoke("t")
    assert (missed.status, codes(missed)) == ("partial", ["no_fields_matched"])
    assert "rows" in missed.text and "private" not in missed.text
    assert reach.invoke("t").text == '{"items":[]}'


def test_a_mistyped_path_is_told_to_the_owner_and_an_optional_one_is_not(make, server):
    reply = [{"id": 1, "state": "open", "created_at": 5, "user": {"login": "u"}, "tag": 1}]
    fields = {"keep_fields": ["id", "stat", "closed_at", "login", "tag", "tags"]}
    response = make(entry(server.on("/", reply), return_schema=fields)).invoke("t")
    assert response.warnings == [
        "mistyped_field: `stat` matches nothing, but the reply has `state`.",
        "mistyped_field: `login` matches nothing, but the reply has `user.login`.",
    ]
    assert response.status == "success" and json.loads(response.text) == response.data


@pytest.mark.parametrize(
    ("path", "reply", "left"),
    [
        (
            "user.ssn",
            [{"user": {"ssn": "S3"}}, {"user": {"SSN": "S3", "n": 1}}],
            [{"user": {}}, {"user": {"n": 1}}],
        ),
        ("api_key", {"apiKey": "S3", "Api-Key": "S3", "n": 1}, {"n": 1}),
        ("a", {"a": "S3", "A": 1}, {"A": 1}),
    ],
)
def test_a_stripped_key_goes_in_any_letter_case(make, server, path, reply, left):
    response = make(entry(server.on("/", reply), return_schema={"strip_fields": [path]})).invoke("t")
    assert (response.data, response.warnings) == (left, [])


NEAR_MISSES = [
    ("pasword", {"password": "S3", "n": 1}, {"n": 1}),
    ("emial", {"email": "S3", "n": 1}, {"n": 1}),
    ("passward", {"password": "S3", "n": 1}, {"n": 1}),
    ("users.email", {"user": {"email": "S3", "n": 1}}, {"user": {"n": 1}}),
    (
        "owner.email",
        {
            "items": [{"n": 1}, {"owner": {"Email": "S3"}}],
            "by": {"17": {"owner": {"email": "S3"}}},
            "email": 2,
        },
        {"items": [{"n": 1}, {"owner": {}}], "by": {"17": {"owner": {}}}, "email": 2},
    ),
]


@pytest.mark.parametrize(("path", "reply", "left"), NEAR_MISSES)
def test_a_strip_path_that_nearly_matches_hides_the_field_and_says_so(make, server, path, reply, left):
    reach = make(entry(server.on("/", reply), return_schema={"strip_fields": [path, "token"]}))
    for response in (reach.invoke("t"), reach.invoke("t")):
        assert (response.data, codes(response)) == (left, ["mistyped_field", "field_hidden"])
        assert "was removed" in response.text and "S3" not in response.text and path not in response.text
    [event] = reach.events()
    assert event.message.startswith(f"`{path}` matches nothing")


@pytest.mark.parametrize(
    ("path", "key"), [("_id", "id"), ("token", "taken"), ("secret", "secretary"), ("over15mph", "over45mph")]
)
def test_another_word_is_not_removed_on_a_guess(make, server, path, key):
    response = make(entry(server.on("/", {key: 1}), return_schema={"strip_fields": [path]})).invoke("t")
    assert (response.data, codes(response)) == ({key: 1}, ["mistyped_field"])


@pytest.mark.parametrize(("path", "reply", "left"), NEAR_MISSES)
def test_a_near_miss_is_hidden_in_an_error_and_in_a_fallback(make, server, path, reply, left):
    hiding = {"return_schema": {"strip_fields": [path]}}
    reach = make(
        entry(server.on("/refuses", status(400, reply)), "refuses", **hiding),
        entry(closed_port_url(), "down", fallback={"tool": "mirror"}, **hiding),
        entry(server.on("/mirror", reply), "mirror"),
    )
    assert reach.invoke("refuses").error.message.endswith(json.dumps(left, separators=(",", ":")))
    stood_in = reach.invoke("down")
    assert stood_in.data == left and "was removed" in stood_in.text and "S3" not in stood_in.text


def test_a_path_that_both_a_tool_and_its_fallback_strip_is_no_near_miss(make, server):
    hiding = {"return_schema": {"strip_fields": ["url"]}}
    mirror = entry(server.on("/", {"url": 1, "user": {"url": 2}}), "mirror", **hiding)
    response = make(entry(closed_port_url(), fallback={"tool": "mirror"}, **hiding), mirror).invoke("t")
    assert (response.data, codes(response)) == ({"user": {"url": 2}}, ["fallback"])


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        ({"id": 1, "patients": {"p17": {"diagnosis": 1}}}, {"strip_fields": ["patients", "diagnosis"]}),
        ([{"id": 1, "names": 2}, {"id": 2, "name": "b"}], {"keep_fields": ["id", "name"]}),
        ({"id": 1, "address1": "a"}, {"keep_fields": ["id", "address2"]}),
        ({"a.b": 1, "c": {"a": {"b": 2}}}, {"keep_fields": ["a.b"]}),
        ({"user": {"link": 1}, "links": 2}, {"strip_fields": ["$.link"]}),
        ([{"user": {"url": 1}}, {"url": 2}], {"strip_fields": ["url"]}),
        ({"by": {"link": 1}, "links": 2}, {"strip_fields": ["link"], "keep_fields": ["by.link", "links"]}),
        ({"n": 1, "user": {"url": 1}}, {"strip_fields": ["url"], "keep_fields": ["n"]}),
    ],
)
def test_a_sound_path_raises_no_alarm(make, server, reply, wanted):
    assert make(entry(server.on("/", reply), return_schema=wanted)).invoke("t").warnings == []


def test_json_returned_as_text_is_stripped_too(make):
    reach = make(entry(lambda: '{"a": 1, "ssn": 2}', return_schema={"strip_fields": "ssn"}))
    assert reach.invoke("t").data == {"a": 1}


def test_a_json_schema_selects_fields_and_limits_items(make, server):
    rows = {"type": "array", "maxItems": 10, "items": {"type": "object", "properties": {"id": {}}}}
    url = server.on("/", {"rows": [{"id": n, "noise": 1} for n in range(11)], "noise": 1})
    reach = make(
        entry(url, return_schema={"type": "object", "properties": {"rows": rows}, "max_tokens": 500}),
        entry(url, "few", return_schema={"max_items": 2}),
    )
    response = reach.invoke("t")
    assert response.data == {"rows": [{"id": n} for n in range(10)]} and "has 11 items" in response.text
    assert len(reach.invoke("few").data["rows"]) == 2


def test_adapters_as_mappings(make, server):
    adapters = {
        "request": {"cityName": "city", "opt": {"n": "days"}, "note": "note", "v": "`2`"},
        "response": {"temp": "data.tempC", "names": "data.rows[].n"},
    }
    url = server.on("/", {"data": {"tempC": 3, "rows": [{"n": "a"}]}}, {"moved": 1})
    reach = make(post(url, adapters=adapters))
    assert reach.invoke("t", {"city": "Oslo", "note": None}).data == {"temp": 3, "names": ["a"]}
    assert server.seen[0].json == {"cityName": "Oslo", "note": None, "v": 2}
    assert codes(reach.invoke("t", {"city": "Oslo"})) == ["no_fields_matched"]


def test_adapters_as_functions(make, server):
    async def unwrap(reply):
        return reply["data"]

    adapters = {"request": lambda arguments: {"q": arguments["city"].upper()}, "response": "unwrap"}
    url = server.on("/", {"data": [1]}, {"other": "PRIVATE"})
    reach = make(
        entry(url, adapters=adapters), post(url, "w", adapters=adapters), functions={"unwrap": unwrap}
    )
    assert reach.invoke("t", {"city": "oslo"}).data == [1] and server.seen[0].query == {"q": "OSLO"}
    read, write, unsent = (
        reach.invoke("t", {"city": "x"}),
        reach.invoke("w", {"city": "x"}),
        reach.invoke("w"),
    )
    assert [read.status, write.status, unsent.error.code] == ["failed", "partial", "adapter_failed"]
    assert "PRIVATE" not in read.text + write.text and len(server.seen) == 3


@pytest.mark.parametrize("rule", ["success", lambda reply: reply["success"]])
def test_a_200_that_fails_validation_is_failed_and_not_cached(make, server, rule):
    url = server.on("/", {"success": False, "msg": "no quota", "row": "PRIVATE"}, {"success": True})
    reach = make(entry(url, result_validation=rule, cache={"ttl_s": 60}))
    failed = reach.invoke("t")
    assert (failed.status, failed.data) == ("failed", None)
    assert "no quota" in failed.text and "PRIVATE" not in failed.text
    assert reach.invoke("t").source == "live"


@pytest.mark.parametrize(
    ("reply", "is_poor"),
    [
        (Reply(b""), True),
        ({}, True),
        (Reply(b"<html><title>502 Bad Gateway</title></html>", type="text/html"), True),
        (Reply("天气晴朗，适合出行".encode("gbk"), type="text/plain"), True),
        (Reply("天气晴朗".encode().decode("latin-1").encode(), type="text/plain"), True),
        (Reply("系统繁忙，请稍后再试".encode(), type="text/plain"), True),
        ([], False),
        ({"title": "Fix the internal server error", "name": "Zoë Åberg à São Paulo"}, False),
        (
            Reply(b"<html><title>500 recipes for the winter</title><p>Soup</p></html>", type="text/html"),
            False,
        ),
    ],
)
def test_the_health_check(make, server, reply, is_poor):
    response = make(entry(server.on("/", reply))).invoke("t")
    assert (response.status, codes(response)) == (
        ("partial", ["low_quality"]) if is_poor else ("success", [])
    )
    assert ("low_quality" in response.text) == is_poor


def test_drift_names_what_moved_to_the_owner_alone(make, server):
    url = server.on("/", {"state": "ok", "reviewerInfo": {"name": "Li"}})
    reach = make(entry(url, output_example={"state": "ok", "reviewer_name": "Wang"}))
    response = reach.invoke("t")
    assert "`reviewer_name` moved to `reviewerInfo.name`" in response.warnings[0]
    assert response.status == "success" and "drift" not in response.text
    assert [event.kind for event in reach.events()] == ["drift"] and not reach.invoke("t").warnings


def test_drift_is_measured_from_a_stored_snapshot(make, server, store):
    url = server.on("/", *[{"rows": [{"id": 1, "eta": 2}], "n": 1}] * 20, {"rows": [{"id": 1}], "n": 1})
    learner = make(entry(url), store=store)
    assert not any(learner.invoke("t").warnings for _ in range(20))
    later = make(entry(url), store=store)
    assert [later.invoke("t").warnings for _ in range(4)] == [
        [],
        [],
        ["drift: The reply's shape changed: `rows.eta` is gone."],
        [],
    ]


def test_optional_fields_empty_lists_and_maps_raise_no_alarm(make, server):
    def reply(n):
        rows = [{"id": 1, "note": "x"}, {"id": 2}][: n % 3]
        extra = {"coupon": "c"} if n % 7 else {}
        return {
            "rows": rows,
            "owner": {"name": "a"} if n % 5 else None,
            "by_day": {f"2027-01-{n}": 1},
            **extra,
        }

    reach = make(entry(server.on("/", *map(reply, range(1, 80))), output_example=reply(2)))
    assert not any(reach.invoke("t").warnings for _ in range(79))


def test_a_fallback_tool_passes_its_own_checks_and_then_the_first_tools_strip(make, server):
    first = entry(
        server.on("/down", status(503)),
        parameters={"q": "string", "unit": {"type": "string", "default": "c"}},
        return_schema={"strip_fields": ["ssn"]},
        fallback={"tool": "mirror", "message": "Tracking is down."},
    )
    schema = {"q": {"type": "string", "maxLength": 3}}
    mirror = entry(
        server.on("/up", {"a": 1, "ssn": 2, "b": 3}),
        "mirror",
        parameters=schema,
        return_schema={"strip_fields": "b"},
    )
    reach = make(first, mirror)
    response = reach.invoke("t", {"q": "abc"})
    assert (response.status, response.source, response.data, response.tool_id) == (
        "success",
        "fallback",
        {"a": 1},
        "t",
    )
    assert "mirror" in response.text and len(server.to("/down")) == 3
    refused = reach.invoke("t", {"q": "too long"})
    assert refused.status == "failed" and "Tracking is down." in refused.text and len(server.to("/up")) == 1


def test_a_4xx_and_an_unknown_write_run_no_fallback_tool(make, server):
    reach = make(
        entry(server.on("/404", status(404)), fallback={"tool": "read", "agent": "a"}),
        post(server.on("/drop", DROP), "lost", fallback="write"),
        post(closed_port_url(), "unsent", fallback={"tool": "write", "arguments": {"sum": "n"}}),
        entry(f"{server.url}/spare", "read"),
        post(f"{server.url}/spare", "write"),
        registry={"agents": {"a": {"capability": "Helps."}}},
    )
    assert reach.invoke("t").fallback_agent is None and reach.invoke("lost").status == "unknown"
    assert not server.to("/spare")
    assert reach.invoke("unsent", {"n": 5}).source == "fallback" and server.to("/spare")[0].json == {"sum": 5}


def test_a_fallback_must_keep_the_users_to_their_own_rows(make, server):
    bound = entry(
        closed_port_url(), parameters={"owner": "string"}, bind={"owner": "principal.id"}, fallback="spare"
    )
    with pytest.raises(RegistryError, match="would not be held to principal"):
        make(bound, entry(server.url, "spare", parameters={}))
    for spare in (
        {"parameters": {"owner": "string"}},
        {"parameters": {"user": "string"}, "bind": {"user": "principal.id"}},
    ):
        assert make(bound, entry(server.url, "spare", **spare)).invoke("t", principal="ann").ok
    assert [sent.query for sent in server.seen] == [{"owner": "ann"}, {"user": "ann"}]
