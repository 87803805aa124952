"""Every interface beside hand-written tools, FastMCP and UTCP, in one run on one loopback upstream.

    python -m venv /tmp/fastmcp && /tmp/fastmcp/bin/pip install fastmcp langchain "uvicorn[standard]"
    python -m venv /tmp/utcp && /tmp/utcp/bin/pip install langchain-utcp-adapters utcp-http utcp-text
    python benchmarks/speed.py --fastmcp-python /tmp/fastmcp/bin/python --utcp-python /tmp/utcp/bin/python

Each contender has a process of its own. They take turns in short rounds, so that a busy moment slows them all,
and each figure is the median round, by the clock. Agent-Reach runs with its defaults.
"""

import argparse
import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import speed_contenders
import speed_report
import upstream
import yaml
from mcp_calls import free_port, started, url_when_up
from speed_model import CALLS_IN_A_RUN
from speed_report import FASTMCP, HAND, OURS, UTCP, Results

SIZES = {"200 B": 200, "200 KB": 200_000, "20 MB": 20_000_000}
REGISTRIES = (10, 1_000, 10_000)
PARAMETERS = {"city": {"type": "string"}, "days": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PARAMETERS, "required": ["city"]}
# A case is its kind, its reply, the calls of one round, and how many of them are in flight.
SMALL = (("read", "200 B", 40, 1), ("write", "200 B", 40, 1))
LARGE = (("read", "200 KB", 5, 1), ("read", "20 MB", 1, 1))
CROWDED = (("read", "200 B", 192, 64), ("write", "200 B", 192, 64))
RUNS = (("read", "200 B", 3, 1), ("write", "200 B", 3, 1), ("read", "200 KB", 1, 1))
WAYS = {
    "invoke": ("`invoke`", [HAND], SMALL + LARGE),
    "ainvoke": ("`ainvoke`", [HAND, FASTMCP, UTCP], SMALL + LARGE + CROWDED),
    "langchain_sync": ("LangChain sync", [HAND], SMALL + LARGE),
    "langchain_async": ("LangChain async", [HAND, FASTMCP, UTCP], SMALL + LARGE + CROWDED),
    "executor": ("Executor run", [HAND], RUNS),
    "middleware": ("Middleware run", [HAND], RUNS),
    "crewai": ("CrewAI tool", [HAND], SMALL + LARGE),
    "gateway": ("Gateway", [FASTMCP], SMALL + LARGE[:1] + CROWDED),
}
PARTS = (*WAYS, "registries", "cli")
NOTES = f"""Hand-written is a function on pooled httpx: bare beside `invoke` and `ainvoke`, and otherwise in
the framework's stock classes. A run is {CALLS_IN_A_RUN} calls by a scripted model that takes no time.
The peers pass a large reply on whole, and Agent-Reach fits it to a token budget and keeps the rest.
"""
Endpoints = dict[str, tuple[str, str]]
Players = dict[str, subprocess.Popen[str]]


def write_tools(stem: Path, base: str, endpoints: Endpoints) -> None:
    """The same tools as a registry (`.yaml`) and as an OpenAPI document (`.json`)."""
    tools, paths = [], {}
    query = [{"name": k, "in": "query", "required": k == "city", "schema": v} for k, v in PARAMETERS.items()]
    body = {"required": True, "content": {"application/json": {"schema": SCHEMA}}}
    for name, (method, url) in endpoints.items():
        about = {"description": f"Fetch the rows of {name}."}
        # A schema of its own for each tool, so that nobody gains by caching one.
        schema = json.loads(json.dumps({**SCHEMA, **about}))
        tools.append({"tool_id": name, **about, "parameters": schema, "endpoint": f"{method} {url}"})
        paths.setdefault(url.removeprefix(base), {})[method.lower()] = {
            "operationId": name,
            **about,
            **({"parameters": query} if method == "GET" else {"requestBody": body}),
            "responses": {"200": {"description": "Rows."}},
        }
    head = {"openapi": "3.0.3", "info": {"title": "Rows", "version": "1"}, "servers": [{"url": base}]}
    stem.with_suffix(".json").write_text(json.dumps({**head, "paths": paths}))
    stem.with_suffix(".yaml").write_text(yaml.dump({"tools": tools}, Dumper=yaml.CSafeDumper))


def write_files(folder: Path, base: str) -> None:
    endpoints = {
        f"{kind}_{size}": (method, f"{base}/rows/{size}")
        for kind, method in (("read", "GET"), ("write", "POST"))
        for size in SIZES.values()
    }
    (folder / "endpoints.json").write_text(json.dumps(endpoints))
    write_tools(folder / "calls", base, endpoints)
    for count in REGISTRIES:
        many = {f"find_{n}": ("GET", f"{base}/rows/{n}") for n in range(count)}
        write_tools(folder / str(count), base, many)


def take_turns(players: Players, rounds: int, *order: Any) -> dict[str, float]:
    """Each player's median seconds for one round."""
    seconds: dict[str, list[float]] = {name: [] for name in players}
    for _ in range(rounds):
        for name, player in players.items():
            assert player.stdin and player.stdout
            print(json.dumps(order), file=player.stdin, flush=True)
            seconds[name].append(float(player.stdout.readline() or sys.exit(f"{name} failed at {order}.")))
    return {name: statistics.median(taken) for name, taken in seconds.items()}


