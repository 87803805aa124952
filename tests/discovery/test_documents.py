import subprocess
import sys

import pytest

from agent_reach_lc.discovery.documents import Document, document_of
from agent_reach_lc.discovery.score import Weights
from agent_reach_lc.registry.entries import ToolEntry


def document(**fields):
    endpoint = {"type": "http", "url": "http://shop.test/"}
    return document_of(ToolEntry(tool_id="ship", description="Ship a box.", endpoint=endpoint, **fields))


def test_a_tool_gives_its_text():
    found = document(name="Shipping", domain="logistics", examples=["post this"])
    assert found == Document("ship", "Ship a box.", "Shipping", "logistics", "", ("post this",))


def test_parameters_give_names_descriptions_and_choices_at_any_depth():
    speed = {"anyOf": [{"enum": ["express", 3]}, {"$ref": "#/$defs/Slow"}, True]}
    boxes = {"type": "array", "items": {"properties": {"description": {"description": "What is inside"}}}}
    schema = {"properties": {"speed": speed, "boxes": boxes}, "$defs": {"Slow": {"const": "freight"}}}
    lines = document(parameters=schema).parameters.splitlines()
    assert sorted(lines) == ["What is inside", "boxes", "description", "express", "freight", "speed"]


@pytest.mark.parametrize(
    "settings",
    [
        {"meaning": -1},
        {"keywords": float("nan")},
        {"meaning": 0, "keywords": 0},
        {"success": 2},
        {"threshold": 55},
    ],
)
def test_senseless_weights_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Weights(**settings)


def test_the_score_types_load_without_numpy():
    code = "import sys, agent_reach_lc.discovery.score; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
