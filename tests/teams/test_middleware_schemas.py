import pytest

from agent_reach_lc.errors import ReachError
from tests.support.agents import run
from tests.support.model import call

SCHEMAS = {"input_schema": {"question": "string"}, "output_schema": {"celsius": "number"}}
pytestmark = pytest.mark.parametrize("way", [("middleware", "invoke"), ("middleware", "ainvoke")])


def test_it_sees_no_history_and_its_answer_is_mended(way, team, scripted):
    model = scripted(call("weather"), "Warm.", 'So: {"celsius": 21, "aside": "x"}')
    history = [("user", "EARLIER"), ("ai", "EARLIER")]
    answer, _ = run(way, model, team(forecaster=SCHEMAS), history=history, agent_id="forecaster")
    assert answer == '{"celsius":21}' and "EARLIER" not in str(model.requests)
    assert "celsius" in str(model.requests[0]["messages"][0])


def test_an_answer_past_mending_goes_to_a_fallback_that_must_fit_too(way, team, scripted):
    model = scripted("WRONG", "WRONG", '{"celsius": 20}')
    reach = team(forecaster={**SCHEMAS, "fallback": "translator"})
    answer, record = run(way, model, reach, agent_id="forecaster")
    assert (answer, record["reason"]) == ('{"celsius":20}', "invalid_output") and "WRONG" not in model.text()


def test_with_no_fallback_it_raises(way, team, scripted):
    with pytest.raises(ReachError, match="not valid"):
        run(way, scripted("WRONG"), team(forecaster=SCHEMAS), agent_id="forecaster")
