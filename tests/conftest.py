import os
import tempfile
import time

import pytest
from hypothesis import settings

from agent_reach_lc import Reach
from tests.support.entries import FAST
from tests.support.model import ScriptedModel
from tests.support.server import Server

CREW_STORAGE = tempfile.TemporaryDirectory()
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_STORAGE_DIR=CREW_STORAGE.name,
    LANGSMITH_TRACING="false",
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With REACH_NO_SKIPS set, a test that lacks a program or a model fails."""
    report = yield
    if report.skipped and os.environ.get("REACH_NO_SKIPS") and not item.get_closest_marker("live"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def no_handler_of_ours_raises(caplog):
    """LangChain only logs what a callback handler raises."""
    yield
    said = (record.getMessage() for record in caplog.get_records("call"))
    assert not [text for text in said if text.startswith(("Error in _Watcher", "Error in _Tracer"))]


@pytest.fixture
def server():
    started = Server()
    yield started
    started.stop()


other_server = pytest.fixture(server.__wrapped__, name="other_server")


@pytest.fixture
def make():
    """Make a Reach from entries. `registry` holds other sections; the rest are Reach's options."""
    made = []

    def make_reach(*tools, registry=None, **options):
        made.append(
            Reach.from_registry({"defaults": FAST, "tools": list(tools), **(registry or {})}, **options)
        )
        return made[-1]

    yield make_reach
    for reach in made:
        reach.close()


@pytest.fixture
def scripted():
    models = []

    def start(*moves):
        models.append(ScriptedModel(*moves))
        return models[-1]

    yield start
    for model in models:
        model.server.stop()


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/reach.db"


@pytest.fixture
def advance(monkeypatch):
    """Move the wall clock forward."""
    real, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])

    def by(seconds):
        offset[0] += seconds

    return by


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 15
        while not condition():
            assert time.monotonic() < deadline, "it never came true"
            time.sleep(0.005)

    return wait
