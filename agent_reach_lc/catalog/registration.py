"""What a provider may say about itself, and the tool that this becomes.

A registration comes over the network, so it never meets the loader, which fills variables and imports code.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AliasChoices, BeforeValidator, Field, JsonValue, PrivateAttr, field_validator

from agent_reach_lc import jsontext
from agent_reach_lc.errors import Problem
from agent_reach_lc.registry.base import JmesPath, Name, Section, Several
from agent_reach_lc.registry.checks import check_tool
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX
from agent_reach_lc.registry.endpoints.http import HttpEndpoint, Method, checked_url
from agent_reach_lc.registry.entries import Registry, ToolEntry, matches
from agent_reach_lc.registry.nodes import Place, from_python, to_python
from agent_reach_lc.registry.parameters import read_schema
from agent_reach_lc.registry.policies import parse_rate, seconds
from agent_reach_lc.schemas.portable import PortableSchema

MAX_CHARACTERS = 100_000
Seconds = Annotated[
    float, BeforeValidator(lambda given: seconds(given) if isinstance(given, str) else given), Field(gt=0)
]


class Registration(Section):
    """One capability of a provider."""

    agent_id: Annotated[Name, Field(pattern=r"^\w[\w.-]*$", max_length=128)] = Field(
        validation_alias=AliasChoices("agent_id", "tool_id")
    )
    """The id of the tool that it becomes."""
    description: Annotated[Name, Field(max_length=4000)]
    endpoint: Name
    """An http or https URL."""
    method: Method = "POST"
    name: Name | None = None
    domain: Name | None = None
    examples: Annotated[Several[Name], Field(max_length=50)] = Field(default_factory=list)
    input_schema: dict[str, JsonValue] = Field(
        default_factory=dict, validation_alias=AliasChoices("input_schema", "parameters")
    )
    """A JSON Schema or its shorthand."""
    auth_ref: Name | None = Field(default=None, validation_alias=AliasChoices("auth_ref", "auth"))
    """A credential that the provider's token was granted."""
    timeout_seconds: Annotated[Seconds, Field(le=3600)] = Field(
        default=30, validation_alias=AliasChoices("timeout_seconds", "timeout")
    )
    rate_limit: str | None = None
    """Such as `100/min`."""
    read_only: bool | None = None
    idempotent: bool | None = None
    requires_approval: bool = False
    result_validation: JmesPath | None = None
    usage: JmesPath | None = None
    mode: Literal["call", "task"] = "call"
    callback: bool = False
    """With `mode: task`: the provider answers at once, and finishes through the task's callback."""
    deadline_s: Annotated[float, Field(gt=0, le=7 * 86_400)] = 3600
    ttl_s: Annotated[float, Field(ge=1, le=86_400)] = 60
    """How long it lasts without a renewal."""

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, url: str) -> str:
        if "${" in url or "{" in urlsplit(checked_url(url)).netloc:
            raise ValueError("Its host must be fixed, and it cannot name a variable.")
        return url

    @field_validator("rate_limit")
    @classmethod
    def _check_rate(cls, rate: str | None) -> str | None:
        return rate and parse_rate(rate) and rate


@dataclass(frozen=True, slots=True)
class Licence:
    """What the holder of a token may register: globs of ids, rules of an allowlist, and credentials by name."""

    owner: str
    tools: tuple[str, ...]
    networks: tuple[str, ...]
    credentials: tuple[str, ...] = ()

    def check(self, registration: Registration) -> None:
        """Raises `PermissionError`."""
        if not matches(registration.agent_id, self.tools):
            raise PermissionError(f"This token may provide only {', '.join(self.tools) or 'nothing'}.")
        if registration.auth_ref is not None and registration.auth_ref not in self.credentials:
            raise PermissionError("This token was not granted the credential in auth_ref.")
        if not self.networks:
            raise PermissionError(
                "No network is open to this token's providers. "
                "Start the gateway with --allow-network, or give the token provides.networks."
            )


class ProviderEndpoint(HttpEndpoint):
    connector: ClassVar[str] = "agent_reach_lc.catalog.provider_calls:ProviderConnector"

    _networks: tuple[str, ...] = PrivateAttr(default=())

    @property
    def networks(self) -> tuple[str, ...]:
        return self._networks


def tool_of(registration: Registration, networks: tuple[str, ...], registry: Registry) -> ToolEntry:
    """Raises `ValueError` with every mistake."""
    if len(jsontext.dumps(registration)) > MAX_CHARACTERS:
        raise ValueError(f"A registration can be at most {MAX_CHARACTERS:,} characters long.")
    endpoint = ProviderEndpoint(url=registration.endpoint, method=registration.method)
    endpoint._networks = networks
    if endpoint.written_secrets():
        raise ValueError("Keep secrets out of the endpoint. Name a credential in auth_ref.")
    reference = registration.auth_ref
    if reference and reference not in registry.credentials and not reference.startswith(SECRET_PREFIX):
        reference = SECRET_PREFIX + reference
    own = {"agent_id", "input_schema", "timeout_seconds", "method", "callback", "deadline_s", "ttl_s"}
    keys: dict[str, Any] = {
        **registration.model_dump(exclude=own, exclude_defaults=True),
        "tool_id": registration.agent_id,
        "endpoint": endpoint,
        "parameters": _schema_of(registration)
        if registration.input_schema
        else endpoint.derived_parameters(),
        "auth_ref": reference,
        "timeout_ms": registration.timeout_seconds * 1000,
        "rate_limit": [{"rate": registration.rate_limit}] if registration.rate_limit else [],
    }
    if registration.mode == "task":
        keys["task"] = {"callback": registration.callback, "deadline_s": registration.deadline_s}
    elif registration.callback:
        raise ValueError("callback needs mode: task.")
    tool = ToolEntry.model_validate(keys)
    named = {"tools": registry.tools, "agents": registry.agents, "credentials": registry.credentials}
    if mistakes := [message for _, message in check_tool(tool, registry, named)]:
        raise ValueError(" ".join(mistakes))
    return tool


def _schema_of(registration: Registration) -> dict[str, Any]:
    problems: list[Problem] = []
    written = from_python(registration.input_schema, Place("registration"))
    try:
        schema: dict[str, Any] = to_python(read_schema(written, "input_schema: ", problems))
        for strict in (False, True) if not problems else ():
            # Every client will do this for every tool, so one provider's schema must not be able to break it.
            _ = PortableSchema(schema, strict=strict).shown
    except Exception:
        raise ValueError("input_schema cannot be shown to a model.") from None
    if problems:
        raise ValueError(" ".join(problem.message for problem in problems[:5]))
    return schema
