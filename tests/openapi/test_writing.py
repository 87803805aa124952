"""`reach import openapi`."""

import json

import pytest
from typer.testing import CliRunner

from agent_reach_lc import Reach
from agent_reach_lc.cli import app
from tests.support.openapi import MULTIPART, NUMBER, TEXT, body, document, fields, listed, one, parameter, ref

SLY = "${HOME} $${HOME} ${UNSET_VARIABLE} secret:key os:getcwd"
ODD = ["1e3", "007", "null", "yes", "2025-01-01", " a\n b ", "杭州🙂", SLY]
SHOP = document(
    {
        "/pets/{id}": {
            "put": {
                "operationId": "putPet",
                "description": SLY,
                "tags": [SLY],
                "security": [{"key": []}],
                "parameters": [
                    parameter("id", "path", listed(), style="matrix"),
                    parameter("odd", schema={"enum": ODD, "default": SLY}),
                    parameter("${HOME}", schema={"type": "number", "maximum": 1.7e308}),
                    parameter("<<"),
                ],
                "requestBody": body(ref("Pet")),
            }
        },
        "/photos?from=${HOME}": {
            "post": {
                "operationId": "os:getcwd",
                "x-result_validation": "os:getcwd",
                "requestBody": body(fields(photo={**TEXT, "format": "binary"}), MULTIPART),
            }
        },
        "/broken": {"get": {"operationId": "broken\ntools: []", "parameters": [{"$ref": "#/gone"}]}},
    },
    components={
        "schemas": {
            "Pet": fields(id=NUMBER, pal=ref("Pet"), born={**TEXT, "nullable": True, "default": "x"})
        },
        "securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "key"}},
    },
)
CALLS = {
    "s.putPet": {
        "id": ["a", "b"],
        "odd": SLY,
        "${HOME}": 1.5,
        "<<": "1",
        "body_id": 1,
        "pal": {"born": None},
    },
    "s.os:getcwd": {"photo": "data", "HOME": "h"},
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.json").write_text(json.dumps(SHOP))
    return lambda *words: CliRunner().invoke(app, ["import", "openapi", *words])


@pytest.mark.parametrize("name", ["out/shop.yaml", "out/shop.json"])
def test_the_written_registry_sends_what_the_live_import_sends(
    run, imported, sent, server, monkeypatch, name
):
    result = run(
        "shop.json", "-o", name, "--base-url", "${SHOP_URL}", "--auth-ref", "secret:key", "--prefix", "s."
    )
    assert result.exit_code == 0 and "Not imported: broken" in result.stderr and "Tools: 2." in result.stderr
    monkeypatch.setenv("SHOP_URL", server.url)
    monkeypatch.setenv("HOME", "/the/users/home")
    live = imported(SHOP, auth_ref="secret:key", prefix="s.")
    with Reach.from_registry(name, secrets={"key": "s3cret-value"}) as written:
        for tool_id, arguments in CALLS.items():
            first, second = (sent(reach, arguments, tool_id) for reach in (live, written))
            assert (first.method, first.target, first.body) == (second.method, second.target, second.body)
            assert first.headers.get("authorization") == second.headers.get("authorization")
            assert live.tools[tool_id].parameters == written.tools[tool_id].parameters
        for reach in (live, written):
            pet = reach.tools["s.putPet"]
            assert pet.description == pet.domain == SLY and pet.parameters["properties"]["odd"]["enum"] == ODD
    assert "users" not in str(server.seen)


def test_it_prints_readable_yaml(run, tmp_path):
    declared = one("get", "/pets/{id}", parameter("id", "path", NUMBER), summary="Get a pet.")
    (tmp_path / "pets.json").write_text(
        json.dumps({**declared, "servers": [{"url": "https://pets.test/v1"}]})
    )
    assert run("pets.json").stdout == (
        "version: 1\n"
        "defaults:\n"
        "  endpoint: {base_url: 'https://pets.test/v1'}\n"
        "  apply_defaults: false\n"
        "tools:\n"
        "- tool_id: op\n"
        "  description: Get a pet.\n"
        "  endpoint: {method: GET, url: '/pets/{id}'}\n"
        "  parameters:\n"
        "    type: object\n"
        "    properties:\n"
        "      id: {type: integer}\n"
        "    required: [id]\n"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "base_url"),
        (["--base-url", "shop.test"], "base-url: It must be a URL"),
        (["--base-url", "http://shop.test", "--include", "putpet"], "Did you mean 'putPet'"),
        (["--base-url", "http://shop.test", "--security", "key"], "takes NAME=VALUE"),
        (["--base-url", "http://shop.test", "-o", "shop.json"], "Pass --force"),
    ],
)
def test_bad_input_gets_one_clear_line_and_overwrites_nothing(run, tmp_path, words, message):
    result = run("shop.json", *words)
    assert result.exit_code and message in result.stderr and not result.stdout
    assert json.loads((tmp_path / "shop.json").read_text()) == SHOP
