"""Commands that call one tool."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json
from agent_reach_lc.errors import did_you_mean

if TYPE_CHECKING:
    from agent_reach_lc.protocol import ReachResponse

_EXIT_CODES = {"success": 0, "partial": 0, "failed": 1, "unknown": 3, "pending": 4}
ToolId = Annotated[str, typer.Argument(metavar="TOOL")]
Arguments = Annotated[list[str] | None, typer.Argument(help="NAME=VALUE pairs, or a JSON object.")]


def call(
    tool_id: ToolId,
    arguments: Arguments = None,
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    secrets: options.SecretsFolder = None,
    principal: options.PrincipalId = None,
    agent: options.AgentId = None,
    writes: options.Writes = options.WriteChoice.allow,
    key: Annotated[str | None, typer.Option(help="An idempotency key.")] = None,
    approve: Annotated[
        bool, typer.Option("--approve", help="Approve this call without being asked.")
    ] = False,
    wait: Annotated[
        bool, typer.Option(help="Wait for a long task. --no-wait needs Redis and a worker.")
    ] = True,
    as_json: options.AsJson = False,
) -> None:
    """Call a tool and print what a model would see. Exits with 1 if it failed, 3 if unknown, 4 if pending."""
    approver = {"approver": lambda request: True} if approve else {}
    reach = options.open_reach(registry, store=store, secrets=secrets, writes=writes.value, **approver)
    with reach, reach.context(principal=options.principal_of(principal), agent=agent):
        response = reach.invoke(tool_id, parsed(arguments), idempotency_key=key)
        if response.task_id and response.status == "pending" and (wait or not reach.tasks.has_workers):
            from agent_reach_lc.cli.tasks import show_progress

            say(f"Task {response.task_id} is accepted.", err=True)
            response = reach.tasks.result(response.task_id, on_progress=show_progress)
    if store is None and (response.handle or key or response.status == "unknown"):
        say(
            "With no --store, keys, handles and unknown writes end with this command.",
            style="yellow",
            err=True,
        )
    report(response, as_json)


def read(
    handle: str,
    query: Annotated[str | None, typer.Argument(help="JMESPath")] = None,
    search: Annotated[str | None, typer.Option(help="Text to find.")] = None,
    offset: int = 0,
    store: options.StoreUrl = None,
    principal: options.PrincipalId = None,
    as_json: options.AsJson = False,
) -> None:
    """Read from a result that was cut."""
    with options.open_store_alone(store) as reach:
        response = reach.read(
            handle, query, search=search, offset=offset, principal=options.principal_of(principal)
        )
    report(response, as_json)


def suggest(
    tool_id: ToolId,
    arguments: Arguments = None,
    sample: Annotated[Path | None, typer.Option(help="A saved JSON reply, instead of a call.")] = None,
    intent: Annotated[str | None, typer.Option(help="What the result is for.")] = None,
    registry: options.Registries = None,
    secrets: options.SecretsFolder = None,
    principal: options.PrincipalId = None,
) -> None:
    """Propose a return_schema from a sample reply, and show the tokens saved. Never sends a write."""
    import yaml

    from agent_reach_lc import jsontext
    from agent_reach_lc.shaping.fields import FieldPaths
    from agent_reach_lc.shaping.stripping import Stripper
    from agent_reach_lc.shaping.suggest import suggest_fields
    from agent_reach_lc.shaping.tables import compact
    from agent_reach_lc.shaping.tokens import approximate_tokens

    with options.open_reach(registry, secrets=secrets, writes="deny") as reach:
        if tool_id not in reach.tools:
            fail(f"There is no tool {tool_id!r}.{did_you_mean(tool_id, reach.tools)}")
        tool = reach.tools[tool_id]
        if sample:
            data = Stripper(tool.return_schema.strip_fields).strip_all(_read_sample(sample))
        else:
            response = reach.invoke(tool_id, parsed(arguments), principal=options.principal_of(principal))
            if not response.ok:
                fail(f"{response.text}\nA saved reply can be given with --sample FILE.", 1)
            data = response.data
    fields = suggest_fields(data, intent=intent or tool.description)
    kept = FieldPaths(fields).keep(data)[0]
    if not fields or kept == data:
        say("This reply has no fields worth leaving out.")
        return
    # Lists become tables with or without a return_schema, so that saving is not counted.
    before = approximate_tokens(jsontext.dumps(compact(data)))
    after = min(before, approximate_tokens(jsontext.dumps(compact(kept))))
    say(yaml.safe_dump({"return_schema": {"keep_fields": fields}}, allow_unicode=True).rstrip())
    say(f"# About {before:,} tokens become {after:,}: {1 - after / max(before, 1):.0%} saved.")


def _read_sample(path: Path) -> Any:
    from agent_reach_lc import jsontext

    try:
        return jsontext.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        fail(f"{path}: {error}")


def parsed(words: list[str] | None) -> dict[str, Any]:
    """Values stay text, which the pipeline converts wherever the schema asks for another type."""
    from agent_reach_lc import jsontext

    arguments: dict[str, Any] = {}
    for word in words or ():
        name, equals, value = word.partition("=")
        if not equals and not word.lstrip().startswith("{"):
            fail(f"Give an argument as NAME=VALUE, not {word!r}.")
        try:
            given = jsontext.loads(word) if word.lstrip().startswith("{") else {name: value}
        except ValueError as error:
            fail(f"The arguments are not valid JSON: {error}")
        for repeated in given.keys() & arguments.keys():
            fail(f"{repeated} is given twice. Write a list as JSON, such as {repeated}='[1, 2]'.")
        arguments.update(given)
    return arguments


def report(response: "ReachResponse", as_json: bool) -> None:
    is_rehearsal = response.error is not None and response.error.code == "dry_run"
    if as_json:
        say_json(asdict(response))
    else:
        say(response.text)
        if is_rehearsal and response.upstream:
            say_json({key: value for key, value in asdict(response.upstream).items() if value})
    raise typer.Exit(0 if is_rehearsal else _EXIT_CODES[response.status])
