import base64

import pytest

from agent_reach_lc import RegistryError
from tests.support.openapi import FORM, TEXT, body, document, fields, one, parameter
from tests.support.server import Reply, status

SECRET = "s3cret-value"
SCHEMES = {
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
    "bearer": {"type": "http", "scheme": "Bearer"},
    "basic": {"type": "http", "scheme": "basic"},
    "oidc": {"type": "openIdConnect", "openIdConnectUrl": "https://example.test/"},
    "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "https://example.test/"}}},
}


def secured(*security, parameters=(), schemes=SCHEMES):
    operation = {"operationId": "op", "security": list(security), "parameters": list(parameters)}
    return document({"/x": {"get": operation}}, components={"securitySchemes": schemes})


def credentials_in(seen):
    found = {name: seen.headers.get(name) for name in ("authorization", "x-key", "cookie")}
    return {name: value for name, value in {**found, **seen.query}.items() if value}


@pytest.mark.parametrize(
    ("security", "expected"),
    [
        ([{"header": []}], {"x-key": SECRET}),
        ([{"query": []}], {"key": SECRET}),
        ([{"cookie": []}], {"cookie": f"sid={SECRET}"}),
        ([{"oidc": []}], {"authorization": f"Bearer {SECRET}"}),
        ([{"basic": []}], {"authorization": f"Basic {base64.b64encode(f'{SECRET}:'.encode()).decode()}"}),
        ([{"query": []}, {}, {"bearer": []}], {"authorization": f"Bearer {SECRET}"}),
        ([], {}),
    ],
)
def test_a_secret_is_sent_as_the_scheme_says(imported, sent, security, expected):
    assert credentials_in(sent(imported(secured(*security), auth_ref="secret:key"))) == expected


@pytest.mark.parametrize(
    ("name", "description", "prefix"),
    [
        ("Authorization", 'Keys are prepended with "token" and a space.', "token "),
        ("Authorization", "Send it with the required prefix 'Token'.", "Token "),
        ("Authorization", "Keep the `Bearer ` prefix.", "Bearer "),
        ("Authorization", "For example, Authorization: Bearer {key}", "Bearer "),
        ("Authorization", 'The "token" of your account.', ""),
        ("Authorization", "Your token [see the guide](https://example.test/).", ""),
        ("Authorization", 'Send it without the prefix "Bearer".', ""),
        ("X-Key", 'Every key has the prefix "token".', ""),
    ],
)
def test_a_prefix_that_the_scheme_describes_is_sent(imported, sent, name, description, prefix):
    schemes = {"key": {"type": "apiKey", "in": "header", "name": name, "description": description}}
    reach = imported(secured({"key": []}, schemes=schemes), auth_ref="secret:key")
    assert sent(reach).headers[name.lower()] == prefix + SECRET


def test_each_scheme_may_have_its_own_credential(imported, sent):
    own = {
        "credentials": {
            "mine": {"type": "api_key", "name": "X-Key", "prefix": "Token ", "value": "secret:key"}
        }
    }
    either = secured({"bearer": []}, {"header": []})
    assert credentials_in(sent(imported(either, own, security={"header": "mine"}))) == {
        "x-key": f"Token {SECRET}"
    }
    with pytest.raises(RegistryError, match=r"no security scheme 'heder'\. Did you mean 'header'"):
        imported(either, own, security={"heder": "mine"})
    both = imported(
        secured({"query": [], "header": []}), own, security={"header": "mine", "query": "secret:key"}
    )
    assert "together" in both.skipped[0].message


def test_an_oauth_client_asks_for_the_operations_scope(imported, sent, server):
    token_url = server.on("/token", {"access_token": "t0ken-value", "expires_in": 600})
    client = {"type": "oauth2", "token_url": token_url, "client_id": "me", "client_secret": "secret:key"}
    reach = imported(secured({"oauth": ["pets:read"]}), {"credentials": {"c": client}}, auth_ref="c")
    assert sent(reach).headers["authorization"] == "Bearer t0ken-value"
    assert b"scope=pets%3Aread" in server.to("/token")[0].body


