"""A stock CrewAI folder sends the model what it sends under `@CrewBase`."""

import asyncio
import hashlib
import json
from pathlib import Path

import pytest
from crewai import Crew, CrewOutput, Process
from crewai.tools import tool
from pydantic import BaseModel

from agent_reach_lc import CrewFailed, ReachCrew, RegistryError
from tests.crews.parts import by_role, role_of, seen_by
from tests.crews.stock_way import comparable, stock_crew
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result

AGENTS = """
    scout:
      role: >
        {topic} Scout
      goal: >
        Find news of {topic}, for ${budget}.
      backstory: You read a lot.
      max_iter: 9
      inject_date: yes
    critic:
      role: Critic
      goal: Doubt.
      backstory: ""
    editor:
      role: Editor
      goal: Write.
      backstory: You cut.
"""
TASKS = """
    find:
      description: >
        Find facts on {topic}. Keep {"json": 1} and { spaced } as they are.
      expected_output: >
      agent: scout
      async_execution: true
      output_file: out/{topic}.md
    doubt:
      description: List doubts.
      expected_output: Doubts on {topic}.
      agent: critic
      async_execution: true
    write:
      description: Write it up.
      expected_output: A page.
      agent: editor
      markdown: true
    polish:
      description: Polish it.
      expected_output: A page.
      agent: editor
      context: [find]
      guardrail: It names its sources.
    sign:
      description: Sign.
      expected_output: A name.
      agent: critic
      context:
"""
INPUTS = {"topic": "Bees", "budget": 5}


def echo(request):
    """An answer that depends on all that was asked, so that any difference spreads."""
    if role_of(request) == "Guardrail Agent":
        return '{"valid": true, "feedback": null}'
    return hashlib.sha256(json.dumps(request["messages"]).encode()).hexdigest()[:12]


@pytest.fixture
def project(write):
    def save(agents=AGENTS, tasks=TASKS):
        write("demo/src/demo/config/agents.yaml", agents)
        return write("demo/src/demo/config/tasks.yaml", tasks).parent

    return save


def one_task(**keys):
    return json.dumps(
        {"only": {"description": "Do it.", "expected_output": "Text.", "agent": "editor", **keys}}
    )


@pytest.mark.filterwarnings("ignore:A method callback")
@pytest.mark.parametrize("start", ["kickoff", "akickoff", "its crew", "its crew, natively async", "a copy"])
def test_the_model_is_sent_what_crewai_would_send(project, scripted, start):
    config, theirs, ours = project(), scripted(echo), scripted(echo)
    expected = stock_crew(config, theirs.crew_llm()).kickoff(INPUTS)
    written = Path("out/Bees.md").read_text()
    Path("out/Bees.md").unlink()
    crew = ReachCrew.from_yaml("demo", llm=ours.crew_llm())
    output = {
        "kickoff": lambda: crew.kickoff(INPUTS),
        "akickoff": lambda: asyncio.run(crew.akickoff(INPUTS)),
        "its crew": lambda: crew.crew.kickoff(INPUTS),
        "its crew, natively async": lambda: asyncio.run(crew.crew.akickoff(INPUTS)),
        "a copy": lambda: crew.crew.kickoff_for_each([INPUTS])[0],
    }[start]()
    assert isinstance(crew.crew, Crew) and isinstance(output, CrewOutput)
    assert comparable(ours.requests) == comparable(theirs.requests) and len(ours.requests) == 6
    told = [[(one.name, one.agent, one.raw) for one in result.tasks_output] for result in (output, expected)]
    assert told[0] == told[1]
    assert output.token_usage == expected.token_usage or start == "a copy"  # CrewAI counts each copied LLM.
    assert Path("out/Bees.md").read_text() == written and crew.last_run.status == "success"


