"""What the holder of a token is, and what it may claim to be."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import AfterValidator, Field, JsonValue, SecretStr, model_validator

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, Principal, WriteMode
from agent_reach_lc.catalog.registration import Licence
from agent_reach_lc.registry.base import Folded, Name, Section, Several
from agent_reach_lc.registry.entries import ToolEntry, matches
from agent_reach_lc.wire.allowlist import Allowlist

Right: TypeAlias = Literal[
    "call", "approve", "learn", "resolve", "jobs", "provide", "catalog", "audit", "metrics"
]


def _checked_principal(given: Any) -> Any:
    Principal.of(given)
    return given


def _checked_networks(rules: list[str]) -> list[str]:
    Allowlist(rules)
    return rules


class Provides(Section):
    """What a provider may register."""

    tools: Several[Name] = Field(min_length=1)
    """Ids or globs."""
    networks: Annotated[Several[Name], AfterValidator(_checked_networks)] | None = None
    """Where its endpoints may be. By default the gateway's `--allow-network`."""
    credentials: Several[Name] = Field(default_factory=list)
    """What `auth_ref` may name. The provider's endpoint is sent these."""


class TokenEntry(Section):
    """One token."""

    token: SecretStr | None = None
    """`${VAR}`, `secret:name`, or the token itself."""
    sha256: Annotated[str, Folded, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    """The token's hash, in place of `token`."""
    owner: bool = False
    """It has every right, acts for anyone as any agent, and has no principal of its own unless one is given."""
    principal: Annotated[JsonValue, AfterValidator(_checked_principal)] = None
    """An id, or a mapping with an `id`. By default the token's name."""
    rights: Several[Annotated[Right, Folded]] = Field(default=["call"])
    tools: Several[Name] | None = None
    """Ids or globs of the tools that it may see and call. By default all."""
    writes: Annotated[WriteMode, Folded] = "allow"
    act_for: Several[Name] = Field(default_factory=list)
    """Ids or globs of the other principals that it may name."""
    vouch_for: dict[str, Several[Name]] = Field(default_factory=dict)
    """The attributes that it may give a principal, each with the values or globs allowed."""
    agent: Name | None = None
    """The agent of every call that names none."""
    agents: Several[Name] = Field(default_factory=list)
    """Ids or globs of the other agents that it may name."""
    provides: Provides | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.token is None) == (self.sha256 is None):
            raise ValueError("Give one of token and sha256.")
        if not self.owner and ("provide" in self.rights) != (self.provides is not None):
            raise ValueError("The right `provide` and the section `provides` go together.")
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Holder:
    """Every refusal is a `PermissionError` that says what the token lacks."""

    name: str
    entry: TokenEntry

    @cached_property
    def rights(self) -> frozenset[str]:
        return frozenset(get_args(Right) if self.entry.owner else self.entry.rights)

    @cached_property
    def caller(self) -> Caller:
        """Who it is when it claims nothing."""
        entry = self.entry
        principal: Any = entry.principal if entry.owner or entry.principal is not None else self.name
        return Caller(Principal.of(principal), entry.agent, entry.writes)

    @cached_property
    def digest(self) -> str:
        """Changes with what the token may do."""
        return jsontext.digest(self.entry.model_dump(mode="json", exclude={"token", "sha256"}))[:8]

    def need(self, right: Right) -> None:
        if right not in self.rights:
            raise PermissionError(f"The token {self.name!r} does not have the right `{right}`.")

    def sees(self, tool: ToolEntry) -> bool:
        return self.entry.tools is None or matches(tool.tool_id, self.entry.tools)

    def may_read(self, tool_id: str) -> bool:
        """Whether it may see what its principal's calls to this tool held."""
        return self.entry.tools is None or "audit" in self.rights or matches(tool_id, self.entry.tools)

    def may_name(self, agent: str) -> bool:
        return self.entry.owner or agent == self.entry.agent or matches(agent, self.entry.agents)

    def principal(self, claimed: Principal | None) -> Principal | None:
        own, entry = self.caller.principal, self.entry
        if claimed is None:
            return own
        is_own = own is not None and str(own.id) == str(claimed.id)
        known = own.attributes if own and is_own else {}
        if not (entry.owner or is_own or matches(str(claimed.id), entry.act_for)):
            raise PermissionError(f"The token {self.name!r} may not act for this principal (see `act_for`).")
        for name, value in claimed.attributes.items() if not entry.owner else ():
            if not (name in known and known[name] == value) and not self._vouches_for(name, value):
                attribute = jsontext.shorten(name, 60)
                raise PermissionError(
                    f"The token {self.name!r} may not give {attribute!r} this value (see `vouch_for`)."
                )
        return Principal(claimed.id, {**known, **claimed.attributes})

    def agent(self, claimed: str | None) -> str | None:
        if claimed and not self.may_name(claimed):
            agent = jsontext.shorten(claimed, 60)
            raise PermissionError(
                f"The token {self.name!r} may not act as the agent {agent!r} (see `agents`)."
            )
        return claimed or self.entry.agent

    def task(self, key: str) -> str:
        """A task's key in the store, so that nobody can take or end another principal's lease."""
        return jsontext.digest(self.caller.principal_id, key) if self.caller.principal else key

    def licence(self, default_networks: tuple[str, ...]) -> Licence:
        self.need("provide")
        provides = self.entry.provides or Provides(tools=["*"])
        networks = default_networks if provides.networks is None else tuple(provides.networks)
        return Licence(self.name, tuple(provides.tools), networks, tuple(provides.credentials))

    def _vouches_for(self, name: str, value: Any) -> bool:
        allowed = self.entry.vouch_for.get(name)
        if allowed is None or "*" in allowed:
            return allowed is not None
        items = value if isinstance(value, list) else [value]
        return all(type(item) in (str, int) and matches(str(item), allowed) for item in items)
