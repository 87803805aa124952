"""`reach mcp` serves a registry to an MCP client, and `reach import mcp` writes one from an MCP server."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from agent_reach_lc.cli import imports, options
from agent_reach_lc.cli.console import fail, say


class ListingChoice(StrEnum):
    auto = "auto"
    all = "all"
    search = "search"


class ApproveChoice(StrEnum):
    destructive = "destructive"
    unless_harmless = "unless_harmless"
    none = "none"


def serve(
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    gateway: Annotated[
        str | None, typer.Option(help="Serve this gateway's tools instead, with the token in REACH_TOKEN.")
    ] = None,
    tools: Annotated[
        list[str] | None, typer.Option("--tool", help="Only tools with this id or glob.")
    ] = None,
    domain: Annotated[str | None, typer.Option(help="Only the tools of this domain.")] = None,
    listing: Annotated[
        ListingChoice, typer.Option("--list", help="List every tool, or only those that find and call one.")
    ] = ListingChoice.auto,
    ask: Annotated[bool, typer.Option("--ask", help="Let the client ask its user for approvals.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Reload when the registry's files change.")] = False,
    principal: options.PrincipalId = None,
    agent: options.AgentId = None,
    secrets: options.SecretsFolder = None,
    writes: options.Writes = options.WriteChoice.allow,
) -> None:
    """Serve the registry to an MCP client over stdio."""
    import asyncio

    from agent_reach_lc.caller import Caller
    from agent_reach_lc.mcp_server import McpService, serve_stdio
    from agent_reach_lc.mcp_server.pipes import take_stdio
    from agent_reach_lc.offers.selection import select

    if gateway and watch:
        fail("--watch is for files. A gateway's changes are always followed.")
    is_by_hand = os.isatty(0)
    take_stdio()  # First, as loading a registry runs its modules, which may print.
    caller = Caller.of(principal=options.principal_of(principal), agent=agent, writes=writes.value)
    reach: Any
    if gateway:
        from agent_reach_lc.client import ReachClient

        try:
            reach = ReachClient(gateway)
        except ValueError as error:
            fail(f"--gateway: {error}")
    else:
        reach = options.open_reach(registry, store=store, secrets=secrets, approver=None)
    with reach:
        try:
            select(reach, None, agent=agent)
            service = McpService(reach, tools or None, domain=domain, listing=listing.value)
        except ValueError as error:
            fail(str(error))
        if watch:
            reach.catalog.watch()
        if is_by_hand:
            say("Waiting for MCP messages on stdin. This command is for an MCP client to start.", err=True)
        asyncio.run(serve_stdio(service, caller=caller, ask=ask))


@imports.app.command("mcp")
def import_mcp(
    server: Annotated[list[str], typer.Argument(help="A URL, or -- and a command with its arguments.")],
    output: imports.Output = None,
    force: imports.Force = False,
    include: imports.Include = None,
    exclude: imports.Exclude = None,
    prefix: imports.Prefix = "",
    auth_ref: imports.AuthRef = None,
    credential_env: Annotated[
        str | None, typer.Option(help="The variable in which the command gets the secret of --auth-ref.")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE for the command, or NAME to pass your own on.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="'Name: value', which may hold a ${VARIABLE}.")
    ] = None,
    trust_hints: Annotated[bool, typer.Option(help="Believe the server about reads and repeats.")] = True,
    approve: Annotated[
        ApproveChoice, typer.Option(help="The writes that require approval.")
    ] = ApproveChoice.destructive,
) -> None:
    """Write a registry from the tools of an MCP server."""
    from agent_reach_lc.registry.mcp_import import McpImport

    keys = {
        "env": dict(map(_variable, env or ())),
        "headers": dict(map(_header, header or ())),
        "credential_env": credential_env,
    }
    named = imports.entry_of(McpImport, mcp=_filled(server[0]) if len(server) == 1 else server).mcp
    # What goes into the file keeps the user's ${VARIABLES}.
    written = {"url": server[0]} if named.url else named.model_dump(exclude_defaults=True)
    written |= {key: value for key, value in keys.items() if value}
    entry = imports.entry_of(
        McpImport,
        mcp=_filled(written),
        include=include,
        exclude=exclude,
        prefix=prefix,
        auth_ref=auth_ref,
        trust_hints=trust_hints,
        approve=approve.value,
    )
    if any(secret in str(written) for secret in entry.mcp.own_secrets()):
        fail("A secret would be written to the file. Use --auth-ref, --env NAME, or '${VARIABLE}' in quotes.")
    found = imports.run_import("mcp", entry)
    for tool in found.tools:
        tool["endpoint"] = {
            key: value for key, value in tool["endpoint"].items() if key not in type(named).model_fields
        }
    if named.command and output and (back := os.path.relpath(Path.cwd(), output.resolve().parent)) != ".":
        written["cwd"] = back
    imports.write_registry(
        entry, found, output, force=force, defaults={"endpoint": {"type": "mcp", **written}}
    )


def _variable(written: str) -> tuple[str, str]:
    name, has_value, value = written.partition("=")
    return name, value if has_value else f"${{{name}}}"


def _header(written: str) -> tuple[str, str]:
    name, has_value, value = written.partition(":")
    if not has_value:
        fail("--header takes 'Name: value'.")
    return name.strip(), value.strip()


def _filled(written: Any) -> Any:
    from agent_reach_lc.errors import Problem
    from agent_reach_lc.registry.environment import Environment
    from agent_reach_lc.registry.nodes import Place, from_python, to_python

    problems: list[Problem] = []
    place = Place("the command line")
    filled = to_python(Environment(problems).expand(from_python(written, place), place))
    if problems:
        fail(problems[0].message)
    return filled