@pytest.mark.parametrize(
    ("declared", "arrives"),
    [
        (one("get", "/x", parameter("token", required=True)), lambda seen: seen.query["token"]),
        (one("get", "/x", parameter("api_key"), security=[]), lambda seen: seen.query["api_key"]),
        (one("get", "/x", parameter("X-Auth-Token", "header")), lambda seen: seen.headers["x-auth-token"]),
        (
            one("get", "/x", parameter("Authorization", "header")),
            lambda seen: seen.headers["authorization"][7:],
        ),
        (
            secured({"query": []}, parameters=[parameter("key", required=True)]),
            lambda seen: seen.query["key"],
        ),
        (
            one("post", requestBody=body(fields("token", token=TEXT), FORM)),
            lambda seen: seen.body.decode().removeprefix("token="),
        ),
    ],
)
def test_a_credential_declared_as_a_parameter_is_filled_and_hidden(imported, server, declared, arrives):
    server.on("/x", lambda seen: {"echo": f"{seen.target} {seen.body} {seen.headers}"})
    reach = imported(declared, auth_ref="secret:key")
    response = reach.invoke("op", {})
    assert reach.tools["op"].parameters["properties"] == {} and arrives(server.seen[0]) == SECRET
    assert response.ok and SECRET not in f"{response.text} {response.data} {response.upstream}"


@pytest.mark.parametrize(
    "declared",
    [
        one("get", "/x", parameter("token", description="The token of the next page.")),
        one("get", "/x", parameter("key")),
        one("get", "/x/{token}", parameter("token", "path")),
        one("post", requestBody=body(fields(api_key=TEXT))),
    ],
)
def test_data_that_is_named_like_a_credential_stays_an_argument(imported, declared):
    tool = imported(declared, auth_ref="secret:key").tools["op"]
    assert len(tool.parameters["properties"]) == 1 and not tool.endpoint.credential_in


def test_the_user_can_name_the_credential_parameters(imported, sent):
    declared = one("get", "/x", parameter("token"), parameter("pass"))
    reach = imported(declared, auth_ref="secret:key", credential_parameters=["pass"])
    assert sent(reach, {"token": "t"}).query == {"token": "t", "pass": SECRET}


def test_an_argument_cannot_replace_the_credential(imported, sent):
    spread = [parameter("c", "cookie", {"type": "object"})]
    reach = imported(secured({"cookie": []}, parameters=spread), auth_ref="secret:key")
    assert sent(reach, {"c": {"sid": "other", "a": "1"}}).headers["cookie"] == f"sid={SECRET}; a=1"


def test_a_scheme_cannot_pick_a_credential_by_its_name(imported, sent):
    own = {"credentials": {"admin": {"type": "bearer", "token": "secret:key"}}}
    schemes = {"admin": SCHEMES["bearer"], "secret:key": SCHEMES["header"]}
    assert (
        credentials_in(sent(imported(secured({"admin": []}, {"secret:key": []}, schemes=schemes), own))) == {}
    )


def test_a_scheme_that_is_declared_and_never_applied_is_still_used(imported, sent):
    declared = one()
    declared["components"]["securitySchemes"] = {"k": {"type": "apiKey", "in": "header", "name": "X-Key"}}
    for keys in ({"auth_ref": "secret:key"}, {"security": {"k": "secret:key"}}):
        assert credentials_in(sent(imported(declared, **keys))) == {"x-key": SECRET}


def test_a_second_credential_goes_in_the_defaults_and_is_hidden(imported, server, monkeypatch):
    monkeypatch.setenv("SECOND_API_KEY", "another-s3cret-value")
    server.on("/x", lambda seen: {"echo": seen.headers["x-key"]})
    reach = imported(
        secured({"query": [], "header": []}),
        security={"query": "secret:key"},
        defaults={"headers": {"X-Key": "${SECOND_API_KEY}"}},
    )
    response = reach.invoke("op", {})
    assert server.seen[0].headers["x-key"] == "another-s3cret-value" and SECRET in server.seen[0].target
    assert response.ok and "s3cret" not in f"{response.text} {response.upstream}"


@pytest.mark.parametrize("refusal", [status(401), Reply(b"<html>Sign in", type="text/html")])
def test_a_document_behind_a_login_gets_the_credential_on_the_base_urls_origin_alone(
    imported, server, other_server, refusal
):
    def guarded(seen):
        return one() if seen.headers.get("authorization") == f"Bearer {SECRET}" else refusal

    assert "op" in imported(server.on("/api", guarded), auth_ref="secret:key").tools
    assert "authorization" not in server.seen[0].headers
    with pytest.raises(RegistryError, match="If it needs a login"):
        imported(other_server.on("/api", guarded), auth_ref="secret:key")
    assert len(other_server.seen) == 1
    with pytest.raises(RegistryError, match="It needs a credential"):
        imported(f"{server.url}/api", auth_ref="secret:absent")
