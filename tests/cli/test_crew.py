import json
import sys
from pathlib import Path

import pytest

from agent_reach_lc.demo.services import SampleServices
from tests.crews.parts import agent, by_role, seen_by, task
from tests.support.entries import post
from tests.support.model import FAIL, call
from tests.support.server import DROP, status

EXAMPLE = Path(__file__).parents[2] / "registries" / "crew.yaml"


@pytest.fixture
def model_for(scripted, monkeypatch):
    def start(*moves):
        model = scripted(*moves)
        monkeypatch.setenv("OPENAI_BASE_URL", model.settings["base_url"])
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        monkeypatch.setenv("REACH_MODEL", "openai:gpt-4o")
        return model

    return start


def save_crew(tool, **keys):
    source = {
        "tools": [tool],
        "agents": {"a": agent(tools="t", **keys)},
        "tasks": {"pay": task("a", "Pay {who}.")},
    }
    Path("crew.yaml").write_text(json.dumps(source))


@pytest.mark.parametrize("engine", ["crewai", "langchain"])
def test_the_example_runs_as_its_comment_says(cli, model_for, monkeypatch, engine):
    order = {"state": "delayed", "product": "backpack", "total": 93.4}
    submit = call("expenses_submit", purpose="refund", amount=93.4)
    model = model_for(
        by_role(
            clerk=(call("orders_get", order_id="A-1097"), order),
            accountant=(submit, call("expenses_status", number="EX-2001")),
            deputy=(submit, {"claim": "EX-2001", "approval": "not checked"}),
            writer="Your refund is on its way.",
        )
    )
    with SampleServices() as services:
        monkeypatch.setenv("DEMO_URL", services.url)
        ran = cli("crew", "run", EXAMPLE, "--input", "order_id=A-1097", "--on", engine)
    assert ran.code == 0 and len(services.claims) == 1, ran
    assert ran.out.startswith("Your refund is on its way.\nWarning: degraded") and "EX-2001" in ran.out
    for told in (
        "[look_up] -> orders.get [success]",
        "accountant gave no answer (tool_down)",
        "started by writer",
    ):
        assert told in ran.err
    assert "93.4" not in seen_by(model, "writer")


@pytest.mark.parametrize(
    ("reply", "keys", "code", "told"),
    [
        ({"id": 1}, {}, 0, "success"),
        (status(403), {}, 1, "failed"),
        (DROP, {}, 3, "unknown"),
        ({}, {"requires_approval": True}, 4, "pending"),
    ],
)
def test_the_exit_code_follows_the_writes_and_not_the_models_word(
    cli, model_for, server, reply, keys, code, told
):
    model = model_for(call("t"), "Paid.")
    save_crew(post(server.on("/", reply), **keys), crewai={"verbose": True})
    ran = cli("crew", "run", "crew.yaml", "-i", "who=a=b", "--json")
    assert (ran.code, ran.json["output"], ran.json["writes"][0]["status"]) == (code, "Paid.", told)
    assert "Pay a=b." in model.text()


def test_a_crew_that_fails_still_lists_its_writes(cli, model_for, server):
    model_for(call("t"), FAIL)
    save_crew(post(server.on("/", {"id": "\x1b[2J7"})))
    ran = cli("crew", "run", "crew.yaml", "-i", "who=x")
    assert ran.code == 1 and "The task 'pay' failed" in ran.err and "scripted failure" in ran.err
    assert "success" in ran.out and "\x1b" not in ran.out + ran.err


@pytest.mark.parametrize(("words", "told"), [((), "{who} is not among"), (("-i", "who"), "name=value")])
def test_bad_inputs_cost_no_model_call(cli, model_for, server, words, told):
    model = model_for("Never.")
    save_crew(post(server.url))
    ran = cli("crew", "run", "crew.yaml", *words)
    assert ran.code == 2 and told in ran.err and not model.requests


def test_show_and_validate_need_no_model(cli):
    shown = cli("crew", "show", EXAMPLE)
    assert "order_id from inputs, state from look_up" in shown.out and "(routed)" in shown.out
    assert "Tasks: 3. Inputs: order_id." in cli("validate", EXAMPLE).out


def test_validate_reads_a_stock_folder(cli):
    Path("config").mkdir()
    Path("config/agents.yaml").write_text("a: {role: R, goal: G, backstory: B, verbos: true}")
    Path("config/tasks.yaml").write_text("t: {description: D, expected_output: E, agent: a}")
    ran = cli("validate", ".")
    assert ran.code == 0 and "agents.yaml:1: agent 'a': CrewAI ignores the key 'verbos'" in ran.err
    Path("config/tasks.yaml").write_text("t:\n  description: D\n  agent: b")
    ran = cli("validate", "config")
    assert ran.code == 1 and "tasks.yaml:3: task 't': the agent 'b' does not exist" in ran.err


def test_the_demo_has_a_crew_only_with_the_extra(cli, monkeypatch):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", "restored afterwards")
    ran = cli("demo")
    assert "(degraded)" in ran.out and "Writes on record: 1. New claims at the service: 1." in ran.out
    monkeypatch.setitem(sys.modules, "crewai", None)
    ran = cli("demo")
    assert ran.code == 0 and 'needs the "crewai" extra' in ran.out and "degraded" not in ran.out
