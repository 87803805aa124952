import io
import sys
from pathlib import Path

import pytest

from agent_reach_lc.demo.services import SampleServices
from tests.support.entries import entry, post
from tests.support.model import call, last_result
from tests.support.server import DROP, status

REGISTRIES = Path(__file__).parents[2] / "registries"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_with_no_registry_it_says_how_to_name_one(cli):
    ran = cli("list")
    assert (ran.code, ran.err) == (2, "There is no reach.yaml here. Name a registry with -r.\n")


def test_list_shows_kinds_and_arguments_and_no_control_sequence(cli):
    tools = [
        entry(
            "http://a.example/",
            "find",
            description="Find \x1b[2J it.",
            parameters={"q": "string", "n?": "int"},
        ),
        post("http://a.example/", "send", domain="mail"),
    ]
    ran = cli("list", tools=tools)
    assert ran.out.splitlines()[1].split(maxsplit=2) == ["find", "read", r"Find \u001b[2J it. (q, n?)"]
    [listed] = cli("list", "--domain", "mail", "--json").json
    assert (listed["tool_id"], listed["read_only"]) == ("send", False)


def test_validate_names_each_mistake_with_its_line(cli):
    Path("bad.yaml").write_text(
        "tools:\n- tool_id: a\n  description: A.\n  endpoint: ftp://x\n  timout_ms: 5\n"
    )
    ran = cli("validate", "bad.yaml", "--json")
    assert (ran.code, [problem["line"] for problem in ran.json["problems"]]) == (1, [4, 5])
    assert (
        "bad.yaml:5: tool 'a': unknown key 'timout_ms'. Did you mean 'timeout_ms'?"
        in cli("validate", "bad.yaml").err
    )
    assert cli("validate", tools=[entry("http://a.example/")]).code == 0


def test_call_converts_text_by_the_schema(cli, server):
    tools = [
        post(
            server.on("/x", {"done": "是"}), parameters={"code": "string", "n": "integer", "tags": ["string"]}
        )
    ]
    ran = cli("call", "t", "code=007", "n=3", '{"tags": ["a"]}', tools=tools)
    assert (ran.code, ran.out) == (0, '{"done":"是"}\n')
    assert server.seen[0].json == {"code": "007", "n": 3, "tags": ["a"]}


@pytest.mark.parametrize("words", [["loose"], ["{broken"], ["a=1", "a=2"]])
def test_call_refuses_arguments_that_it_cannot_read(cli, server, words):
    assert cli("call", "t", *words, tools=[post(server.url)]).code == 2
    assert not server.seen


@pytest.mark.parametrize(
    ("reply", "keys", "options", "code", "sends"),
    [
        (status(400), {}, [], 1, 1),
        (DROP, {}, [], 3, 1),
        ({}, {"requires_approval": True}, [], 4, 0),
        ({}, {"requires_approval": True}, ["--approve"], 0, 1),
        ({}, {}, ["--writes", "deny"], 1, 0),
        ({}, {}, ["--writes", "dry_run"], 0, 0),
    ],
)
def test_the_exit_code_tells_the_outcome(cli, server, reply, keys, options, code, sends):
    ran = cli("call", "t", *options, tools=[post(server.on("/x", reply), **keys)])
    assert (ran.code, len(server.seen)) == (code, sends)


@pytest.mark.parametrize(("typed", "sends"), [("y\n", 1), ("n\n", 0), ("\n", 0), ("", 0)])
def test_a_person_approves_at_the_terminal(cli, server, monkeypatch, typed, sends):
    monkeypatch.setattr(sys, "stdin", Terminal(typed))
    ran = cli("call", "t", "to=x", tools=[post(server.url, requires_approval=True)])
    assert 'Run t with {"to":"x"}?' in ran.err
    assert len(server.seen) == sends


