"""What every entry of `imports` says, and what an importer hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import Field

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Mistakes, Name, Section, Several
from agent_reach_lc.registry.credential_entries import CredentialEntry
from agent_reach_lc.registry.entries import matches


class ImportBase(Section):
    """A subclass adds the key that names its kind and its source."""

    include: Several[Name] = Field(default_factory=list)
    """Ids or globs of the tools to import. By default, all."""
    exclude: Several[Name] = Field(default_factory=list)
    """Ids or globs of the tools to leave out."""
    prefix: str = ""
    """Text to put before every id, such as `shop.`."""
    auth_ref: Name | Literal[False] | None = None
    """`secret:name`, or the name of a credential."""
    defaults: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Keys of a tool, merged under each imported one."""
    overrides: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Keys of a tool by id or glob, merged over what was imported."""

    def selects(self, name: str, patterns: list[str]) -> bool:
        """A pattern may be written with the prefix or without it."""
        return matches(name, patterns) or matches(self.prefix + name, patterns)

    def wants(self, name: str) -> bool:
        return (not self.include or self.selects(name, self.include)) and not self.selects(name, self.exclude)

    def idle_patterns(self, found: "Imported") -> Mistakes:
        """A slip in a pattern could leave a tool exposed, or without its approval."""
        names = [*(tool["tool_id"] for tool in found.tools), *found.skipped, *found.unwanted]
        for key in ("include", "exclude", "overrides"):
            for pattern in getattr(self, key):
                is_precaution = key == "exclude" and "*" in pattern
                if not is_precaution and not any(self.selects(name, [pattern]) for name in names):
                    yield (
                        (key, pattern),
                        f"{pattern!r} in {key} matches no tool.{did_you_mean(pattern, names)}",
                    )


@dataclass(frozen=True)
class ImportContext:
    folder: Path
    """Where relative paths start: the folder of the registry file."""
    credentials: Mapping[str, CredentialEntry] = field(default_factory=dict)
    known_secrets: tuple[str, ...] = field(default=(), repr=False)
    """The values of the registry's variables whose names mark them as secret."""
    secrets: Any = field(default=None, repr=False)
    """The `secrets=` of the `Reach` that is loading."""
    http_client: Any = None


@dataclass
class Imported:
    """Its text is data: no variable in it is filled. Ids have no prefix yet."""

    source: str
    """The document or server, for messages. It holds no secret."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    """Entries as a registry would hold them, with `parameters` in sound JSON Schema."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason, for each tool that could not be imported."""
    unwanted: list[str] = field(default_factory=list)
    """Tools that a filter left out."""
    credentials: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Entries for `credentials` that the tools refer to."""


class ImportFailed(Exception):
    """The source as a whole cannot be imported. `key` is the key of the entry that is at fault."""

    def __init__(self, message: str, *, key: str = "") -> None:
        super().__init__(message)
        self.key = key


Importer: TypeAlias = Callable[[Any, ImportContext], Imported]
