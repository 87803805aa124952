import json
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.crews.parts import agent, task
from tests.support.entries import entry

URL = "http://127.0.0.1:9/x"


def save(name, **sections):
    Path(name).write_text(json.dumps(sections))
    return name


def test_the_version(cli):
    assert cli("--version").out == f"agent-reach-lc {version('agent-reach-lc')}\n"


@pytest.mark.parametrize("command", ["validate", "list", "lint"])
def test_a_path_adds_to_r_and_replaces_the_variable(cli, monkeypatch, command):
    tools = save("tools.yaml", tools=[entry(URL, description="Track a parcel by its number.")])
    agents = save("agents.yaml", agents={"a": agent(tools="t")})
    monkeypatch.setenv("REACH_REGISTRY", tools)
    assert cli(command, agents, "-r", tools).code == 0
    assert "If they are in another file" in cli(command, agents).err


def test_validate_warns_of_what_is_seldom_meant(cli):
    credentials = {"desk": {"type": "api_key", "value": "secret:desk_key"}}
    tool = entry(f"{URL}/:id", auth_ref="secret:desk")
    ran = cli("validate", save("r.yaml", credentials=credentials, tools=[tool]))
    assert ran.code == 0 and "write auth_ref: desk" in ran.err and "For an argument, write {id}" in ran.err


def test_a_missing_input_says_how_to_give_it(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    crew = save("crew.yaml", agents={"a": agent()}, tasks={"pay": task("a", "Pay {who}.")})
    assert "--input who=VALUE" in cli("crew", "run", crew, "--on", "langchain", "--model", "openai:m").err


def test_check_takes_arguments_as_call_does(cli, server):
    tool = entry(server.on("/one", {"a": 1}), parameters={"id": "string"})
    assert cli("check", "t", "id=A7", tools=[tool]).code == 0
    assert server.seen[0].query == {"id": "A7"}


@pytest.mark.parametrize(
    ("wanted", "verdict", "said"),
    [
        ({"strip_fields": ["owner.email"]}, "unsure", "the reply has `items.owner.email`"),
        ({"strip_fields": ["items.owner.emial"]}, "unsure", "emial"),
        ({"keep_fields": ["total", "id"]}, "unsure", "the reply has `items.id`"),
        ({"keep_fields": ["items.id"], "strip_fields": ["items.owner.email", "token"]}, "ok", ""),
    ],
)
def test_check_finds_paths_that_miss(cli, server, wanted, verdict, said):
    url = server.on("/list", {"total": 1, "items": [{"id": 1, "owner": {"email": "a@example.test"}}]})
    [found] = cli("check", "--json", tools=[entry(url, return_schema=wanted)]).json
    assert found["verdict"] == verdict and said in found["detail"]


def test_suggest_claims_no_saving_when_it_keeps_every_field(cli, server):
    url = server.on("/rows", [{"id": n, "title": f"Item {n}"} for n in range(50)])
    assert cli("suggest", "t", tools=[entry(url)]).out == "This reply has no fields worth leaving out.\n"
