import textwrap
import warnings

import pytest

import agent_reach_lc


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_file


@pytest.fixture(params=["ReachCrew", "ReachTeam"])
def load(request):
    """Loads a crew on each framework, with a scripted model behind that framework's own client."""

    def from_yaml(source, model, reach=None, **options):
        llm = model.crew_llm() if request.param == "ReachCrew" else model.chat()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*has no effect on LangChain")
            return getattr(agent_reach_lc, request.param).from_yaml(source, reach, llm, **options)

    from_yaml.on_crewai = request.param == "ReachCrew"
    return from_yaml
