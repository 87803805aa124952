"""Ways in which an agent could see too much, or a bad answer could pass for a good one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import ReachRouter, RegistryError
from agent_reach_lc.teams.contracts import format_note
from tests.support.model import FAIL, call
from tests.support.server import status
from tests.teams.replies import cut_off, garbled_call

TASK = "Pay the invoices."


def test_a_fallback_with_a_schema_is_not_shown_the_history_of_an_agent_with_none(team, cast):
    model = cast(cashier=[FAIL], spare=["Done."])
    spare = {"capability": "Stands in.", "input_schema": {"question": "string"}}
    router = ReachRouter(team(cashier={"fallback": "spare"}, spare=spare), model=model.chat())
    assert router.invoke({"input": TASK, "chat_history": [("user", "MARKER")]})["degraded"]
    assert TASK in model.of("spare") and "MARKER" not in model.of("spare")


def test_a_later_write_does_not_hide_another_that_failed(team, cast, server):
    reach = team()
    server.on("/pay", status(422), {"paid": True})
    model = cast(cashier=[call("pay", n=1), call("pay", n=2), "Both are paid."])
    result = ReachRouter(reach, model=model.chat()).invoke(TASK)
    assert result["status"] == "partial" and result["warnings"][0].startswith("write_failed:")


def test_a_call_that_is_not_json_is_asked_for_again(team, cast, server):
    model = cast(cashier=[garbled_call("pay"), call("pay", n=1), "Paid."])
    result = ReachRouter(team(), model=model.chat()).invoke(TASK)
    assert (result["status"], result["output"], len(server.to("/pay"))) == ("success", "Paid.", 1)


def test_a_model_that_keeps_garbling_its_calls_has_failed(team, cast):
    model = cast(cashier=[garbled_call("pay")])
    result = ReachRouter(team(), model=model.chat()).invoke(TASK)
    assert (result["status"], result["setbacks"][0]["reason"]) == ("failed", "model_failed")
    assert len(model.requests) == 3


def test_an_answer_that_was_cut_off_goes_to_the_fallback(team, cast):
    model = cast(cashier=[cut_off("The total is 12")], translator=["The total is 1200."])
    result = ReachRouter(team(cashier={"fallback": "translator"}), model=model.chat()).invoke(TASK)
    assert (result["output"], result["setbacks"][0]["reason"]) == ("The total is 1200.", "doubtful_output")


def test_a_target_may_have_a_field_named_output(make):
    answer, schema = {"output": "x", "score": 1}, {"output": "string", "score": "number"}
    agent = {"capability": "Scores.", "target": lambda task: answer, "output_schema": schema}
    assert ReachRouter(make(registry={"agents": {"a": agent}})).invoke("Score it.")["data"] == answer


def test_a_fallback_that_could_never_be_given_its_fields_is_a_load_error(team):
    cashier = {"input_schema": {"question": "string"}, "fallback": "translator"}
    team(cashier=cashier, translator={"input_schema": {"text": "string"}})
    with pytest.raises(RegistryError, match="its fallback 'translator' needs 'pages'"):
        team(cashier=cashier, translator={"input_schema": {"question": "string", "pages": "integer"}})


@given(st.sampled_from([{"description": "In euros"}, {"minimum": 7}, {"enum": [7]}]), st.integers(0, 3))
def test_the_short_form_of_a_schema_is_used_only_where_it_loses_nothing(extra, depth):
    def nested(part):
        for _ in range(depth):
            part = {"type": "array", "items": part}
        return {"type": "object", "properties": {"n": part}, "required": ["n"]}

    assert format_note(nested({"type": "number"})).endswith(f'{{"n": {"[" * depth}number{", ...]" * depth}}}')
    assert next(iter(extra)) in format_note(nested({"type": "number", **extra}))


MINUTES = "The committee met to discuss the harbour. Residents raised noise, dredging and lost moorings. " * 3
DIARY = "We left the city as the weather turned. He had paid for our rooms, but lost the invoice. " * 3


@pytest.mark.parametrize(
    "task", [f"Translate this: {MINUTES}", f"Translate this:\n{DIARY}", f"{MINUTES}\n\nTranslate it."]
)
def test_pasted_text_does_not_drown_the_request(team, cast, task):
    assert ReachRouter(team(), model=cast().chat()).route(task).candidates[0].agent == "translator"
