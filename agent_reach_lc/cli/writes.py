"""Commands for writes whose outcome is unknown."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json, say_table

app = typer.Typer(
    help="List and resolve writes whose outcome is unknown.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("list")
def list_unknown(store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """List the writes that may or may not have happened."""
    from agent_reach_lc import jsontext

    with options.open_store_alone(store) as reach:
        writes = reach.unknown_writes()
    if as_json:
        say_json([asdict(write) for write in writes])
    elif not writes:
        say("No write is unknown.")
    else:
        rows = [
            [
                write.id,
                f"{datetime.fromtimestamp(write.sent_at):%Y-%m-%d %H:%M:%S}",
                write.tool_id,
                write.principal or "-",
                jsontext.dumps(write.arguments),
            ]
            for write in writes
        ]
        say_table(["Id", "Sent", "Tool", "Principal", "Arguments"], rows)


@app.command()
def resolve(
    write_id: Annotated[str, typer.Argument(metavar="ID")],
    happened: Annotated[
        bool, typer.Option("--happened/--not-happened", help="What you found at the service.")
    ],
    result: Annotated[str | None, typer.Option(help="JSON for a repeat of the write to get.")] = None,
    store: options.StoreUrl = None,
) -> None:
    """Record whether a write happened, which ends its hold."""
    from agent_reach_lc import jsontext

    with options.open_store_alone(store) as reach:
        try:
            reach.resolve_write(
                write_id, happened=happened, result=jsontext.loads(result) if result else None
            )
        except LookupError as error:
            fail(str(error), 1)
        except ValueError as error:
            fail(f"--result is not valid JSON: {error}")
    say(f"Recorded that {write_id} {'happened' if happened else 'did not happen'}.")
