"""What an entry says of how its calls are sent, in a form that can be committed and compared."""

import re
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.redaction import MASK, SENSITIVE_NAME, redactor_for
from agent_reach_lc.registry.entries import Registry, ToolEntry

SERVICE = "service"
"""The one part that differs between a laptop and CI with no change to the registry."""
# Only these, as any other key of an endpoint may hold a password or a path on this machine.
_SHOWN = {
    *("type", "method", "params_from", "query", "body_template", "send", "operation_name"),
    *("queue", "exchange", "routing_key", "tool"),
}
_ORIGIN = re.compile(r"^\w+://[^/?]*")


def sending_of(tool: ToolEntry, registry: Registry) -> dict[str, Any]:
    endpoint: Any = tool.endpoint
    redactor = redactor_for(tool.written_secrets)
    sending = endpoint.model_dump(mode="json", include=_SHOWN)
    if endpoint.type in ("http", "graphql"):
        # Before it is cut, as a webhook's whole URL is the secret.
        sending["path"] = _ORIGIN.sub("", redactor.text(endpoint.url)).partition("?")[0]
    if endpoint.type == "http":
        is_secret = redactor.text(endpoint.url) == MASK
        sending["query"] = _masked(endpoint.query if is_secret else endpoint.query_templates)
    if endpoint.type == "python":
        sending["function"] = getattr(endpoint.target, "__name__", None)
    # A secret may be under any header's name, so a value goes by its fingerprint.
    headers = redactor.value(_masked(getattr(endpoint, "headers", {})))
    sending |= {f"header {name.lower()}": f"#{jsontext.digest(value)[:4]}" for name, value in headers.items()}
    sending |= {
        SERVICE: endpoint.upstream,
        "credential": ", ".join(registry.credential_names(tool)),
        "read_only": tool.is_read,
        "requires_approval": bool(tool.requires_approval),
    }
    return {name: value for name, value in redactor.value(sending).items() if value}


def _masked(named: dict[str, Any]) -> dict[str, Any]:
    return {name: MASK if SENSITIVE_NAME.search(name) else value for name, value in named.items()}
