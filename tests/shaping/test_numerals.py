import json

import pytest

from agent_reach_lc.shaping.media import interpret
from agent_reach_lc.shaping.reading import read

TIDES = interpret("port,metres,code,day\nOban,9.5,007,2024-01-09\nCork,10,012,2024-01-10", "text/csv")


def answer(query):
    return read(TIDES, query=query, max_tokens=1000, handle="r1")


@pytest.mark.parametrize(
    "query",
    ["max_by(@, &metres).port", "sort([].metres)", "[?metres > '9'].port", "length([?metres == `10`])"],
)
def test_numbers_that_were_compared_as_text_are_pointed_out(query):
    assert "to_number()" in json.loads(answer(query).text)["note"]


@pytest.mark.parametrize(
    "query",
    [
        "max_by(@, &to_number(metres)).port",
        "max_by(@, &code).port",
        "max_by(@, &day).port",
        "[?metres == '10'] | [0].port",
    ],
)
def test_a_sound_comparison_gets_no_note(query):
    assert answer(query).text == "Cork"
