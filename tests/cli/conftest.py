import json
import sys
from dataclasses import dataclass

import pytest

from agent_reach_lc.cli import main
from tests.support.entries import FAST


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run `reach` in an empty folder. `tools` become its reach.yaml."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words, tools=None):
        if tools is not None:
            (tmp_path / "reach.yaml").write_text(json.dumps({"defaults": FAST, "tools": tools}))
        monkeypatch.setattr(sys, "argv", ["reach", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run
