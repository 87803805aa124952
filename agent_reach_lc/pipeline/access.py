"""Decides whether this caller may call this tool, and records each refusal."""

from collections.abc import Mapping

from agent_reach_lc.caller import Caller, Principal
from agent_reach_lc.pipeline.adapters import sees_principal
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import Registry, ToolEntry, admits_agent


class Gate:
    def __init__(self, tool: ToolEntry, registry: Registry, *, require_principal: bool) -> None:
        self._tool, self._agents = tool, registry.agents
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
        roles = principal.attributes.get("roles") or ()
        if isinstance(roles, Mapping):  # With {"admin": False}, the key alone must not admit anyone.
            roles = [role for role, is_held in roles.items() if is_held]
        held = {roles} if isinstance(roles, str) else set(roles)
        return str(principal.id) in (self._allow.principals or ()) or not held.isdisjoint(
            self._allow.roles or ()
        )


def gate_of(tool: ToolEntry, services: Services) -> Gate:
    return Gate(tool, services.registry, require_principal=services.options.require_principal)


def build(tool: ToolEntry, services: Services) -> Stage:
    gate = gate_of(tool, services)

    async def access(request: ReachRequest, call: Next) -> ReachResponse:
        refusal = gate.refusal(request.caller)
        if refusal is None:
            return await call(request)
        await services.events.emit(refusal[0], request, refusal[1])
        return ReachResponse.failure(*refusal)

    return access
