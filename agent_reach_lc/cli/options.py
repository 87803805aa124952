"""Options that several commands share, and the `Reach` that they describe."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach_lc.cli.console import fail, printable

if TYPE_CHECKING:
    from agent_reach_lc.protocol import ApprovalRequest
    from agent_reach_lc.reach import Reach

DEFAULT_REGISTRY = "reach.yaml"


class WriteChoice(StrEnum):
    allow = "allow"
    deny = "deny"
    dry_run = "dry_run"


Registries = Annotated[
    list[Path] | None,
    typer.Option(
        "--registry", "-r", envvar="REACH_REGISTRY", help=f"A file or folder. [default: {DEFAULT_REGISTRY}]"
    ),
]
RegistryPaths = Annotated[list[Path] | None, typer.Argument(help="The same as -r.")]
StoreUrl = Annotated[
    str | None, typer.Option("--store", envvar="REACH_STORE", help="sqlite:///path or redis://host")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PrincipalId = Annotated[str | None, typer.Option("--principal", help="The user to act for: an id, or JSON.")]
AgentId = Annotated[str | None, typer.Option("--agent", help="The registry agent to act as.")]
SecretsFolder = Annotated[
    Path | None, typer.Option("--secrets", envvar="REACH_SECRETS", help="A folder of secrets.")
]
Writes = Annotated[
    WriteChoice, typer.Option("--writes", help="Send writes, refuse them, or show them unsent.")
]


def sources(registries: list[Path] | None) -> list[Path]:
    if not registries and not Path(DEFAULT_REGISTRY).exists():
        fail(f"There is no {DEFAULT_REGISTRY} here. Name a registry with -r.")
    # As with `python -m`, a registry's Python targets may be modules in this folder.
    sys.path.append(str(Path.cwd()))
    return registries or [Path(DEFAULT_REGISTRY)]


def together(context: typer.Context, paths: list[Path] | None, registry: list[Path] | None) -> list[Path]:
    """Paths given as arguments add to those of -r, and take the place of the variable's."""
    source = context.get_parameter_source("registry")
    if paths and source and source.name == "ENVIRONMENT":
        return paths
    return [*(registry or ()), *(paths or ())]


def terminal_approver() -> "Callable[[ApprovalRequest], bool] | None":
    return _ask_at_the_terminal if sys.stdin.isatty() else None


def open_reach(registries: list[Path] | None, **options: Any) -> "Reach":
    from agent_reach_lc.reach import Reach

    return Reach.from_registry(sources(registries), **{"approver": terminal_approver(), **options})


def existing_store(store: str | None) -> str:
    if store is None:
        fail("Name the store with --store sqlite:///path or redis://host.")
    # Opening would make an empty store, and a mistyped path would then seem to hold nothing.
    if store.startswith("sqlite:///") and not Path(store.removeprefix("sqlite:///")).expanduser().exists():
        fail(f"There is no store at {store}.")
    return store


def open_store_alone(store: str | None) -> "Reach":
    from agent_reach_lc.reach import Reach

    return Reach.from_registry({}, store=existing_store(store))


def principal_of(written: str | None) -> Any:
    from agent_reach_lc import jsontext
    from agent_reach_lc.caller import Principal

    try:
        return Principal.of(jsontext.loads(written) if written and written.startswith("{") else written)
    except ValueError as error:
        fail(f"--principal: {error}")


def _ask_at_the_terminal(request: "ApprovalRequest") -> bool:
    from agent_reach_lc import jsontext

    return typer.confirm(
        printable(f"Run {request.tool_id} with {jsontext.dumps(request.arguments)}?"), err=True
    )
