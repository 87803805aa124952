"""Commands about finding tools."""

from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json, say_table

learned_app = typer.Typer(
    help="List, add and forget learned intents.", no_args_is_help=True, rich_markup_mode=None
)
ToolFilter = Annotated[str | None, typer.Option("--tool", help="Only this tool's.")]


def discover(
    intent: str,
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    k: Annotated[int, typer.Option("-k", help="The most matches.")] = 5,
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    embeddings: Annotated[str | None, typer.Option(help="local, or local:MODEL")] = None,
    principal: options.PrincipalId = None,
    agent: options.AgentId = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank the tools for an intent, and show the parts of each score. Exits with 1 for "no tool"."""
    try:
        reach = options.open_reach(registry, store=store, embeddings=embeddings)
    except ValueError as error:
        fail(str(error))
    with reach, reach.context(principal=options.principal_of(principal), agent=agent):
        matches = reach.discover(intent, k=k, domain=domain)
        shown = matches or reach.discover(intent, k=k, domain=domain, threshold=0)
    if as_json:
        say_json([asdict(match) for match in matches])
        raise typer.Exit(0 if matches else 1)
    if not matches:
        say("No tool fits." + (" These came nearest:" if shown else ""))
    rows = [
        [
            m.tool_id,
            *("-" if part is None else f"{part:.2f}" for part in (m.score, m.meaning, m.keywords, m.success)),
            " ".join(m.terms),
        ]
        for m in shown
    ]
    if rows:
        say_table(["Tool", "Score", "Meaning", "Keywords", "Success", "Words matched"], rows)
    if matches:
        say(
            "The first match is clear."
            if matches[0].is_clear
            else "No match is clear, so `act` would run no write."
        )
    raise typer.Exit(0 if matches else 1)


def lint(
    context: typer.Context,
    paths: options.RegistryPaths = None,
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Advise on descriptions, near-duplicates and doubtful methods. Exits with 1 if there is any advice."""
    from agent_reach_lc.lint import lint as advise

    with options.open_reach(options.together(context, paths, registry), store=store) as reach:
        counts: Counter[tuple[str, str]] = Counter()
        for row in reach.outcomes():
            counts[row.tool_id, row.outcome] += row.count
    weak = {
        t: (counts[t, "found_weakly"], counts[t, "found_weakly"] + counts[t, "found"]) for t in reach.tools
    }
    advice = advise(reach.tools, weak_matches={tool_id: pair for tool_id, pair in weak.items() if pair[1]})
    if as_json:
        say_json([asdict(each) for each in advice])
    else:
        say(
            "\n".join(f"{each.tool_id}: {each.rule}: {each.message}" for each in advice)
            or "Nothing to advise."
        )
    raise typer.Exit(1 if advice else 0)


@learned_app.command("list")
def list_learned(
    tool_id: ToolFilter = None, store: options.StoreUrl = None, as_json: options.AsJson = False
) -> None:
    """List every principal's learned intents."""
    with options.open_store_alone(store) as reach:
        learned = reach.learned(tool_id=tool_id, everyone=True)
    if as_json:
        say_json([asdict(each) for each in learned])
    else:
        say_table(
            ["Tool", "Principal", "Intent"], [[e.tool_id, e.principal or "-", e.intent] for e in learned]
        )


@learned_app.command()
def add(
    intent: str,
    tool_id: Annotated[str, typer.Argument(metavar="TOOL")],
    store: Annotated[str, typer.Option(envvar="REACH_STORE", help="sqlite:///path")],
    registry: options.Registries = None,
) -> None:
    """Teach that a tool serves an intent."""
    with options.open_reach(registry, store=store) as reach:
        try:
            reach.learn(intent, tool_id)
        except ValueError as error:
            fail(str(error))
    say("Learned.")


@learned_app.command()
def forget(
    intent: Annotated[str | None, typer.Argument()] = None,
    tool_id: ToolFilter = None,
    principal: options.PrincipalId = None,
    everything: Annotated[bool, typer.Option("--all", help="Forget everything.")] = False,
    store: options.StoreUrl = None,
) -> None:
    """Forget an intent, or all of a tool's or a principal's."""
    if not (intent or tool_id or principal or everything):
        fail("Give an intent, --tool, --principal or --all.")
    with options.open_store_alone(store) as reach:
        who = options.principal_of(principal)
        say(f"Forgotten: {reach.forget(intent, tool_id=tool_id, principal=who, everyone=who is None)}.")
