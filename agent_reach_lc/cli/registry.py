"""Commands that look at a registry without calling anything."""

from dataclasses import asdict
from typing import Annotated

import typer

from agent_reach_lc.cli.console import fail, say, say_json, say_table
from agent_reach_lc.cli.options import AsJson, Registries, RegistryPaths, sources, together
from agent_reach_lc.errors import RegistryError


def list_tools(
    context: typer.Context,
    paths: RegistryPaths = None,
    registry: Registries = None,
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the tools and agents."""
    from agent_reach_lc.importers import load_registry
    from agent_reach_lc.registry.checks import declared_arguments
    from agent_reach_lc.registry.entries import in_domain

    loaded = load_registry(sources(together(context, paths, registry)))
    tools = [tool for tool in loaded.tools.values() if domain is None or in_domain(tool, domain)]
    if as_json:
        shown = {"tool_id", "description", "domain", "parameters"}
        say_json([{**tool.model_dump(include=shown), "read_only": tool.is_read} for tool in tools])
        return
    rows = []
    for tool in tools:
        required = tool.parameters.get("required")
        names = [name for name in declared_arguments(tool) if name not in tool.bind]
        arguments = ", ".join(
            name if isinstance(required, list) and name in required else f"{name}?" for name in names
        )
        rows.append([tool.tool_id, "read" if tool.is_read else "write", f"{tool.description} ({arguments})"])
    say_table(["Tool", "Kind", "Description"], rows)
    if loaded.agents and domain is None:
        say()
        say_table(
            ["Agent", "Capability"], [[agent.agent_id, agent.capability] for agent in loaded.agents.values()]
        )


def validate(
    context: typer.Context,
    paths: RegistryPaths = None,
    registry: Registries = None,
    as_json: AsJson = False,
) -> None:
    """Report every mistake in a registry. Exits with 1 if there is any."""
    from agent_reach_lc.cli.crew import validate_stock_crews
    from agent_reach_lc.importers import load_registry
    from agent_reach_lc.registry.crew_inputs import input_names
    from agent_reach_lc.registry.slips import doubts

    try:
        given, crew_warnings, stock = validate_stock_crews(sources(together(context, paths, registry)))
        loaded = load_registry(given)
    except RegistryError as error:
        if not as_json:
            fail(str(error), 1)
        say_json({"valid": False, "problems": [asdict(problem) for problem in error.problems]})
        raise typer.Exit(1) from None
    warnings = [f"not imported from {problem}" for problem in loaded.skipped]
    warnings += [*doubts(loaded), *crew_warnings]
    crews = [*stock, *filter(None, [loaded.crew])]
    counts = {
        "tools": len(loaded.tools),
        "agents": len(loaded.agents) + sum(len(crew.agents) for crew in stock),
    }
    if as_json:
        say_json({"valid": True, **counts, "problems": [], "warnings": warnings})
        return
    for warning in warnings:
        say(f"Warning: {warning}", style="yellow", err=True)
    summary = f"The registry is valid. Tools: {counts['tools']}. Agents: {counts['agents']}."
    if crews:
        inputs = dict.fromkeys(name for crew in crews for name in input_names(crew))
        summary += f" Tasks: {sum(len(crew.tasks) for crew in crews)}. Inputs: {', '.join(inputs) or 'none'}."
    say(summary, style="green")


def schema() -> None:
    """Print the registry format's JSON Schema, for editors."""
    from agent_reach_lc.registry.json_schema import registry_schema

    say_json(registry_schema())
