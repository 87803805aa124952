"""The `reach` command. Each command imports what it needs as it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from agent_reach_lc.cli import (
    agents,
    calls,
    catalog,
    check,
    crew,
    discovery,
    imports,
    mcp,
    registry,
    replay,
    serve,
    tasks,
    traces,
    worker,
    writes,
)
from agent_reach_lc.cli.console import fail, say
from agent_reach_lc.errors import ReachError

app = typer.Typer(
    help="Check, call and try out the tools of a registry.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Its tracebacks can show variables that hold secrets.
)
app.command()(agents.demo)
app.command("list")(registry.list_tools)
app.command("mcp")(mcp.serve)
for command in (
    registry.validate,
    registry.schema,
    calls.call,
    calls.read,
    calls.suggest,
    check.check,
    discovery.discover,
    discovery.lint,
    agents.ask,
    traces.traces,
    traces.trace,
    traces.stats,
    replay.replay,
    serve.serve,
    worker.worker,
):
    app.command()(command)
app.add_typer(imports.app, name="import")
app.add_typer(crew.app, name="crew")
app.add_typer(writes.app, name="writes")
app.add_typer(discovery.learned_app, name="learned")
app.add_typer(catalog.app, name="catalog")
app.add_typer(tasks.app, name="tasks")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"agent-reach-lc {version('agent-reach-lc')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except ReachError as error:
        fail(str(error))
