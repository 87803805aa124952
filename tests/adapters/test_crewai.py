"""Our tools in stock CrewAI agents and crews."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import Agent, Crew, Task
from crewai.utilities.string_utils import sanitize_tool_name
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import ReachToolkit
from agent_reach_lc.schemas.names import tool_names
from tests.adapters.test_langchain_tools import AWKWARD, ODD_NAMES, assert_portable
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result
from tests.support.server import DROP, status


def agent_of(model, reach, *, text_mode=False, role="Clerk", **options):
    llm = model.crew_llm()
    if text_mode:
        object.__setattr__(llm, "supports_function_calling", lambda: False)
    tools = ReachToolkit(reach).get_crewai_tools()
    return Agent(role=role, goal="Help.", backstory="Careful.", llm=llm, tools=tools, **options)


def crew_of(model, reach, *, task=None, cache=False, **options):
    agent = agent_of(model, reach, **options)
    return Crew(
        agents=[agent],
        tasks=[Task(description="Do it.", expected_output="Text.", agent=agent, **(task or {}))],
        cache=cache,
    )


def action(name, /, **arguments):
    return f"Thought: I act.\nAction: {name}\nAction Input: {json.dumps(arguments)}"


@pytest.mark.parametrize("start", ["kickoff", "akickoff", "agent"])
def test_a_stock_crew_reaches_the_answer(make, server, scripted, start):
    url = server.on("/", status(503), {"天气": "多云", "noise": 1})
    reach = make(entry(url, "查询天气", parameters={"city": "string"}, return_schema={"keep_fields": "天气"}))
    model = scripted(lambda request: call(request["tools"][0]["function"]["name"], city="杭州"), last_result)
    crew = crew_of(model, reach)
    starts = {
        "kickoff": crew.kickoff,
        "akickoff": lambda: asyncio.run(crew.akickoff()),
        "agent": lambda: crew.agents[0].kickoff("Go."),
    }
    assert starts[start]().raw == '{"天气":"多云"}' and server.seen[-1].query == {"city": "杭州"}


def test_odd_names_and_schemas_survive_crewais_rewriting(make, server, scripted):
    names = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in [*ODD_NAMES, "type", "default", "packed"]},
    }
    reach = make(
        entry(server.url, "getNames", parameters=names), post(server.url, "awkward", parameters=AWKWARD)
    )

    def fill(request):
        shown = request["tools"][0]["function"]["parameters"]["properties"]
        return [("get_names", dict(zip(shown, names["properties"], strict=True)))]

    model = scripted(fill, call("awkward", other=3, labels='{"a": "b"}', anything="[1]", tree=None), "Done.")
    crew_of(model, reach).kickoff()
    for offered in model.requests[0]["tools"]:
        assert_portable(offered["function"]["parameters"], strict=True)
    assert server.seen[0].query == {name: name for name in names["properties"]}
    assert server.seen[1].json == {"other": 3, "labels": {"a": "b"}, "anything": [1]}


def test_in_strict_mode_null_means_unset_and_a_field_is_cleared_by_name(make, server, scripted):
    nullable = {"type": ["string", "null"]}
    reach = make(
        entry(f"PATCH {server.url}", parameters={"title": nullable, "due": nullable, "owner": nullable})
    )
    unset = {"title": "New", "due": None, "owner": None}
    crew_of(
        scripted(call("t", **unset, clear_fields=None), call("t", **unset, clear_fields=["due"]), "Done."),
        reach,
    ).kickoff()
    assert [sent.json for sent in server.seen] == [{"title": "New"}, {"title": "New", "due": None}]


@given(st.lists(st.text("abAB.-_1城é'", min_size=1, max_size=70), unique=True))
def test_crewai_leaves_our_names_as_they_are(ids):
    names = list(tool_names(ids, snake_case=True).values())
    assert [sanitize_tool_name(name) for name in names] == names and len(set(names)) == len(ids)


def rejects_once():
    verdicts = [False, True]
    return {"guardrail": lambda output: (True, output.raw) if verdicts.pop(0) else (False, "Try again.")}


@pytest.mark.parametrize("text_mode", [False, True])
@pytest.mark.parametrize("restart", ["model error", "guardrail"])
def test_a_restarted_task_pays_once_and_a_new_kickoff_pays_again(make, server, scripted, restart, text_mode):
    pay, done = (
        (action("t", amount=5), "Final Answer: Paid.") if text_mode else (call("t", amount=5), "Paid.")
    )
    model = scripted(pay, FAIL if restart == "model error" else done, pay, done, pay, done)
    reach = make(post(server.url, parameters={"amount": "integer"}))
    crew = crew_of(model, reach, task=rejects_once() if restart == "guardrail" else None, text_mode=text_mode)
    crew.kickoff()
    assert len(server.seen) == 1 and "Nothing was sent" in model.text()
    if restart == "model error":
        crew.kickoff()
        assert len(server.seen) == 2


def test_two_restarts_still_pay_once(make, server, scripted):
    pay = call("t", amount=5)
    crew_of(scripted(pay, FAIL, pay, FAIL, pay, "Paid."), make(post(server.url))).kickoff()
    assert len(server.seen) == 1


def test_a_write_that_was_throttled_is_sent_after_the_restart(make, server, scripted):
    reach = make(post(server.on("/", status(429), {"paid": 1}), max_retries=0))
    assert crew_of(scripted(call("t"), FAIL, call("t"), last_result), reach).kickoff().raw == '{"paid":1}'


def test_a_reworded_write_is_held_after_a_restart(make, server, scripted):
    model = scripted(call("t", body="It shipped"), FAIL, call("t", body="It has shipped"), last_result)
    answer = crew_of(model, make(post(server.url))).kickoff().raw
    assert "(held)" in answer and "It shipped" in answer and len(server.seen) == 1


def test_a_coworkers_write_belongs_to_the_attempt_that_delegated_it(make, server, scripted):
    delegate = lambda task: call("delegate_work_to_coworker", task=task, context="None.", coworker="Payer")  # noqa: E731
    boss = scripted(delegate("Pay 5."), delegate("Pay 6."), FAIL, delegate("Pay 5."), "Done.")
    payer = scripted(call("t", amount=5), "Paid.", call("t", amount=6), "Paid.", call("t", amount=5), "Paid.")
    agents = [
        agent_of(boss, make(), allow_delegation=True),
        agent_of(payer, make(post(server.url)), role="Payer"),
    ]
    Crew(
        agents=agents, tasks=[Task(description="Do it.", expected_output="Text.", agent=agents[0])]
    ).kickoff()
    assert [sent.json["amount"] for sent in server.seen] == [5, 6] and "Nothing was sent" in payer.text()


@pytest.mark.parametrize("text_mode", [False, True])
def test_two_same_writes_are_two_effects_with_crewais_cache_on(make, server, scripted, text_mode):
    add, done = (action("t", n=1), "Final Answer: Done.") if text_mode else (call("t", n=1), "Done.")
    crew_of(
        scripted(add, add, done),
        make(post(server.url, parameters={"n": "integer"})),
        cache=True,
        text_mode=text_mode,
    ).kickoff()
    assert len(server.seen) == 2


def test_a_turns_writes_keep_their_order(make, scripted):
    done = []
    reach = make(entry(lambda n: time.sleep(0.2 if n == 1 else 0) or done.append(n)))
    crew_of(scripted(call("t", n=1) + call("t", n=2), "Done."), reach).kickoff()
    assert done == [1, 2]


def test_in_text_mode_a_failed_write_runs_once(make, server, scripted):
    model = scripted(action("t"), "Final Answer: Unsure.")
    crew_of(model, make(post(server.on("/", DROP))), text_mode=True).kickoff()
    assert len(server.seen) == 1 and "Outcome unknown" in model.text()


def test_in_text_mode_a_near_name_runs_no_other_tool(make, server, scripted):
    model = scripted(action("lock_user_account"), "Final Answer: Cannot.")
    crew_of(model, make(post(server.url, "unlock_user_account")), text_mode=True).kickoff()
    assert not server.seen


def test_in_text_mode_an_undeclared_argument_is_refused_not_dropped(make, server, scripted):
    model = scripted(action("t", amount=5, dry_run=True), "Final Answer: Cannot.")
    crew_of(model, make(post(server.url, parameters={"amount": "integer"})), text_mode=True).kickoff()
    assert not server.seen and "`dry_run` is not an argument" in model.text()


def test_each_user_keeps_their_own_rows_across_crewais_threads(make, server, scripted):
    url = server.on("/", lambda seen: seen.query)
    reach = make(entry(url, parameters={"owner": "string", "n": "integer"}, bind={"owner": "principal.id"}))
    model = scripted(
        lambda request: (
            last_result(request) if len(request["messages"]) > 2 else call("t", n=1) + call("t", n=2)
        )
    )

    def kickoff(user):
        with reach.context(principal=user):
            return json.loads(crew_of(model, reach, task={"async_execution": True}).kickoff().raw)["owner"]

    users = [f"user-{n}" for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(kickoff, users)) == users