@pytest.mark.parametrize("manager", [None, "critic"])
def test_a_hierarchical_crew_delegates_as_under_crewai(project, scripted, manager):
    def play(request):
        if "tools" in request and request["messages"][-1]["role"] != "tool":
            return call("delegate_work_to_coworker", task="Write.", context="Be brief.", coworker="Editor")
        return echo(request)

    tasks = "a: {description: First., expected_output: A., agent: editor}\nb: {description: Next., expected_output: B.}"
    config, theirs, ours = project(tasks=tasks), scripted(play), scripted(play)
    keys = {"process": Process.hierarchical}
    stock_keys = {"manager": manager} if manager else {"manager_llm": theirs.crew_llm()}
    stock_crew(config, theirs.crew_llm(), **keys, **stock_keys).kickoff(INPUTS)
    ReachCrew.from_yaml(config, llm=ours.crew_llm(), manager=manager, **keys).kickoff(INPUTS)
    assert ours.requests == theirs.requests and len(ours.requests) == 6


class Page(BaseModel):
    title: str


@pytest.mark.filterwarnings("ignore:.*cannot be saved in a checkpoint")
def test_what_a_project_sets_in_python_can_be_passed_in(project, scripted):
    @tool("count")
    def count(text: str) -> int:
        """Count letters."""
        return len(text)

    def run(build):
        verdicts, told = [(False, "Again."), (True, '{"title": "Kept"}')], []
        model = scripted(call("count", text="abc"), '{"title": "One"}', '{"title": "Two"}')
        keys = {"agent": "editor", "output_pydantic": Page, "guardrail": lambda output: verdicts.pop(0)}
        output = build(
            model.crew_llm(),
            agents={"editor": {"tools": [count]}},
            tasks={"only": keys},
            task_callback=told.append,
        ).kickoff(INPUTS)
        return model.requests, output.pydantic, [one.raw for one in told]

    config = project(tasks="only: {description: Do it., expected_output: Text.}")
    ours = run(lambda llm, **keys: ReachCrew.from_yaml(config, llm=llm, **keys))
    assert ours == run(lambda llm, **keys: stock_crew(config, llm, **keys)) and ours[1] == Page(title="Kept")


def test_names_in_the_files_stand_for_registry_tools_and_for_objects(project, scripted, make, server):
    @tool("count")
    def count(text: str) -> int:
        """Count letters."""
        return len(text)

    agents = "editor: {role: Editor, goal: G, backstory: B, tools: [counter, shop.*], llm: local_llm}"
    model, unused = scripted(call("shop_pay", n=1), '{"title": "Paid"}'), scripted(FAIL)
    crew = ReachCrew.from_yaml(
        project(agents, one_task(output_pydantic="Page")),
        make(post(server.url, "shop.pay", parameters={"n": "integer"}), entry(server.url, "other")),
        unused.crew_llm(),
        llms={"local_llm": model.crew_llm()},
        tools={"counter": count},
        functions={"Page": Page},
    )
    output = crew.kickoff()
    assert model.tool_names(0) == ["count", "shop_pay", "read_result"] and output.pydantic == Page(
        title="Paid"
    )
    assert [(write.tool, write.status, write.agent) for write in output.writes] == [
        ("shop.pay", "success", "editor")
    ]


