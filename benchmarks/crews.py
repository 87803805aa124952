"""Prompt tokens and time of a five-step crew beside stock CrewAI, and whether stock projects behave alike.

    python benchmarks/crews.py [--projects FOLDER] [--runs 15]

The model is scripted, behind OpenAI's real client, and gives every contender the same answers. Tokens are those of
the messages and tool definitions that it receives, in o200k. The stock crews have the same roles, tasks and tool,
and are told the same output fields in a shorter form than ours.
"""

import argparse
import contextlib
import hashlib
import io
import itertools
import json
import logging
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import yaml
from rs_bpe.bpe import openai

SCRATCH = tempfile.TemporaryDirectory()
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_STORAGE_DIR=SCRATCH.name,
)
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from crewai.events import crewai_event_bus  # noqa: E402
from crewai.tools import tool  # noqa: E402

from agent_reach_lc import ReachCrew, ReachTeam  # noqa: E402
from agent_reach_lc.registry.crew_inputs import input_names  # noqa: E402
from tests.crews.stock_way import comparable, stock_crew  # noqa: E402
from tests.support.model import ScriptedModel, call  # noqa: E402

CREW = Path(__file__).resolve().with_suffix(".yaml")
SPEC = yaml.safe_load(CREW.read_text("utf-8"))
INPUTS = {"ticket": SPEC["x-ticket"]}
count = openai.o200k_base().count


def deploys_list(service: str) -> str:
    """List the latest deployments of a service."""
    return json.dumps(SPEC["x-deploys"], separators=(",", ":"))


def player(scale):
    """`scale` stretches or shrinks the parts of each answer that no later task takes."""
    taken = {name for agent in SPEC["agents"].values() for name in agent["input_schema"]}

    def sized(value):
        if isinstance(value, list):
            return list(map(sized, value))
        return (value * 4)[: round(len(value) * scale)]

    def play(request):
        text = json.dumps(request["messages"][:2])
        task = next(task for task in SPEC["tasks"].values() if task["description"] in text)
        if request.get("tools") and request["messages"][-1]["role"] != "tool":
            return call("deploys_list", service="invoice-export")
        answer = task["x-answer"]
        if isinstance(answer, str):
            return answer
        fields = {name: value if name in taken else sized(value) for name, value in answer.items()}
        return json.dumps(fields, separators=(",", ":"))

    return play


def write_stock(context, plan):
    """`needed` is the tasks from which ours takes a field. `previous` is the least, and loses some of those fields."""
    agents = {
        name: {key: agent[key] for key in ("role", "goal", "backstory")}
        for name, agent in SPEC["agents"].items()
    }
    tasks = {}
    for name, task in SPEC["tasks"].items():
        fields = SPEC["agents"][task["agent"]].get("output_schema")
        sources = dict.fromkeys(flow.source for flow in plan.flows if flow.task == name)
        tasks[name] = {
            "agent": task["agent"],
            "description": task["description"] + ("\n{ticket}" if "inputs" in sources else ""),
            "expected_output": task.get("expected_output") or f"JSON with {', '.join(fields)}.",
        }
        if context != "default":
            needed = [source for source in sources if source != "inputs"]
            tasks[name]["context"] = needed if context == "needed" else list(tasks)[-2:-1]
    folder = Path(context)
    folder.mkdir(exist_ok=True)
    for kind, entries in (("agents", agents), ("tasks", tasks)):
        (folder / f"{kind}.yaml").write_text(yaml.safe_dump(entries, sort_keys=False), "utf-8")
    return folder


def contenders(model):
    """For each, a function that loads it. The clients are made beforehand."""
    llm, chat, functions = model.crew_llm(), model.chat(), {"deploys_list": deploys_list}
    plan = ReachTeam.from_yaml(CREW, llm=chat, functions=functions).plan
    default, needed, previous = (write_stock(context, plan) for context in ("default", "needed", "previous"))
    tools = {"investigator": {"tools": [tool(deploys_list)]}}
    return {
        "stock CrewAI, default context": lambda: stock_crew(default, llm, agents=tools),
        "stock, context: the tasks needed": lambda: stock_crew(needed, llm, agents=tools),
        "stock, context: the previous one": lambda: stock_crew(previous, llm, agents=tools),
        "ReachCrew, the stock folder": lambda: ReachCrew.from_yaml(default, llm=llm, agents=tools),
        "ReachCrew, with schemas": lambda: ReachCrew.from_yaml(CREW, llm=llm, functions=functions),
        "ReachTeam, with schemas": lambda: ReachTeam.from_yaml(CREW, llm=chat, functions=functions),
    }


