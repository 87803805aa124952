"""A tool's notice that it is going away."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from agent_reach_lc.registry.base import Name, Section


class Deprecation(Section):
    """The tool still works, with a warning, but discovery no longer offers it."""

    message: Name | None = None
    use: Name | None = None
    """The tool to call instead."""
    sunset: date | None = None
    """The day, by UTC, from which calls are refused."""

    @property
    def has_ended(self) -> bool:
        return self.sunset is not None and datetime.now(UTC).date() >= self.sunset

    @property
    def advice(self) -> str:
        return " ".join(filter(None, [self.message, self.use and f"Use {self.use} instead."]))


def _from_short_form(written: Any) -> Any:
    if isinstance(written, bool):
        return {} if written else None
    return {"message": written} if isinstance(written, str) else written


Deprecated: TypeAlias = Annotated[Deprecation | None, BeforeValidator(_from_short_form)]
"""The section, a message, or a flag."""
