import re
import runpy
from pathlib import Path

import pytest
import yaml

from agent_reach_lc import Reach
from agent_reach_lc.demo.services import SampleServices
from tests.support.model import call, last_result

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
CORE_PAGES = ["registry", "calls", "writes", "credentials", "results"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("readme", sorted(ROOT.glob("README*.md")), ids=lambda page: page.name)
def test_the_readme_runs(readme, scripted, tmp_path, monkeypatch, capsys):
    model = scripted(call("orders_get", order_id="A-1042"), last_result)
    (tmp_path / "reach.yaml").write_text(blocks(readme, "yaml")[0], "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", model.settings["base_url"])
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    with SampleServices() as services:
        monkeypatch.setenv("DEMO_URL", services.url)
        exec(blocks(readme, "python")[0], {})
    assert capsys.readouterr().out == '{"id":"A-1042","state":"shipped","total":69.9}\n'


@pytest.mark.parametrize("name", CORE_PAGES)
def test_the_registries_in_a_page_load(name):
    examples = blocks(ROOT / f"docs/{name}.md", "yaml")
    assert examples
    for example in map(yaml.safe_load, examples):
        assert len(Reach.from_registry(example).tools) == len(example.get("tools", ()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_generated_files_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/generate.py"))["generated"]().items():
        assert path.read_text("utf-8") == text, "Run scripts/generate.py."
