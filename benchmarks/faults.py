"""Agent tasks against a service that faults 30% of requests, beside hand-written LangChain and CrewAI tools.

A task looks up an order and then makes one write. The service's own records give every figure:

Completed: tasks with exactly one write. No write: tasks with none. Duplicates: writes beyond a task's first.
Misreported: results that said "done" with no write made, or plainly "failed" of a call that made one.
Told unknown: results that said that a write may or may not have happened.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import fault_service
import httpx
from fault_contenders import BACKOFF_MS, CONTENDERS, Setup
from fault_model import HABITS, task_text
from fault_service import Scenario, Truth

MIXED_HABITS = tuple(name for name, habit in HABITS.items() if habit.rewords != "once")
HARDEST_HABITS = tuple(name for name in HABITS if name not in MIXED_HABITS)
TASKS_IN_FLIGHT = 12
UPSTREAMS = {True: "honours keys", False: "ignores keys"}


@dataclass(frozen=True)
class Cell:
    contender: str
    scenario: Scenario
    tasks: int
    timeout_s: float


@dataclass(frozen=True)
class Outcome:
    contender: str
    honours_keys: bool
    habit: str
    truth: Truth
    has_raised: bool


def run_cell(cell: Cell) -> list[Outcome]:
    scenario, started = cell.scenario, time.monotonic()
    logging.disable(logging.ERROR)  # The frameworks log and print every scripted failure.
    with (
        fault_service.running(scenario) as url,
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
    ):
        run = CONTENDERS[cell.contender](Setup(url, scenario.honours_keys, cell.timeout_s))

        def raises(order_id: int) -> bool:
            try:
                run(task_text(order_id, pays=order_id // len(scenario.habits) % 2 == 0))
            except Exception as error:
                print(f"{cell.contender}, order {order_id}: {error!r}", file=sys.stderr)
                return True
            return False

        raised = [raises(0)]  # Alone, so that lazy imports hold up no other task's request.
        with ThreadPoolExecutor(TASKS_IN_FLIGHT) as pool:
            raised += pool.map(raises, range(1, cell.tasks))
        truths = httpx.get(f"{url}/truths").json()
    label = f"{cell.contender}, {UPSTREAMS[scenario.honours_keys]}"
    print(f"{label}: {cell.tasks} tasks in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return [
        Outcome(
            cell.contender,
            scenario.honours_keys,
            scenario.habit_of(order_id),
            Truth(**truths.get(str(order_id), {})),
            has_raised,
        )
        for order_id, has_raised in enumerate(raised)
    ]


def completed(truths: Sequence[Truth]) -> str:
    return f"{sum(truth.effects == 1 for truth in truths) / len(truths):.1%}"


def duplicates(truths: Sequence[Truth]) -> int:
    return sum(max(truth.effects - 1, 0) for truth in truths)


def misreported(truths: Sequence[Truth]) -> int:
    return sum(truth.misreported for truth in truths)


def select(
    outcomes: Iterable[Outcome], honours_keys: bool, contender: str, habits: Sequence[str]
) -> list[Truth]:
    return [
        outcome.truth
        for outcome in outcomes
        if (outcome.honours_keys, outcome.contender) == (honours_keys, contender) and outcome.habit in habits
    ]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


def report(outcomes: Sequence[Outcome]) -> None:
    totals, by_habit = [], []
    for honours_keys, upstream in UPSTREAMS.items():
        for contender in CONTENDERS:
            truths = select(outcomes, honours_keys, contender, MIXED_HABITS)
            unwritten = sum(not truth.effects for truth in truths)
            unknown = sum(truth.told_unknown for truth in truths)
            figures = [completed(truths), unwritten, duplicates(truths), misreported(truths), unknown]
            totals.append([upstream, contender, *figures])
            groups = [select(outcomes, honours_keys, contender, [habit]) for habit in HABITS]
            cells = [f"{completed(group)} / {duplicates(group)} / {misreported(group)}" for group in groups]
            by_habit.append([upstream, contender, *cells])
    print_table(
        f"{len(truths):,} tasks in each row, shared equally among the first {len(MIXED_HABITS)} models below.",
        ["Upstream", "Contender", "Completed", "No write", "Duplicates", "Misreported", "Told unknown"],
        totals,
    )
    print_table(
        f"By model: completed / duplicates / misreported, of {len(groups[-1]):,} tasks.",
        ["Upstream", "Contender", *(habit.capitalize() for habit in HABITS)],
        by_habit,
    )
    requests = sum(outcome.truth.requests for outcome in outcomes)
    print(
        f"\n{requests:,} requests, {sum(outcome.truth.faults for outcome in outcomes) / requests:.1%} faulted. "
        f"Good replies lost to a spurious timeout: {sum(outcome.truth.lost_replies for outcome in outcomes)}. "
        f"Tasks that raised: {sum(outcome.has_raised for outcome in outcomes)}."
    )


def main(tasks: int, seed: int, timeout_s: float, processes: int) -> None:
    started = time.monotonic()
    cells = [
        Cell(contender, Scenario(seed, honours_keys, habits), count, timeout_s)
        for habits, count in ((MIXED_HABITS, tasks), (HARDEST_HABITS, tasks // len(MIXED_HABITS)))
        for contender in CONTENDERS
        for honours_keys in UPSTREAMS
    ]
    with tempfile.TemporaryDirectory() as crew_storage:
        os.environ.update(
            CREWAI_DISABLE_TELEMETRY="true",
            CREWAI_DISABLE_VERSION_CHECK="true",
            CREWAI_TRACING_ENABLED="false",
            CREWAI_STORAGE_DIR=crew_storage,
            LANGSMITH_TRACING="false",
        )
        # A new process for each cell, as CrewAI's hooks and event bus are process-wide.
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(processes, spawn, max_tasks_per_child=1) as pool:
            report([outcome for outcomes in pool.map(run_cell, cells) for outcome in outcomes])
    print(
        f"Seed {seed}, timeout {timeout_s:g} s, backoff {BACKOFF_MS} ms, {time.monotonic() - started:.0f} s."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=1000, help="for each contender and upstream")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=2.0, help="seconds; raise it if replies are lost")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    if options.tasks < len(MIXED_HABITS):
        parser.error(f"--tasks must be at least {len(MIXED_HABITS)}")
    main(options.tasks, options.seed, options.timeout, options.processes)
