import re
from itertools import combinations

from agent_reach_lc import Reach, ReachTeam

AGENTS = {
    "finder": {"capability": "Finds.", "output_schema": {"city": "string"}},
    "writer": {"capability": "Writes.", "input_schema": {"city": "string"}, "fallback": "helper"},
    "helper": {"capability": "Helps."},
}


def plan_of(**tasks):
    entries = {name: {"agent": "helper", "description": "Do it.", **keys} for name, keys in tasks.items()}
    return Reach.from_registry({"agents": AGENTS, "tasks": entries}).crew


def box(card):
    return [float(n) for n in re.findall(r":([\d.]+)px", card["style"])]


def test_arrows_follow_what_each_task_is_given(view):
    shown = view(
        plan_of(
            find={"agent": "finder", "description": "Find {topic}."},
            left={"async_execution": True},
            right={"async_execution": True},
            write={"agent": "writer"},
        )
    )
    _, _, left, right, write = cards = shown.all("card")
    assert len(shown.all("edge")) == 4
    assert shown.texts("flow") == ["topic", "city"]
    assert "only city" in write["text"] and "fallback helper" in write["text"]
    assert box(left)[1] == box(right)[1] < box(write)[1]
    for (x, y, width, height), (other_x, other_y, _, _) in combinations(map(box, cards), 2):
        assert x + width < other_x or y + height < other_y


def test_a_long_crew_is_cut_and_has_one_arrow_for_each_step(view):
    shown = view(plan_of(**{f"t{n}": {} for n in range(1000)}))
    assert (len(shown.all("card")), len(shown.all("edge"))) == (40, 39)
    assert "960 more tasks" in shown.text and "all earlier outputs" in shown.text


def test_a_run_colours_its_crew_and_shows_its_outputs(view):
    crew = ReachTeam.from_yaml(
        {
            "agents": {"a": {"capability": "Greets.", "target": lambda given: "<b>Hello</b>"}},
            "tasks": {"greet": {"agent": "a", "description": "Greet."}},
        }
    )
    assert not view(crew).all("card", "good")
    assert view(crew.kickoff()).texts("block") == ["<b>Hello</b>"]
    assert view(crew).all("card", "good")