def time_calls(way: str, everyone: Players, rounds: int) -> Iterator[tuple[str, dict[str, float]]]:
    title, peers, cases = WAYS[way]
    players = {name: player for name, player in everyone.items() if name in (OURS, *peers)}
    for kind, size, count, width in cases:
        order = (way, f"{kind}_{SIZES[size]}", count, width)
        if size != "20 MB":
            take_turns(players, 1, *order)  # Connections, late imports and caches.
        medians = take_turns(players, 3 if size == "20 MB" else rounds if width == 1 else 5, *order)
        label = f"{title}, {kind}, {size}" + (f", {width} in flight" if width > 1 else "")
        yield label, {name: seconds / count for name, seconds in medians.items()}


def time_registries(everyone: Players, folder: Path) -> Iterator[tuple[str, dict[str, float]]]:
    players = {name: player for name, player in everyone.items() if name != HAND}
    for count in REGISTRIES:
        order = ("load", str(folder / f"{count}.json"), count, 1)
        yield f"A file of {count:,} tools", take_turns(players, 3 if count < 10_000 else 1, *order)


def time_commands(folder: Path, is_cpu: bool) -> Iterator[tuple[str, dict[str, float]]]:
    reach = ["-m", "agent_reach_lc"]
    call = ["call", "read_200", '{"city": "Hangzhou"}', "-r", str(folder / "calls.yaml")]
    commands = {
        "Python alone": ["-c", "pass"],
        "`import agent_reach_lc`": ["-c", "import agent_reach_lc"],
        "`reach --help`": [*reach, "--help"],
        "`reach call`": [*reach, *call],
        **{
            f"`reach list`, {n:,} tools": [*reach, "list", "-r", str(folder / f"{n}.yaml")]
            for n in REGISTRIES
        },
    }
    # An installed package has its bytecode, so it is kept here whatever the shell says.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    clock = (lambda: sum(os.times()[2:4])) if is_cpu else time.perf_counter
    for label, command in commands.items():
        taken: list[float] = []
        while len(taken) < 6 and sum(taken[1:]) < 2:
            began = clock()
            subprocess.run([sys.executable, *command], check=True, capture_output=True, env=env)
            taken.append(clock() - began)
        yield label, {OURS: statistics.median(taken[1:])}


def start_gateways(stack: contextlib.ExitStack, folder: Path, options: argparse.Namespace) -> None:
    serve = ["serve", "-r", str(folder / "calls.yaml"), "--port"]
    commands = {"reach": [sys.executable, "-m", "agent_reach_lc", *serve]}
    if options.fastmcp_python:
        commands["fastmcp"] = [
            options.fastmcp_python,
            speed_contenders.__file__,
            "FastMcpServer",
            str(folder),
        ]
    for name, command in commands.items():
        server = stack.enter_context(started(*command, port := free_port()))
        (folder / f"{name}.url").write_text(asyncio.run(url_when_up(port, server)).removesuffix("/mcp"))


def measure(options: argparse.Namespace, folder: Path, stack: contextlib.ExitStack) -> Results:
    contenders = {
        HAND: (sys.executable, "HandWritten"),
        FASTMCP: (options.fastmcp_python, "FastMcp"),
        UTCP: (options.utcp_python, "Utcp"),
        OURS: (sys.executable, "AgentReach"),
    }
    players: Players = {}
    for name, (python, kind) in contenders.items():
        if not python:
            print(f"{name} is left out, as its interpreter was not given.\n")
            continue
        store = [options.store] if name == OURS and options.store else []
        players[name] = stack.enter_context(
            started(python, speed_contenders.__file__, kind, str(folder), *store)
        )
    parts, results = options.only or PARTS, {}
    if "gateway" in parts:
        start_gateways(stack, folder, options)
    if ways := [way for way in WAYS if way in parts]:
        rows = (row for way in ways for row in time_calls(way, players, options.rounds))
        results |= speed_report.table("One call", rows)
        print(NOTES)
    if "registries" in parts:
        results |= speed_report.table("From a file to tools", time_registries(players, folder))
        print("Agent-Reach reads a YAML registry, and the peers the same tools as OpenAPI in JSON.\n")
    if "cli" in parts:
        results |= speed_report.table("A new process", time_commands(folder, options.cpu), [OURS])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fastmcp-python", help="An interpreter that has FastMCP and LangChain.")
    parser.add_argument("--utcp-python", help="An interpreter that has UTCP and its LangChain adapters.")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--store", help="The store for local calls. By default it is in memory.")
    parser.add_argument("--cpu", action="store_true", help="The caller's CPU time, for a busy machine.")
    options = parser.parse_args()
    if options.cpu:
        print("Times are the caller's CPU time. A gateway's own work is not counted.\n")
    os.environ["SPEED_CLOCK"] = "cpu" if options.cpu else "wall"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_files(folder, stack.enter_context(upstream.running()))
        results = measure(options, folder, stack)
    speed_report.targets(results)
    speed_report.chart(results)


if __name__ == "__main__":
    main()
