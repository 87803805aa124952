import json

import pytest

from tests.support.entries import entry, post
from tests.support.server import status

TEAM = {
    "forecaster": {"capability": "Reports the weather and temperature in a city.", "tools": "weather"},
    "cashier": {"capability": "Pays invoices and refunds orders.", "tools": ["pay", "down"]},
    "translator": {"capability": "Translates text between languages."},
}


@pytest.fixture
def team(make, server):
    """A Reach with three agents. Each keyword adds an agent, or keys to one."""
    server.on("/weather", {"celsius": 21, "station": "MARKER-TOOL"})
    server.on("/pay", {"paid": True})
    server.on("/down", status(503))

    def build(*tools, options=None, **agents):
        merged = {name: {**TEAM.get(name, {}), **agents.get(name, {})} for name in {**TEAM, **agents}}
        own = [entry(f"GET {server.url}/{name}", name) for name in ("weather", "down")]
        return make(
            *own, post(f"{server.url}/pay", "pay"), *tools, registry={"agents": merged}, **options or {}
        )

    return build


@pytest.fixture
def cast(scripted):
    """One scripted model with moves for each agent, told apart by system prompt. `.of(name)` is what it was sent."""

    def start(**scripts):
        def speaker(request):
            system = request["messages"][0]["content"]
            built_in = {"Split the task": "planner", "Answer user_query": "writer"}
            found = [name for opening, name in built_in.items() if system.startswith(opening)]
            return found[0] if found else system.removeprefix("You are ").partition(".")[0]

        def play(request):
            moves = scripts[speaker(request)]
            move = moves.pop(0) if len(moves) > 1 else moves[0]
            move = move(request) if callable(move) else move
            return json.dumps(move) if isinstance(move, dict) else move

        model = scripted(play)
        model.speakers = lambda: [speaker(request) for request in model.requests]
        model.of = lambda name: json.dumps(
            [r for r in model.requests if speaker(r) == name], ensure_ascii=False
        )
        return model

    return start