def test_an_unknown_write_is_held_listed_and_resolved(cli, server, store):
    pay = ("call", "t", "amount=5", "--store", store)
    assert cli(*pay, tools=[post(server.on("/pay", DROP, {"paid": 5}))]).code == 3
    assert (cli(*pay).code, len(server.seen)) == (3, 1)
    [write] = cli("writes", "list", "--json", "--store", store).json
    assert cli("writes", "resolve", "nothing", "--happened", "--store", store).code == 1
    assert cli("writes", "resolve", write["id"], "--not-happened", "--store", store).code == 0
    assert (cli(*pay).out, len(server.seen)) == ('{"paid":5}\n', 2)


def test_a_mistyped_store_is_not_taken_for_an_empty_one(cli):
    assert cli("writes", "list", "--store", "sqlite:///typo.db").code == 2
    assert not Path("typo.db").exists()


def test_a_cut_result_is_read_back_by_its_principal(cli, server, store):
    url = server.on("/rows", [{"id": n, "name": f"row {n}"} for n in range(5000)])
    handle = cli("call", "t", "--json", "--store", store, "--principal", "u1", tools=[entry(url)]).json[
        "handle"
    ]
    assert cli("read", handle, "[-1].name", "--store", store, "--principal", "u1").out == "row 4999\n"
    assert cli("read", handle, "--store", store, "--principal", "u2").code == 1


def test_suggest_proposes_fields_and_sends_no_write(cli, server):
    rows = [{"id": n, "title": f"Item {n}", "avatar_url": f"https://a.example/{n:040}"} for n in range(30)]
    ran = cli("suggest", "t", tools=[entry(server.on("/rows", rows)), post(server.url, "w")])
    assert "- title" in ran.out and "avatar_url" not in ran.out and "saved" in ran.out
    assert (cli("suggest", "w").code, len(server.seen)) == (1, 1)


def test_discovery_learns_and_forgets(cli, store):
    tools = [
        entry("http://a.example/", "weather", description="查询城市的实时天气"),
        entry("http://a.example/", "parcel", description="Track a parcel by its number."),
    ]
    assert cli("discover", "天气", "--json", tools=tools).json[0]["tool_id"] == "weather"
    umbrella = ("discover", "need an umbrella", "--store", store)
    assert cli(*umbrella).code == 1
    assert cli("learned", "add", "do I need an umbrella", "weather", "--store", store).code == 0
    assert cli(*umbrella).out.splitlines()[1].startswith("weather")
    assert "do I need an umbrella" in cli("learned", "list", "--store", store).out
    assert cli("learned", "forget", "--tool", "weather", "--store", store).out == "Forgotten: 1.\n"
    assert cli(*umbrella).code == 1


def test_lint_exits_with_its_advice(cli):
    ran = cli(
        "lint",
        "--json",
        tools=[entry("http://a.example/", "delete_user", description="Delete a user's account.")],
    )
    assert ran.code == 1
    assert "get-looks-like-write" in [advice["rule"] for advice in ran.json]


def test_ask_runs_an_agent(cli, server, scripted, monkeypatch):
    model = scripted(call("t"), last_result)
    monkeypatch.setenv("OPENAI_BASE_URL", model.settings["base_url"])
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    ran = cli("ask", "How warm?", "--model", "openai:gpt-4o", tools=[entry(server.on("/w", {"celsius": 21}))])
    assert (ran.code, ran.out) == (0, '{"celsius":21}\n')
    assert "-> t [success]" in ran.err


def test_the_demo_shows_its_scenes(cli):
    ran = cli("demo")
    assert ran.code == 0
    for told in ("scripted", "retries: 1", "fallback", "really holds: 1."):
        assert told in ran.out


@pytest.mark.parametrize("name", ["quickstart", "production", "capabilities"])
def test_an_example_does_what_its_comment_says(cli, monkeypatch, name):
    path = REGISTRIES / f"{name}.yaml"
    words = path.read_text("utf-8").partition("reach call ")[2].partition(" -r ")[0].split()
    with SampleServices() as services:
        monkeypatch.setenv("DEMO_URL", services.url)
        ran = cli("call", *words, "-r", path)
    assert ran.code == 0, ran
