"""What a client is shown of an entry: what a model and an agent need, and nothing of the endpoint."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, NoReturn

from agent_reach_lc import jsontext
from agent_reach_lc.errors import ToolError
from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.endpoints.base import EndpointBase
from agent_reach_lc.registry.entries import ToolEntry

# Keys are listed to be shown, not to be hidden, so that a new one stays on the gateway until it is added here.
_SHOWN: dict[str, Any] = {
    **dict.fromkeys(("tool_id", "description", "name", "domain", "examples", "aliases", "bind"), True),
    **dict.fromkeys(("apply_defaults", "timeout_ms", "retry_policy", "mode", "deprecated"), True),
    **dict.fromkeys(("requires_approval", "require_principal"), True),
    "allow": {"agents"},
    "idempotency": {"remember_s", "hold_unknown_s"},
    "return_schema": {"max_tokens"},
    "fallback": {"tool", "agent", "message"},
}
_MAY_BE_CODE = ("target", "result_validation")


class GatewayEndpoint(EndpointBase):
    """Stands for an endpoint that only the gateway knows."""

    type: Literal["gateway"] = "gateway"


def tool_view(tool: ToolEntry) -> dict[str, Any]:
    shown = tool.model_dump(mode="json", include=_SHOWN, exclude_defaults=True)
    return {
        # An `allow` that names only people has nothing left to show, and an empty one is not valid.
        **{key: value for key, value in shown.items() if value != {}},
        "parameters": tool.parameters,
        "read_only": tool.is_read,
        "idempotent": tool.is_repeatable,
    }


def tool_from(view: Mapping[str, Any]) -> ToolEntry:
    known = {key: view[key] for key in (*_SHOWN, "read_only", "idempotent") if key in view}
    tool = ToolEntry.model_validate({**known, "endpoint": GatewayEndpoint()})
    return tool.model_copy(update={"parameters": view["parameters"]})  # The gateway has checked it.


def agent_view(agent: AgentEntry, is_granted: bool) -> dict[str, Any]:
    """`in_code` names the keys that hold Python objects, which cannot travel."""
    if not is_granted:  # It is still listed, as other entries may name it.
        return {"agent_id": agent.agent_id, "capability": agent.capability, "is_withheld": True}
    in_code = [key for key in _MAY_BE_CODE if not isinstance(getattr(agent, key), str | None)]
    view = agent.model_dump(mode="json", exclude={*in_code, "crewai"}, exclude_defaults=True)
    crewai = {}
    for key, value in agent.crewai.items():
        with contextlib.suppress(ValueError):
            if not _has_secret({key: (plain := jsontext.plain(value))}):
                crewai[key] = plain
    return {**view, "crewai": crewai, "in_code": in_code}


def agent_from(view: Mapping[str, Any], functions: Mapping[str, Any]) -> AgentEntry:
    keys = {key: value for key, value in view.items() if key in AgentEntry.model_fields}
    if view.get("is_withheld"):
        keys["target"] = _failing(f"The token may not act as the agent {view['agent_id']!r} (see `agents`).")
    for key in _MAY_BE_CODE:
        if key in view.get("in_code", ()):
            name = f"{view['agent_id']}.{key}"
            lack = f"This is Python code at the gateway. Give ReachClient functions={{{name!r}: ...}}."
            keys[key] = functions.get(name) or _failing(lack)
    return AgentEntry.model_validate(keys)


def _failing(message: str) -> Callable[[Any], NoReturn]:
    """Without it the agent would run as a bare model, or go unchecked, and nobody would know."""

    def fail(given: Any) -> NoReturn:
        raise ToolError(message)

    return fail


def _has_secret(value: Any) -> bool:
    if isinstance(value, dict):
        return any(SENSITIVE_NAME.search(key) or _has_secret(inner) for key, inner in value.items())
    return isinstance(value, list) and any(map(_has_secret, value))
