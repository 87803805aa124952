"""`reach check`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json, say_table
from agent_reach_lc.errors import did_you_mean

if TYPE_CHECKING:
    from agent_reach_lc.lint.links import Finding
    from agent_reach_lc.reach import Reach
    from agent_reach_lc.registry.entries import ToolEntry

_AT_ONCE = 8


def check(
    tools: Annotated[
        list[str] | None, typer.Argument(metavar="[TOOL]...", help="Ids or globs. By default all.")
    ] = None,
    registry: options.Registries = None,
    secrets: options.SecretsFolder = None,
    principal: options.PrincipalId = None,
    agent: options.AgentId = None,
    value: Annotated[
        list[str] | None, typer.Option("--value", "-v", help="NAME=VALUE, for every tool with that argument.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Call each read-only tool once, and say which link is broken. Exits with 1 if any is."""
    from agent_reach_lc.concurrency.bridge import run_sync
    from agent_reach_lc.lint.links import BROKEN
    from agent_reach_lc.registry.entries import matches
    from agent_reach_lc.tracing.tree import duration

    if any("=" not in pair for pair in value or ()):
        fail("--value takes NAME=VALUE.")
    # A pair may also follow the tools, as it does in `reach call`.
    values = dict(pair.split("=", 1) for pair in (*(tools or ()), *(value or ())) if "=" in pair)
    tools = [word for word in tools or () if "=" not in word]
    reach = options.open_reach(registry, secrets=secrets, writes="deny", approver=None, tracing=False)
    for pattern in tools:
        if not any(matches(tool_id, [pattern]) for tool_id in reach.tools):
            fail(f"No tool matches {pattern!r}.{did_you_mean(pattern, reach.tools)}")
    chosen = [tool for tool in reach.tools.values() if not tools or matches(tool.tool_id, tools)]
    declared = {name for tool in chosen for name in _declared(tool)}
    for name in values.keys() - declared:
        fail(f"None of these tools has an argument {name!r}.{did_you_mean(name, declared)}")
    with reach, reach.context(principal=options.principal_of(principal), agent=agent):
        findings = run_sync(_try_all(reach, [tool for tool in chosen if tool.is_read], values))
    broken = sum(finding.verdict in BROKEN for finding in findings)
    if as_json:
        say_json(list(map(asdict, findings)))
    else:
        rows = [[f.tool_id, f.verdict, duration(f.duration_ms or 0), f.detail] for f in findings]
        if rows:
            say_table(["Tool", "Link", "Took", "Detail"], rows)
        working = sum(finding.verdict == "ok" for finding in findings)
        counts = f"{working} ok, {broken} broken, {len(findings) - working - broken} not settled"
        say(f"{counts}. Writes are never tried: {len(chosen) - len(findings)} left out.")
    if broken:
        raise typer.Exit(1)


def _declared(tool: "ToolEntry") -> Any:
    return tool.parameters.get("properties") or {}


async def _try_all(reach: "Reach", tools: "list[ToolEntry]", values: dict[str, str]) -> "list[Finding]":
    import asyncio

    from agent_reach_lc.lint.links import Sample, finding_of

    turns = asyncio.Semaphore(_AT_ONCE)

    async def attempt(tool: "ToolEntry") -> "Finding":
        sample = Sample(tool, {name: values[name] for name in values.keys() & _declared(tool).keys()})
        async with turns:
            return finding_of(await reach.ainvoke(tool.tool_id, sample.arguments), sample)

    return await asyncio.gather(*map(attempt, tools))
