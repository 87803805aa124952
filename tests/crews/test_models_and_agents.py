"""Each kind of `llm`, and one registry agent in a crew of the user's own."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import Agent, Crew, Task
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.language_models import FakeListChatModel
from pydantic import BaseModel

from agent_reach_lc import CrewFailed, ReachCrew, ReachTeam, ReachToolkit, RegistryError
from tests.crews.parts import agent, by_role, role_of, seen_by, task
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result

ONE = {"agents": {"a": agent(tools="t")}, "tasks": {"t": task("a")}}
PLAIN = {"agents": {"a": agent()}, "tasks": {"t": task("a", "On {topic}.")}}


def test_a_langchain_model_is_sent_what_crewais_client_sends(scripted, make, server):
    def run(client):
        model = scripted(call("t", n=1) + call("t", n=2), last_result)
        reach = make(entry(server.on("/", lambda seen: seen.query), parameters={"n": "integer"}))
        output = ReachCrew.from_yaml(ONE, reach, client(model)).kickoff()
        said = [(message["role"], message["content"] or None) for message in model.requests[-1]["messages"]]
        return said, model.tool_names(), output.raw, output.token_usage.total_tokens

    assert run(lambda model: model.chat()) == run(lambda model: model.crew_llm())


def test_a_models_signed_reasoning_goes_back_with_its_tool_call(make, server):
    def reply(*content):
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": content,
            "usage": usage,
        }

    thought = {"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "t", "input": {}}
    server.on("/v1/messages", reply(thought, use), reply({"type": "text", "text": "Done."}))
    model = ChatAnthropic(model="claude-sonnet-4-5", base_url=server.url, api_key="scripted", max_retries=0)
    assert ReachCrew.from_yaml(ONE, make(entry(lambda: 1)), model).kickoff().raw == "Done."
    assert server.seen[-1].json["messages"][1]["content"][0] == thought


def test_a_model_that_binds_no_tools_writes_its_calls_as_text(make, server):
    acts = "Thought: I act.\nAction: t\nAction Input: {}\nObservation: made up\nFinal Answer: Made up."
    model = FakeListChatModel(responses=[acts, "Final Answer: Paid."])
    output = ReachCrew.from_yaml(ONE, make(post(server.url)), model).kickoff()
    assert output.raw == "Paid." and len(server.seen) == 1


class Page(BaseModel):
    title: str


def test_a_langchain_model_gives_a_tasks_output_class(scripted):
    model = scripted('{"title": "Bees"}')
    crew = ReachCrew.from_yaml(PLAIN, llm=model.chat(), tasks={"t": {"output_pydantic": Page}})
    assert (
        crew.kickoff({"topic": "x"}).pydantic == Page(title="Bees") and "response_format" in model.requests[0]
    )


@pytest.mark.parametrize("kind", [ReachCrew, ReachTeam])
def test_each_agent_gets_its_own_model(scripted, monkeypatch, kind):
    named, by_id, aliased, default = (scripted(name) for name in ("named", "by id", "aliased", "default"))
    monkeypatch.setenv("OPENAI_BASE_URL", named.settings["base_url"])
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    agents = {
        "a": agent(llm="openai:llama3.1:8b"),
        "b": agent(llm="openai/gpt-4o"),
        "c": agent(llm="x"),
        "d": agent(),
    }
    source = {"agents": {**agents, "e": agent()}, "tasks": {name: task(name) for name in "abcde"}}
    crew = kind.from_yaml(source, llm=default.chat(), llms={"x": aliased.chat(), "d": by_id.chat()})
    assert str(crew.kickoff()) == "default"
    assert [one.output for one in crew.last_run.tasks.values()] == [
        "named",
        "named",
        "aliased",
        "by id",
        "default",
    ]
    with pytest.raises(RegistryError, match=r"agent 'c': (llm: |Cannot use the model)"):
        kind.from_yaml(source, llm=default.chat())


def test_a_model_that_nothing_uses_gets_a_warning(scripted):
    model = scripted("Ok").chat()
    with pytest.warns(UserWarning, match="llms= has 'aa', which nothing uses. Did you mean 'a'"):
        ReachTeam.from_yaml(PLAIN, llm=model, llms={"aa": model})


def test_a_team_is_a_runnable(scripted, make, server):
    reach = make(
        entry(server.on("/", lambda seen: seen.query), parameters={"u": "string"}, bind={"u": "principal.id"})
    )
    team, usage = (
        ReachTeam.from_yaml(ONE, reach, scripted(call("t"), last_result).chat()),
        UsageMetadataCallbackHandler(),
    )
    chain = team | (lambda result: json.loads(result["output"]))
    assert chain.invoke({}, {"callbacks": [usage], "configurable": {"reach": {"principal": "ann"}}}) == {
        "u": "ann"
    }
    assert usage.usage_metadata["gpt-4o"]["total_tokens"] == 4


def test_a_team_says_which_of_crewais_keys_it_cannot_honour(scripted):
    source = {"agents": {"a": agent()}, "tasks": {"t": task("a", crewai={"human_input": True})}}
    with pytest.warns(UserWarning, match="'human_input' has no effect on LangChain"):
        ReachTeam.from_yaml(source, llm=scripted("Ok").chat())


def test_a_crew_that_was_taken_and_changed_serves_every_kickoff_in_turn(scripted):
    inside, overlaps, told = threading.Lock(), [], []

    def play(request):
        overlaps.append(not inside.acquire(blocking=False))
        return request["messages"][-1]["content"].partition("On ")[2][0]

    crew = ReachCrew.from_yaml(PLAIN, llm=scripted(play).crew_llm())
    crew.crew.task_callback = lambda output: told.append(inside.release())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda topic: crew.kickoff({"topic": topic}).raw, "wxyz")) == list("wxyz")
    assert len(told) == 4 and not any(overlaps)


def test_each_kickoff_starts_afresh_and_leaves_no_conversation_on_disk(scripted):
    model = scripted("One.", FAIL, FAIL, "Two.", FAIL, FAIL, "Three.")
    crew = ReachCrew.from_yaml(PLAIN, llm=model.crew_llm())
    assert [crew.kickoff({"topic": f"MARK-{n}"}).raw for n in range(3)] == ["One.", "Two.", "Three."]
    assert "MARK-0" not in model.text(1) and "One." not in model.text(1)
    assert "MARK" not in str(crew.crew._task_output_handler.load())
    crew.kickoff({"topic": "x"})
    assert crew.crew.replay(str(crew.crew.tasks[0].id)).raw == "Three."


def test_a_checked_output_is_crewais_json_output(scripted):
    source = {"agents": {"a": agent(output_schema={"n": "integer"})}, "tasks": {"t": task("a")}}
    output = ReachCrew.from_yaml(
        source, llm=scripted('```json\n{"n": "3", "x": 1}\n```').crew_llm()
    ).kickoff()
    assert (output["n"], output.raw, json.loads(output.json)) == (3, '{"n":3}', {"n": 3})
    assert "run" not in json.loads(output.model_dump_json())


def test_a_setting_that_would_show_an_agent_everything_is_refused(scripted):
    source = {"agents": {"a": agent(input_schema={"n": "integer"})}, "tasks": {"t": task("a")}}
    with pytest.raises(RegistryError, match="has an input_schema, but a crew's memory"):
        ReachCrew.from_yaml(source, llm=scripted("Ok").crew_llm(), memory=True)


def test_a_registry_agent_keeps_its_tools_schemas_and_fallback_in_any_crew(scripted, make, server):
    payer = agent(tools="t", input_schema={"n": "integer"}, output_schema={"ok": "boolean"}, fallback="spare")
    reach = make(post(server.url), registry={"agents": {"payer": payer, "spare": agent(tools="t")}})
    moves = by_role(
        Own={"n": 5, "private": "MARK"}, payer=(call("t"), FAIL), spare=(call("t"), {"ok": True}, FAIL)
    )
    model = scripted(moves)
    ours = ReachToolkit(reach).get_crewai_agent("payer", llm=model.chat(), max_retry_limit=0)
    own = Agent(role="Own", goal="G", backstory="B", llm=model.crew_llm())
    tasks = [Task(description="Go.", expected_output="X", agent=one) for one in (own, ours)]
    crew = Crew(agents=[own, ours], tasks=tasks)
    assert (
        crew.kickoff().raw.startswith('{"ok":true}\n\n[Caution: The fallback agent spare')
        and len(server.seen) == 1
    )
    assert isinstance(ours, Agent) and '{"n":5}' in seen_by(model, "payer")
    assert [role_of(request) for request in model.requests if "MARK" in str(request)] == []
    with pytest.raises(CrewFailed):
        crew.kickoff()
    with pytest.raises(ValueError, match="Did you mean 'payer'"):
        ReachToolkit(reach).get_crewai_agent("payr")
