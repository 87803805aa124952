import subprocess
import sys

import pytest

import agent_reach_lc

FRAMEWORKS = {"langchain", "langchain_core", "langchain_classic", "langgraph", "crewai"}
OPTIONAL = {
    "sqlalchemy",
    "grpc",
    "kombu",
    "mcp",
    "redis",
    "fastapi",
    "docket",
    "onnxruntime",
    "opentelemetry",
}
ONE_CALL = """
from agent_reach_lc import Reach
reach = Reach.from_registry({"tools": [{"tool_id": "t", "description": "One.", "endpoint": lambda: 1}]})
assert reach.invoke("t").data == 1
"""


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def imported_by(code):
    done = run(f"{code}\nimport sys; print(*sys.modules)")
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in done.stdout.split()}


def test_every_public_name_resolves():
    assert dir(agent_reach_lc) == sorted(agent_reach_lc.__all__)
    for name in agent_reach_lc.__all__:
        assert getattr(agent_reach_lc, name).__name__ == name
    with pytest.raises(AttributeError, match="Raech"):
        agent_reach_lc.Raech  # noqa: B018


@pytest.mark.parametrize("module", ["agent_reach_lc", "agent_reach_lc.cli"])
def test_importing_loads_nothing_heavy(module):
    assert not imported_by(f"import {module}") & {*FRAMEWORKS, *OPTIONAL, "pydantic", "aiohttp", "numpy"}


def test_a_call_needs_no_framework_and_no_extra():
    assert not imported_by(ONE_CALL) & (FRAMEWORKS | OPTIONAL)


@pytest.mark.parametrize(
    ("library", "code", "extra"),
    [
        ("crewai", "ReachToolkit().get_crewai_tools()", "crewai"),
        ("onnxruntime", "Reach.from_registry({}, embeddings='local')", "semantic"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(library, code, extra):
    done = run(
        f"import sys; sys.modules[{library!r}] = None\nfrom agent_reach_lc import Reach, ReachToolkit\n{code}"
    )
    assert done.stderr.strip().endswith(f'pip install ".[{extra}]"')
