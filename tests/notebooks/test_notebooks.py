"""The notebooks, and edits of tools from cell to cell, in a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from agent_reach_lc import ReachToolkit
from tests.support.model import call, last_result

FOLDER = Path(__file__).parents[2] / "notebooks"
MODEL_LINE = re.compile(r"^model = ScriptedModel\(\)  # .*: (model = .*)$", re.MULTILINE)
EXPECTED = {
    "1_quick_start": ["invalid_arguments", "In London it is 11 °C", "Trace of", '"station":"S-204"', "68.0"],
    "2_trimming": ['"wind_kmh"</del>', "599 more items", "6 orders are delayed", "Stats"],
    "3_faults_and_fallbacks": [
        "→ 503",
        "status_archive",
        "Claims at the service: 1",
        "held",
        "Taxi claims at the service: 1",
    ],
    "4_crew_from_yaml": ["only product, total", "degraded", "Claims at the service: 1", "duplicate"],
    "5_discovery_and_replay": [
        "orders_get",
        "No tool fits",
        "weather_now",
        "no regression",
        "French",
        "1 regressed",
    ],
}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", 4)


def run(notebook, folder):
    """Everything that it showed, as one text. It must warn of nothing, and leave no file."""
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert not list(folder.iterdir())
    return "\n".join(output.get("text") or output.data["text/html"] for output in outputs)


def test_every_notebook_is_clean_and_switches_models_in_one_line():
    assert sorted(path.stem for path in FOLDER.glob("*.ipynb")) == list(EXPECTED)
    for notebook in map(read, EXPECTED):
        source = "\n".join(cell.source for cell in notebook.cells)
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
        assert len(MODEL_LINE.findall(source)) == 1
        assert not re.search(r"""["'](/|~|[A-Z]:\\)""", source)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_notebook_runs_with_no_key(name, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert re.search(".*".join(map(re.escape, EXPECTED[name])), run(read(name), tmp_path), re.DOTALL)


def test_the_one_line_switches_to_a_providers_client(scripted, tmp_path, monkeypatch):
    model = scripted(call("orders_get", order_id="A-1042"), last_result)
    monkeypatch.setenv("OPENAI_BASE_URL", model.settings["base_url"])
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    notebook = read("5_discovery_and_replay")
    for cell in notebook.cells:
        cell.source = MODEL_LINE.sub(r"\1", cell.source)
    assert re.search('{"id":"A-1042".*no regression.*1 regressed', run(notebook, tmp_path), re.DOTALL)


def test_a_tool_that_is_edited_in_a_cell_is_used_at_once(tmp_path):
    start = (
        "from langchain_core.tools import tool\nfrom agent_reach_lc import *\nreach = Reach.from_registry({})"
    )
    edit = """
@tool
async def add({name}: int) -> int:
    "Add."
    return {name} + {step}
latest = ReachToolkit(reach).wrap(add, read_only=True, cache={{"ttl_s": 600}})
"""
    use = "print(first.invoke({'n': 1}), await first.ainvoke({'n': 1}), reach.invoke('add', {'n': 1}).text)"
    cells = [
        *(start, edit.format(name="n", step=1), "first = latest", use),
        *(edit.format(name="n", step=10), use),
        *(edit.format(name="m", step=100), "print(latest.invoke({'m': 1}), first.invoke({'n': 1}))"),
    ]
    shown = run(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), tmp_path)
    assert re.match(r"2 2 2\s+11 11 11\s+101 Failed \(invalid_arguments\).* It takes m\.", shown)


def test_a_fixed_write_runs_once_its_unknown_outcome_is_resolved(make):
    def divide(n: int):
        """Divide."""
        return n / divisor

    reach, divisor = make(), 0
    ReachToolkit(reach).wrap(divide)
    broken, divisor = reach.invoke("divide", {"n": 4}), 2
    ReachToolkit(reach).wrap(divide)
    assert reach.invoke("divide", {"n": 4}).error.code == "held"
    reach.resolve_write(broken.write_id, happened=False)
    assert reach.invoke("divide", {"n": 4}).data == 2
