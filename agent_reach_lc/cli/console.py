"""Writes to the terminal. Text from a registry, an upstream or a model is never taken for a control sequence."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import typer

from agent_reach_lc.printable import printable as printable

BAD_INPUT = 2


def say(text: str = "", *, style: str | None = None, err: bool = False) -> None:
    typer.secho(printable(text), fg=style, err=err)


def say_json(value: Any) -> None:
    say(json.dumps(value, ensure_ascii=False, indent=2))


def say_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns. The last is left unpadded, so that long text wraps and nothing is cut."""
    from rich.cells import cell_len

    lines = [[printable(" ".join(cell.split())) for cell in row] for row in (heading, *rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(heading) - 1)]
    padded = [
        "".join(cell + " " * (width + 2 - cell_len(cell)) for cell, width in zip(line, widths, strict=False))
        + line[-1]
        for line in lines
    ]
    typer.secho(padded[0], bold=True)
    typer.echo("\n".join(padded[1:]))


def fail(message: str, code: int = BAD_INPUT) -> NoReturn:
    say(message, style="red", err=True)
    sys.exit(code)
