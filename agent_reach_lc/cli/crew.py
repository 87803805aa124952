"""Commands that show and run a crew."""

import contextlib
import sys
import warnings
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json, say_table
from agent_reach_lc.errors import CrewFailed

if TYPE_CHECKING:
    from agent_reach_lc.reach import Reach
    from agent_reach_lc.registry.crews import CrewPlan
    from agent_reach_lc.teams.crew_record import Progress, RunRecord

app = typer.Typer(help="Show and run a crew.", no_args_is_help=True, rich_markup_mode=None)

# As for `reach call`. Of several, the first counts: a write in doubt needs a person soonest.
_EXIT_CODES = {"unknown": 3, "failed": 1, "pending": 4}
_STYLES = {"success": "green", "failed": "red"}


class Engine(StrEnum):
    crewai = "crewai"
    langchain = "langchain"


CrewPath = Annotated[
    Path, typer.Argument(metavar="FILE", help="A registry with tasks, or a stock CrewAI folder.")
]
ToolRegistries = Annotated[
    list[Path] | None, typer.Option("--registry", "-r", help="A registry with tools that the crew names.")
]
Route = Annotated[bool, typer.Option("--route", help="Route a stock project's tasks that name no agent.")]


def _open_reach(registry: list[Path] | None, **settings: Any) -> "Reach":
    from agent_reach_lc.reach import Reach

    if registry:
        return options.open_reach(registry, **settings)
    return Reach.from_registry({}, **{"approver": options.terminal_approver(), **settings})


@app.command()
def run(
    file: CrewPath,
    given: Annotated[list[str] | None, typer.Option("--input", "-i", help="An input, as name=value.")] = None,
    model: Annotated[
        str | None, typer.Option(envvar="REACH_MODEL", help="The model, as provider:name.")
    ] = None,
    engine: Annotated[Engine, typer.Option("--on", help="What runs the agents.")] = Engine.crewai,
    registry: ToolRegistries = None,
    route: Route = False,
    store: options.StoreUrl = None,
    secrets: options.SecretsFolder = None,
    principal: options.PrincipalId = None,
    writes: options.Writes = options.WriteChoice.allow,
    as_json: options.AsJson = False,
) -> None:
    """Run a crew, and print its answer and what it really wrote.

    Progress goes to stderr. Exits with 1 if the crew or a write failed, 2 for a mistake in the files or the
    inputs, 3 if a write is unknown, and 4 if one is pending.
    """
    import agent_reach_lc

    inputs, who = _inputs_of(given or []), options.principal_of(principal)
    options.sources([file])
    kind: Any = agent_reach_lc.ReachCrew if engine is Engine.crewai else agent_reach_lc.ReachTeam
    # CrewAI prints on stdout, which is kept for the result.
    with _open_reach(registry, store=store, secrets=secrets) as reach, contextlib.redirect_stdout(sys.stderr):
        crew = _quietly(kind, file, reach, model, **({"route": True} if route else {}))
        for warning in crew.warnings:
            say(f"Warning: {warning}", style="yellow", err=True)
        try:
            crew.kickoff(inputs, principal=who, writes=writes.value, on_progress=show_progress)
        except CrewFailed as error:
            _say_failure(error)
        except KeyboardInterrupt:
            say("Stopped.", style="red", err=True)
    record = crew.last_run
    say_json(record.as_dict()) if as_json else show_result(record)
    found = {write.status for write in record.writes if write.is_open}
    found |= set() if record.status in ("success", "partial") else {"failed"}
    raise typer.Exit(next((code for status, code in _EXIT_CODES.items() if status in found), 0))


