"""`reach import`: writes a registry from another description of tools."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from agent_reach_lc.cli.console import fail, say

if TYPE_CHECKING:
    from agent_reach_lc.registry.imports import ImportBase, Imported

E = TypeVar("E", bound="ImportBase")

app = typer.Typer(help="Write a registry from another description of tools.", no_args_is_help=True)

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="The .yaml or .json file to write. [default: print YAML]"),
]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Include = Annotated[list[str] | None, typer.Option("--include", help="Only tools with this id or glob.")]
Exclude = Annotated[list[str] | None, typer.Option("--exclude", help="Leave out tools with this id or glob.")]
Prefix = Annotated[str, typer.Option("--prefix", help="Text to put before every id.")]
AuthRef = Annotated[str | None, typer.Option("--auth-ref", help="secret:NAME, or the name of a credential.")]


def entry_of(model: type[E], **options: Any) -> E:
    """An entry of `imports` from a command's options, of which those not given are None."""
    from pydantic import ValidationError

    try:
        return model.model_validate({key: value for key, value in options.items() if value is not None})
    except ValidationError as errors:
        error = errors.errors()[0]
        fail(f"{str(error['loc'][0]).replace('_', '-')}: {error['msg'].removeprefix('Value error, ')}")


def run_import(kind: str, entry: "ImportBase") -> "Imported":
    from agent_reach_lc.importers import importer_of
    from agent_reach_lc.registry.imports import ImportContext, ImportFailed

    try:
        found = importer_of(kind)(entry, ImportContext(Path()))
    except ImportFailed as error:
        fail(str(error), 1)
    for _, message in entry.idle_patterns(found):
        fail(message)
    return found


def write_registry(
    entry: "ImportBase",
    found: "Imported",
    output: Path | None,
    *,
    force: bool,
    defaults: Mapping[str, Any] | None = None,
) -> None:
    from rich.console import Console
    from rich.progress import track

    from agent_reach_lc.importers.writing import registry_text

    console = Console(stderr=True)
    text = registry_text(
        entry,
        found,
        defaults=defaults,
        as_json=output is not None and output.suffix.lower() == ".json",
        track=lambda tools: track(
            tools, "Writing", console=console, transient=True, disable=not console.is_terminal
        ),
    )
    for name, reason in found.skipped.items():
        say(f"Not imported: {name}: {reason}", style="yellow", err=True)
    count = sum(entry.wants(tool["tool_id"]) for tool in found.tools)
    if not count:
        fail("There is no tool to import.", 1)
    if output is None:
        say(text.removesuffix("\n"))
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        fail(
            f"Cannot write {output}: {error.strerror}.{' Pass --force to replace it.' if output.is_file() else ''}"
        )
    say(f"Wrote {output}. Tools: {count}. Not imported: {len(found.skipped)}.", style="green", err=True)
