"""Commands that manage a running gateway's catalog. The token comes from `$REACH_TOKEN`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json, say_table
from agent_reach_lc.cli.serve import DEFAULT_PORT

if TYPE_CHECKING:
    from agent_reach_lc.catalog import Change, Version
    from agent_reach_lc.client.catalog import RemoteCatalog

app = typer.Typer(
    help="List, compare, reload and roll back a gateway's versions. The token is $REACH_TOKEN.",
    no_args_is_help=True,
)
Url = Annotated[str, typer.Option("--gateway", envvar="REACH_GATEWAY", help="The gateway's URL.")]
ToolId = Annotated[str, typer.Argument(metavar="TOOL")]
Number = Annotated[int | None, typer.Argument()]
_LOCAL = f"http://127.0.0.1:{DEFAULT_PORT}"
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


@app.command()
def versions(gateway: Url = _LOCAL, as_json: options.AsJson = False) -> None:
    """List the versions that are kept."""
    with _catalog(gateway) as catalog:
        found = catalog.versions()
    if as_json:
        return say_json([asdict(version) for version in found])
    rows = [(str(v.number), _when(v.at), str(v.tools), v.by or "", v.note) for v in found]
    return say_table(("VERSION", "MADE", "TOOLS", "BY", "NOTE"), rows)


@app.command()
def diff(
    old: Number = None, new: Number = None, gateway: Url = _LOCAL, as_json: options.AsJson = False
) -> None:
    """Show what differs between two versions; by default, what the newest changed."""
    with _catalog(gateway) as catalog:
        changes = catalog.diff(old, new)
    say_json([asdict(change) for change in changes]) if as_json else _show(changes)


@app.command()
def reload(
    gateway: Url = _LOCAL, note: Annotated[str, typer.Option(help="Why, for the history.")] = ""
) -> None:
    """Have the gateway read its files again. A mistake in them changes nothing."""
    with _catalog(gateway) as catalog:
        _report(catalog.versions()[-1], catalog.reload(note=note), catalog)


@app.command()
def rollback(to: Number = None, gateway: Url = _LOCAL) -> None:
    """Serve an earlier version again; by default, the one before the newest."""
    with _catalog(gateway) as catalog:
        _report(catalog.versions()[-1], catalog.rollback(to), catalog)


@app.command()
def deprecate(
    tool_id: ToolId,
    message: Annotated[str | None, typer.Option(help="What callers are told.")] = None,
    use: Annotated[str | None, typer.Option(help="The tool to call instead.")] = None,
    sunset: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Refuse calls from this day.")
    ] = None,
    gateway: Url = _LOCAL,
) -> None:
    """Warn a tool's callers that it is going away, and stop offering it in searches."""
    with _catalog(gateway) as catalog:
        _report(
            catalog.versions()[-1],
            catalog.deprecate(tool_id, message=message, use=use, sunset=sunset),
            catalog,
        )


@app.command()
def reinstate(tool_id: ToolId, gateway: Url = _LOCAL) -> None:
    """Undo a deprecation."""
    with _catalog(gateway) as catalog:
        _report(catalog.versions()[-1], catalog.reinstate(tool_id), catalog)


@app.command()
def providers(gateway: Url = _LOCAL, as_json: options.AsJson = False) -> None:
    """List the tools that providers have registered."""
    with _catalog(gateway) as catalog:
        found = catalog.providers()
    if as_json:
        return say_json([asdict(provided) for provided in found])
    return say_table(("TOOL", "TOKEN", "EXPIRES"), [(p.tool_id, p.owner, _when(p.expires_at)) for p in found])


@app.command()
def withdraw(tool_id: ToolId, gateway: Url = _LOCAL) -> None:
    """End a provider's registration. One that still runs registers again, unless its token is removed."""
    with _catalog(gateway) as catalog:
        catalog.withdraw(tool_id)
    say(f"Withdrew {tool_id}.")


@contextmanager
def _catalog(url: str) -> Iterator["RemoteCatalog"]:
    from agent_reach_lc.client import ReachClient

    try:
        client = ReachClient(url)
    except ValueError as error:
        fail(str(error).replace("Pass token=, or set", "Set").replace("endpoint", "--gateway"))
    with client:
        yield client.catalog


def _report(before: "Version", after: "Version", catalog: "RemoteCatalog") -> None:
    if after.number == before.number:
        return say(f"Nothing changed. Version {after.number} is still served.")
    say(f"Version {after.number} is served.")
    return _show(catalog.diff(after.number - 1, after.number))


def _show(changes: "list[Change]") -> None:
    for change in changes:
        sign, style = _SIGNS[change.change]
        say(
            f"{sign} {change.kind} {change.id}{': ' if change.keys else ''}{', '.join(change.keys)}",
            style=style,
        )
        for reason in change.breaks:
            say(f"    may break callers: {reason}", style="red")
    if not changes:
        say("No entry differs.")


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