@app.command()
def show(
    file: CrewPath, registry: ToolRegistries = None, route: Route = False, as_json: options.AsJson = False
) -> None:
    """Check a crew's wiring, and list what each task is given. No model is needed."""
    from agent_reach_lc.registry.crew_changes import Changes
    from agent_reach_lc.registry.crew_inputs import input_names
    from agent_reach_lc.teams.crew_source import open_crew

    options.sources([file])
    opened = open_crew(file, _open_reach(registry), Changes(crew={"route": True} if route else {}))
    opened.raise_problems()
    plan = opened.plan
    if as_json:
        say_json({**plan.as_dict(), "inputs": input_names(plan)})
        return
    nobody = "(the manager's choice)" if plan.is_hierarchical else "(routed)"
    rows = []
    for name, task in plan.tasks.items():
        seen = [f"{flow.field or 'all'} from {flow.source}" for flow in plan.flows_to(task)]
        if plan.needs_routing(task) and task.input_schema is None:
            seen = ["what its agent declares"]
        rows.append([str(plan.stage_of[name] + 1), name, task.agent or nobody, ", ".join(seen) or "nothing"])
    say_table(["Step", "Task", "Agent", "Is given"], rows)
    say(f"\nInputs: {', '.join(input_names(plan)) or 'none'}.")


def validate_stock_crews(paths: list[Path]) -> tuple[list[Any], list[str], list["CrewPlan"]]:
    """For `reach validate`: check the stock CrewAI folders. Returns the other paths, the warnings and the crews."""
    from agent_reach_lc.registry.crew_stock import stock_files

    stock = [path for path in paths if stock_files(path)]
    others: list[Any] = [path for path in paths if path not in stock]
    if not stock:
        return others, [], []
    import agent_reach_lc

    reach = agent_reach_lc.Reach.from_registry(others)
    # Only CrewAI knows which keys it ignores. The model is never called.
    kind: Any = agent_reach_lc.ReachCrew if find_spec("crewai") else agent_reach_lc.ReachTeam
    crews = [_quietly(kind, path, reach, _no_model()) for path in stock]
    return (
        others,
        [str(warning) for crew in crews for warning in crew.warnings],
        [crew.plan for crew in crews],
    )


def show_progress(progress: "Progress", *, indent: str = "", err: bool = True) -> None:
    from agent_reach_lc import jsontext

    task, call, setback = progress.task, progress.call, progress.setback
    if call and call.response:
        facts = [call.status, *([call.response.source] if call.response.source != "live" else [])]
        text = f"-> {call.tool_id} [{', '.join(facts)}] {jsontext.shorten(call.response.text, 160)}"
        style = "green" if call.response.ok else "yellow"
    elif setback:
        text, style = f"{setback.agent} gave no answer ({setback.reason}). {setback.detail}", "yellow"
    elif progress.kind == "started":
        text, style = f"started by {task.agent}", "cyan"
    else:
        by = f", by the fallback agent {task.agent}" if task.outcome and task.outcome.is_degraded else ""
        text, style = (
            f"{task.status} in {task.duration_ms / 1000:.1f} s{by}",
            _STYLES.get(task.status, "yellow"),
        )
    say(f"{indent}[{task.task_id}] {text}", style=style, err=err)


def show_result(record: "RunRecord") -> None:
    from agent_reach_lc import jsontext
    from agent_reach_lc.teams.crew_run import handed_on

    if record.output is not None:
        say(handed_on(record.output))
    for warning in record.warnings:
        say(f"Warning: {warning}", style="yellow")
    say()
    rows = [
        [
            write.task,
            write.tool,
            write.status + "".join(f" ({fact})" for fact in (write.error, write.write_id) if fact),
            jsontext.shorten(jsontext.dumps(write.arguments), 80),
            "" if write.result is None else jsontext.shorten(jsontext.dumps(write.result), 200),
        ]
        for write in record.writes
    ]
    say_table(["Task", "Write", "Status", "Arguments", "Result"], rows) if rows else say("Writes: none.")


def _inputs_of(pairs: list[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and name.strip()) or name.strip() in inputs:
            fail(f"--input takes name=value, and each name once, not {pair!r}.")
        inputs[name.strip()] = value
    return inputs


def _quietly(kind: Any, *arguments: Any, **settings: Any) -> Any:
    """The caller prints the warnings, without Python's frame round them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return kind.from_yaml(*arguments, **settings)


def _no_model() -> Any:
    from langchain_core.language_models import FakeListChatModel

    return FakeListChatModel(responses=[])


def _say_failure(error: CrewFailed) -> None:
    from agent_reach_lc import jsontext

    cause = jsontext.shorten(str(error.__cause__ or ""), 300)
    say(str(error) if cause[:100] in str(error) else f"{error} {cause}", style="red", err=True)
