"""`reach replay`."""

import pkgutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json

_KINDS = "route, calls, arguments, request, result, prompt, answer or tokens"


def replay(
    sets: Annotated[list[Path], typer.Argument(metavar="SET...", help="Files from `reach trace ID --save`.")],
    registry: options.Registries = None,
    target: Annotated[
        str | None, typer.Option(help="Your agent, crew or function of the input, as module:name.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Ask this model, as provider:name. Implies --live.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Ask the real models, not the recording.")] = False,
    allow: Annotated[
        list[str] | None, typer.Option(help=f"A change that is no regression: {_KINDS}.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A pattern for text that may differ.")] = None,
    run_tool: Annotated[
        list[str] | None, typer.Option(help="A tool of your own that is safe to run.")
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Accept what changed, and write it.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run recorded traces again and show what changed. No tool is called. Exits with 1 on a regression."""
    from agent_reach_lc.replay.run import replay_set

    if target and model:
        fail("A --target has its own model. To ask that one, give --live.")
    needs_registry = registry or not target or Path(options.DEFAULT_REGISTRY).exists()
    reach = options.open_reach(registry, approver=None) if needs_registry else None
    chosen: dict[str, Any] = {
        "target": target and _imported(target),
        "allow": [kind.strip() for kinds in allow or () for kind in kinds.split(",")],
        "ignore": ignore or (),
        "run_tools": run_tool or (),
    }
    reports = [replay_set(path, reach, model=model, live=live, update=update, **chosen) for path in sets]
    if as_json:
        say_json([{**asdict(report), "ok": report.ok} for report in reports])
    for report in () if as_json else reports:
        for text, colour in report.lines():
            say(text, style=colour)
    if not all(report.ok for report in reports):
        raise typer.Exit(1)


def _imported(name: str) -> Any:
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's module.
        fail(f"Cannot load the target {name!r}: {type(error).__name__}: {error}")
    if not (callable(found) or hasattr(found, "invoke") or hasattr(found, "kickoff")):
        fail(f"The target {name!r} is no agent, crew or function. Name one as module:name.")
    return found
