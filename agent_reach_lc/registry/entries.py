"""A tool as a registry declares it, and the loaded registry."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, PositiveFloat, PrivateAttr, model_validator

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import Folded, JmesPath, Name, Rule, Section, Several
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX, Auth, BearerEntry, CredentialEntry
from agent_reach_lc.registry.crews import CrewPlan
from agent_reach_lc.registry.deprecation import Deprecated
from agent_reach_lc.registry.endpoints import Endpoint
from agent_reach_lc.registry.policies import (
    Adapters,
    Allow,
    Budget,
    Cache,
    Dedupe,
    Fallback,
    Idempotency,
    Pagination,
    RateLimit,
    RetryPolicy,
    ReturnSchema,
    TaskPolicy,
    Throttling,
    UpstreamPolicy,
    with_task_defaults,
)

FORMAT_VERSION = 1


class ToolEntry(Section):
    """One tool."""

    tool_id: Name
    description: Name
    """What the model is told about the tool. A Python tool may leave it to its docstring."""
    endpoint: Endpoint
    name: Name | None = None
    """A title for people."""
    domain: Name | None = None
    """A group to select tools by, such as `finance` or `finance/expenses`."""
    examples: Several[Name] = Field(default_factory=list)
    """Requests that this tool serves, in users' words. They help discovery find it."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    """A JSON Schema or its shorthand. By default, the function's signature or the endpoint's placeholders."""
    aliases: dict[str, Name] = Field(default_factory=dict)
    """Other names for arguments, as `alias: argument`."""
    apply_defaults: bool = True
    """Whether the schema's defaults are sent for absent arguments."""
    bind: dict[str, Annotated[str, Field(pattern=r"^principal\..+")]] = Field(default_factory=dict)
    """Arguments that are filled from the caller and hidden from the model, as `customer: principal.id`."""
    read_only: bool | None = None
    """By default true for GET and HEAD, and false for everything else."""
    idempotent: bool | None = None
    """Whether a write is safe to send twice with one key. By default true for PUT and DELETE."""
    mode: Annotated[Literal["call", "task"], Folded] = "call"
    """With `task`, a call returns `pending` and a task id at once, and the work goes on in the background."""
    task: TaskPolicy = Field(default_factory=TaskPolicy)
    timeout_ms: Annotated[PositiveFloat, Field(le=86_400_000)] = 30_000
    """The time for one whole attempt."""
    retry_policy: RetryPolicy = Field(default_factory=RetryPolicy)
    idempotency: Idempotency = Field(default_factory=Idempotency)
    dedupe: Dedupe | None = None
    requires_approval: bool = False
    require_principal: bool = False
    """Refuse a call that has no principal."""
    allow: Allow | None = None
    auth_ref: Name | None = None
    """`secret:name` for a bearer token, or the name of a credential."""
    auth: Auth | None = None
    upstream: Name | None = None
    """The service behind the tool. By default its URL's origin."""
    cache: Cache | None = None
    rate_limit: Several[RateLimit] = Field(default_factory=list)
    budget: Several[Budget] = Field(default_factory=list)
    throttling: Throttling | None = None
    usage: JmesPath | None = None
    """An expression that reads the tokens spent from the raw reply."""
    result_validation: Rule | None = None
    """An expression or function on the raw reply. False means failed."""
    health_check: bool = True
    """Whether an empty, garbled or error-page result is marked `partial`."""
    output_example: JsonValue = Field(default=None, repr=False)
    """A typical raw reply, from which drift is measured."""
    paginate: Pagination | None = None
    adapters: Adapters = Field(default_factory=Adapters)
    return_schema: ReturnSchema = Field(default_factory=ReturnSchema)
    fallback: Fallback | None = None
    deprecated: Deprecated = None
    """`true`, a message, or `{message, use, sunset}`."""

    _secrets: tuple[str, ...] = PrivateAttr(default=())

    @model_validator(mode="before")
    @classmethod
    def _take_as_a_task(cls, given: Any) -> Any:
        return with_task_defaults(given)

    @property
    def calls_back(self) -> bool:
        return self.mode == "task" and self.task.callback

    @property
    def is_read(self) -> bool:
        if self.read_only is not None:
            return self.read_only
        return self.endpoint.is_read

    @property
    def is_repeatable(self) -> bool:
        """Whether an attempt that may have arrived can be followed by another."""
        if self.is_read or self.idempotent is not None:
            return self.is_read or bool(self.idempotent)
        return self.endpoint.is_repeatable

    @property
    def upstream_name(self) -> str | None:
        """None for a Python tool that names no upstream."""
        return self.upstream or self.endpoint.upstream

    @property
    def written_secrets(self) -> tuple[str, ...]:
        """Secrets that the endpoint holds itself, and not through a credential."""
        return self._secrets


def matches(tool_id: str, patterns: Iterable[str]) -> bool:
    return any(tool_id == pattern or fnmatchcase(tool_id, pattern) for pattern in patterns)


def in_domain(tool: ToolEntry, domain: str) -> bool:
    """`finance` holds `finance/expenses` too."""
    return tool.domain is not None and f"{tool.domain}/".casefold().startswith(f"{domain}/".casefold())


def admits_agent(tool: ToolEntry, agent: str | None, agents: Mapping[str, AgentEntry]) -> bool:
    """Both must agree: the tool's `allow.agents`, and the `tools` of an agent that the registry declares."""
    if tool.allow and tool.allow.agents is not None and not (agent and matches(agent, tool.allow.agents)):
        return False
    entry = agents.get(agent) if agent else None
    return entry is None or matches(tool.tool_id, entry.tools)


@dataclass(frozen=True)
class Registry:
    tools: Mapping[str, ToolEntry] = field(default_factory=dict)
    agents: Mapping[str, AgentEntry] = field(default_factory=dict)
    credentials: Mapping[str, CredentialEntry] = field(default_factory=dict)
    upstreams: Mapping[str, UpstreamPolicy] = field(default_factory=dict)
    crew: CrewPlan | None = None
    skipped: tuple[Problem, ...] = ()
    """What imports could not bring in, each by name and with the reason."""

    def credential_names(self, tool: ToolEntry) -> list[str]:
        """The credentials that could serve a tool. A loaded tool has at most one."""
        if tool.auth_ref or tool.auth is None:
            return [tool.auth_ref] if tool.auth_ref else []
        of_type = [name for name, entry in self.credentials.items() if entry.type == tool.auth.type]
        scope = set(tool.auth.scope)
        with_scope = [name for name in of_type if scope <= set(getattr(self.credentials[name], "scope", ()))]
        return with_scope or of_type

    def credential(self, name: str) -> CredentialEntry:
        if name.startswith(SECRET_PREFIX):
            return BearerEntry.model_validate({"type": "bearer", "token": name})
        return self.credentials[name]

    def upstream_policy(self, name: str) -> UpstreamPolicy:
        return self.upstreams.get(name) or self.upstreams.get("*") or UpstreamPolicy()
