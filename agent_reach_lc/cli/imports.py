"""`reach import`: writes a registry from another description of tools."""

from collections import Counter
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
    from agent_reach_lc.registry.imports import ImportFailed

    console = Console(stderr=True)
    try:
        text = registry_text(
            entry,
            found,
            defaults=defaults,
            as_json=output is not None and output.suffix.lower() == ".json",
            track=lambda tools: track(
                tools, "Writing", console=console, transient=True, disable=not console.is_terminal
            ),
        )
    except ImportFailed as error:
        fail(str(error), 1)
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


@app.command()
def openapi(
    document: Annotated[str, typer.Argument(help="The path or URL of a Swagger 2.0 or OpenAPI 3 document.")],
    output: Output = None,
    base_url: Annotated[str | None, typer.Option(help="Where calls go. It may be a '${VARIABLE}'.")] = None,
    auth_ref: AuthRef = None,
    include: Include = None,
    exclude: Exclude = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only operations with this tag.")] = None,
    exclude_tag: Annotated[list[str] | None, typer.Option(help="Leave out operations with this tag.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only operations with this method.")] = None,
    prefix: Prefix = "",
    security: Annotated[
        list[str] | None, typer.Option(help="SCHEME=AUTH_REF, for one security scheme.")
    ] = None,
    server_variable: Annotated[list[str] | None, typer.Option(help="NAME=VALUE, for a server's URL.")] = None,
    credential_parameter: Annotated[
        list[str] | None, typer.Option(help="An ordinary parameter that carries the credential.")
    ] = None,
    allow_ref: Annotated[
        list[str] | None, typer.Option(help="Another folder or URL that $ref may reach.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a registry with a tool for each operation of an OpenAPI document."""
    from agent_reach_lc.registry.openapi_import import OpenApiImport

    entry = entry_of(
        OpenApiImport,
        openapi=document,
        base_url=base_url and _filled(base_url),
        auth_ref=auth_ref,
        include=include,
        exclude=exclude,
        tags=tag,
        exclude_tags=exclude_tag,
        methods=method,
        prefix=prefix,
        security=_pairs("--security", security),
        server_variables=_pairs("--server-variable", server_variable),
        credential_parameters=credential_parameter,
        allow_refs=allow_ref,
    )
    found = run_import("openapi", entry)
    write_registry(entry, found, output, force=force, defaults=_take_shared_keys(found, base_url))


def _pairs(option: str, written: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in written or ()):
        fail(f"{option} takes NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in written or ())


def _filled(base_url: str) -> str:
    """A variable need not be set until the registry is loaded."""
    from agent_reach_lc.registry.environment import Environment
    from agent_reach_lc.registry.nodes import Place

    environment = Environment([])
    filled: str = environment.expand(base_url, Place(""))
    return "http://unset.invalid/" if environment.unset else filled


def _take_shared_keys(found: "Imported", base_url: str | None) -> dict[str, Any]:
    """What every tool would repeat is said once, under `defaults`."""
    from agent_reach_lc.importers.writing import escaped

    commonest = Counter(tool["endpoint"]["base_url"] for tool in found.tools).most_common(1)
    shared = commonest[0][0] if commonest else ""
    for tool in found.tools:
        del tool["apply_defaults"], tool["endpoint"]["type"]
        if tool["endpoint"]["base_url"] == shared:
            del tool["endpoint"]["base_url"]
    return {"endpoint": {"base_url": base_url or escaped(shared)}, "apply_defaults": False}
