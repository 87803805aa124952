"""Decides whether this caller may call this tool, and records each refusal."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, Principal
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.pipeline.adapters import sees_principal
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import Registry, ToolEntry, admits_agent, matches


class AgentNames:
    """The agents that a registry knows: those it declares, and those that a tool's `allow` names."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._complaint = lru_cache(256)(self._about_undeclared)  # A search asks once for each tool.

    def complaint(self, name: str) -> str | None:
        """None for a name that is known."""
        return None if name in self.registry.agents else self._complaint(name)

    def refusal(self, caller: Caller) -> str | None:
        """An unknown agent is held to no `tools`, so a slip in a name would open them all.

        An agent in the chain is run from an entry of its own, such as a stock crew's. Where no agent is declared,
        none has `tools` to escape from.
        """
        if not caller.agent or caller.agent in caller.chain or not self.registry.agents:
            return None
        return self.complaint(caller.agent)

    @cached_property
    def _allowed(self) -> set[str]:
        tools = self.registry.tools.values()
        return {name for tool in tools if tool.allow for name in tool.allow.agents or ()}

    def _about_undeclared(self, name: str) -> str | None:
        if matches(name, self._allowed):
            return None
        hint = did_you_mean(name, {*self.registry.agents, *self._allowed})
        return f"The registry names no agent {jsontext.shorten(name, 100)!r}.{hint}"


class Gate:
    def __init__(self, tool: ToolEntry, names: AgentNames, *, require_principal: bool) -> None:
        registry = names.registry
        self._tool, self._agents, self._names = tool, registry.agents, names
        self._allow = tool.allow
        self._is_write = not tool.is_read
        self._needs_principal = (
            require_principal
            or tool.require_principal
            or bool(tool.bind)
            or sees_principal(tool.result_validation)
            or any(registry.credential(name).per_principal for name in registry.credential_names(tool))
        )

    def refusal(self, caller: Caller) -> tuple[str, str] | None:
        """The code and the message, if the caller is turned away."""
        if self._needs_principal and caller.principal is None:
            return "access_denied", "This tool acts for a user, and the call names none (no principal)."
        if unknown := self._names.refusal(caller):
            return "access_denied", unknown
        if not admits_agent(self._tool, caller.agent, self._agents):
            return "access_denied", f"The agent {caller.agent or '(none)'} may not use this tool."
        if not self._admits_principal(caller.principal):
            return "access_denied", "This user may not use this tool."
        if self._is_write and caller.writes == "deny":
            return "writes_denied", "Writes are turned off. Nothing was sent."
        return None

    def _admits_principal(self, principal: Principal | None) -> bool:
        if self._allow is None or (self._allow.principals is None and self._allow.roles is None):
            return True
        if principal is None:
            return False
        is_listed = str(principal.id) in (self._allow.principals or ())
        return is_listed or not _roles_of(principal).isdisjoint(self._allow.roles or ())


def _roles_of(principal: Principal) -> set[str]:
    roles = principal.attributes.get("roles")
    if isinstance(roles, Mapping):  # With {"admin": False}, the key alone must not admit anyone.
        roles = [role for role, is_held in roles.items() if is_held]
    elif isinstance(roles, str) or not isinstance(roles, Iterable):
        roles = [roles]
    return {role for role in roles if isinstance(role, str)}


def agent_names(services: Services) -> AgentNames:
    latest = services.shared("agent names", make=lambda: [AgentNames(services.registry)])
    if (names := latest[0]).registry is not services.registry:
        names = latest[0] = AgentNames(services.registry)
    return names


def gate_of(tool: ToolEntry, services: Services) -> Gate:
    return Gate(tool, agent_names(services), require_principal=services.options.require_principal)


def build(tool: ToolEntry, services: Services) -> Stage:
    gate = gate_of(tool, services)

    async def access(request: ReachRequest, call: Next) -> ReachResponse:
        refusal = gate.refusal(request.caller)
        if refusal is None:
            return await call(request)
        await services.events.emit(refusal[0], request, refusal[1])
        return ReachResponse.failure(*refusal)

    return access