def prompt_tokens(request):
    parts = [message.get("content") or json.dumps(message["tool_calls"]) for message in request["messages"]]
    return sum(map(count, parts)) + (count(json.dumps(request["tools"])) if request.get("tools") else 0)


def tokens():
    print("Prompt tokens of one run, and their share of stock CrewAI's with its default context")
    for scale, label in ((1, "as written"), (0.5, "working notes halved"), (2, "working notes doubled")):
        model, spent = ScriptedModel(player(scale)), {}
        for name, load in contenders(model).items():
            before = len(model.requests)
            load().kickoff(INPUTS)
            sent = model.requests[before:]
            assert len(sent) == 6, name
            spent[name] = sum(map(prompt_tokens, sent))
        model.server.stop()
        print(f"  answers {label}")
        for name, total in spent.items():
            print(f"    {name:32} {total:6,} {total / next(iter(spent.values())):6.0%}")


def times(runs):
    model = ScriptedModel(player(1))
    loaders = contenders(model)
    samples = {name: [] for name in loaders}
    for _ in range(runs + 1):
        for name, load in loaders.items():
            marks = [time.perf_counter()]
            crew = load()
            for _ in range(2):
                marks.append(time.perf_counter())
                crew.kickoff(INPUTS)
            marks.append(time.perf_counter())
            samples[name].append([(end - start) * 1000 for start, end in itertools.pairwise(marks)])
    model.server.stop()
    print(f"\nMedian ms of {runs} runs, with a model that answers at once: load, first kickoff, next kickoff")
    for name, rows in samples.items():
        print(
            f"    {name:32}"
            + "".join(f"{statistics.median(column):8.1f}" for column in zip(*rows[1:], strict=True))
        )


def echo(request):
    """Each answer depends on all that was asked, so that any difference spreads. A manager delegates once."""
    first = request["messages"][0]["content"]
    if first.startswith("You are Guardrail Agent"):
        return '{"valid": true, "feedback": null}'
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        offered = request["tools"][0]["function"]["description"]
        coworker = offered.partition("coworkers: ")[2].splitlines()[0].split(", ")[0]
        return call("delegate_work_to_coworker", task="Do it.", context="None.", coworker=coworker)
    return hashlib.sha256(comparable([request["messages"]])[0].encode()).hexdigest()


def run_project(config, process, build):
    """The requests, the outputs and the files of one run. A task with no agent gets one, as Python would give it."""
    agents, tasks = (yaml.safe_load((config / f"{kind}.yaml").read_bytes()) for kind in ("agents", "tasks"))
    model = ScriptedModel(echo)
    llm = model.crew_llm()
    keys = {
        "llms": {
            agent["function_calling_llm"]: llm for agent in agents.values() if "function_calling_llm" in agent
        },
        "tasks": {name: {"agent": next(iter(agents))} for name, task in tasks.items() if "agent" not in task},
        "process": process,
        **({"manager_llm": llm} if process == "hierarchical" else {}),
    }
    inputs = {name: f"<{name}>" for name in input_names(ReachCrew.from_yaml(config, llm=llm, **keys).plan)}
    os.chdir(tempfile.mkdtemp(dir=SCRATCH.name))
    with contextlib.redirect_stdout(io.StringIO()):  # Some projects are verbose.
        output = build(config, llm=llm, **keys).kickoff(inputs)
        crewai_event_bus.flush()
    model.server.stop()
    files = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}
    return comparable(model.requests), [(one.agent, one.raw) for one in output.tasks_output], files


def parity(folder):
    print("\nStock projects: are the requests, outputs and files the same as under @CrewBase?")
    for config in sorted(path.parent for path in folder.rglob("tasks.yaml")):
        for process in ("sequential", "hierarchical"):
            theirs, ours = (
                run_project(config, process, build) for build in (stock_crew, ReachCrew.from_yaml)
            )
            verdict = "same" if ours == theirs else "DIFFERENT"
            name = config.relative_to(folder).parts[0]
            print(f"    {name:24} {process:13} {len(ours[0]):3} requests {len(ours[2]):2} files  {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--projects", type=lambda path: Path(path).resolve(), help="A folder of stock projects."
    )
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    os.chdir(SCRATCH.name)
    tokens()
    times(options.runs)
    if options.projects:
        parity(options.projects)


if __name__ == "__main__":
    main()
