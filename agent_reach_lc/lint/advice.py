"""What a lint rule gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    """One thing worth changing. Unlike a mistake, it does not stop a registry from loading."""

    rule: str
    tool_id: str
    message: str