def test_every_mistake_is_reported_at_once_with_its_line(project):
    agents = """
        editor:
          role: Editor
          goal: G
          backstory: B
          llm: local_llm
          tools: [serch]
        mute: {role: Mute, goal: G, max_iter: many}
    """
    tasks = """
        a:
          description: A
          expected_output: A
        b:
          description: B
          expected_output: B
          agent: editr
          context: [c]
          output_pydantic: Page
    """
    with pytest.raises(RegistryError) as raised:
        ReachCrew.from_yaml(project(agents, tasks), tools={"search": None})
    found = [(Path(one.file).name, one.line, one.message) for one in raised.value.problems]
    expected = [
        ("agents.yaml", 5, "llm: 'local_llm' is not a model. Pass llms="),
        ("agents.yaml", 6, "no tool matches 'serch'. Did you mean 'search'?"),
        ("agents.yaml", 7, "backstory is missing"),
        ("agents.yaml", 7, "max_iter is refused by CrewAI"),
        ("tasks.yaml", 1, "the key 'agent' is missing"),
        ("tasks.yaml", 7, "Did you mean 'editor'?"),
        ("tasks.yaml", 8, "there is no task 'c'"),
        ("tasks.yaml", 9, "output_pydantic: 'Page'"),
    ]
    assert len(found) == len(expected)
    assert all(
        any((f, n) == (file, line) and text in m for f, n, m in found) for file, line, text in expected
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_key_that_crewai_would_ignore_gets_a_warning(project, scripted):
    agents = "editor:\n  role: Editor\n  goal: G\n  goal: H\n  backstory: B\n  max_iters: 3"
    with pytest.warns(UserWarning) as told:
        crew = ReachCrew.from_yaml(project(agents, one_task(depends_on=["x"])), llm=scripted("Ok").crew_llm())
    assert [warning.line for warning in crew.warnings] == [4, 6, 1]
    assert "CrewAI ignores the key 'max_iters'. Did you mean 'max_iter'?" in str(
        [str(one.message) for one in told]
    )
    assert crew.crew.agents[0].goal == "H"


def test_a_file_that_cannot_be_read_is_one_mistake(project):
    with pytest.raises(RegistryError, match=r"(?s)1 mistake.*agents.yaml:2: Not valid YAML"):
        ReachCrew.from_yaml(project("a:\n\trole: R"))


def test_a_slip_in_python_is_an_error(project):
    with pytest.raises(RegistryError) as raised:
        ReachCrew.from_yaml(
            project(), agents={"editr": {}, "editor": {"verbos": True}}, only=["sign", "x"], proces=1
        )
    for text in (
        "Did you mean 'editor'?",
        "Did you mean 'verbose'?",
        "no task 'x'",
        "Did you mean 'process'?",
    ):
        assert text in str(raised.value)


def test_only_picks_the_tasks_and_their_order(project, scripted):
    crew = ReachCrew.from_yaml(project(), llm=scripted(echo).crew_llm(), only=["sign", "write"])
    assert [one.name for one in crew.kickoff(INPUTS).tasks_output] == ["sign", "write"]


def test_tasks_without_agents_can_be_routed(project, scripted):
    agents = """
        poet: {role: Poet, goal: Write poems and rhymes., backstory: B}
        banker: {role: Banker, goal: Analyse financial statements., backstory: B}
    """
    tasks = "a: {description: Analyse the financial statements., expected_output: A}"
    output = ReachCrew.from_yaml(
        project(agents, tasks), llm=scripted(role_of).crew_llm(), route=True
    ).kickoff()
    assert output.raw == "Banker" == output.tasks_output[0].agent


def test_a_stock_project_may_use_schemas_and_fallbacks(project, scripted, make, server):
    agents = """
        editor: {role: Editor, goal: G, backstory: B, input_schema: {n: integer}, fallback: critic, max_retry_limit: 0}
        critic: {role: Critic, goal: G, backstory: B, tools: [t]}
    """
    model = scripted(by_role(Editor=FAIL, Critic=(call("t"), last_result)))
    crew = ReachCrew.from_yaml(
        project(agents, one_task()), make(entry(server.on("/", [1]))), model.crew_llm()
    )
    output = crew.kickoff({"n": "7", "secret": "MARKER"})
    assert output.raw == "[1]" and output.degraded and output.tasks_output[0].agent == "Critic"
    assert '{"n":7}' in seen_by(model, "Critic") and "MARKER" not in str(model.requests)


def test_a_guardrail_that_is_never_met_fails_the_run(project, scripted):
    keys = {"only": {"guardrail": lambda output: (False, "Too short."), "guardrail_max_retries": 1}}
    crew = ReachCrew.from_yaml(
        project(tasks=one_task(output_file="x.md")), llm=scripted("No").crew_llm(), tasks=keys
    )
    with pytest.raises(CrewFailed, match="Too short") as raised:
        crew.kickoff(INPUTS)
    assert (
        raised.value.run.status == "failed" and raised.value.run.output is None and not Path("x.md").exists()
    )
