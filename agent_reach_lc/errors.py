"""The error tree.

* ReachError
  * RegistryError     the registry has mistakes; lists them all
  * ToolError         raised by your Python tool to refuse a call that changed nothing
  * CredentialError   a secret or a token is not to be had
  * StoreError        the store cannot be opened, read or written
  * Declined          raised by your agent to give a task back
  * CrewFailed        a crew's run stopped; says what it had done by then
  * GatewayError      a gateway cannot be reached, or refused a request that is not a call
  * ReplayError       a replay set cannot be made, read or run
  * TaskEnded         a callback came for a long task that had already ended
  * MissingExtra      an optional dependency is not installed

A failed call is not an exception: it is a `ReachResponse` whose `status` says so.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

_MOST_SHOWN = 200


class ReachError(Exception):
    """The base of every error that this package raises."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One mistake in a registry. `line` is None for a registry given as a dict."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class RegistryError(ReachError):
    """A registry cannot be loaded. `problems` holds every mistake found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda found: (found.file, found.line or 0))
        super().__init__(self.problems)

    def __str__(self) -> str:
        count = len(self.problems)
        heading = f"The registry has {count} mistake{'' if count == 1 else 's'}:"
        more = [f"… and {count - _MOST_SHOWN:,} more."] if count > _MOST_SHOWN else []
        return "\n  ".join([heading, *map(str, self.problems[:_MOST_SHOWN]), *more])


class ToolError(ReachError):
    """Raise it in a Python tool to refuse a call. It promises that nothing was changed.

    The model reads the message. With `retryable=True` the call is retried, even a write.
    """

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class CredentialError(ReachError):
    """A secret is missing, or the token server gave no token."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class StoreError(ReachError):
    """The store is down, full, or of a format that this release does not know."""


class CrewFailed(ReachError):
    """A crew's run stopped. `run` holds its finished tasks and its writes."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class GatewayError(ReachError):
    """A gateway cannot be reached, or refused a request. `code` is the one that a failed call would have."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class MissingExtra(ReachError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(f'This needs the "{extra}" extra. In the checkout, run: pip install ".[{extra}]"')


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word[:100].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no name is near."""
    match = nearest(word, known)
    return f" Did you mean {match!r}?" if match else ""


def is_pause(error: BaseException) -> bool:
    """Whether LangGraph raised this to suspend a node. Told by name, as the core imports no framework."""
    return any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
