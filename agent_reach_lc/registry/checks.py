"""Finds what is wrong between the keys of an entry, and between entries."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Mistakes
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.registry.slips import literal_secrets, unfilled_routes
from agent_reach_lc.schemas.alternatives import Alternatives, is_open


def declared_arguments(tool: ToolEntry) -> dict[str, Any]:
    declared: dict[str, Any] = (
        Alternatives(tool.parameters).object_form(tool.parameters).get("properties", {})
    )
    return declared


def key_field_of(tool: ToolEntry) -> str | None:
    """The field that carries a write's idempotency key."""
    return None if tool.is_read else tool.idempotency.body_field


def check_tool(tool: ToolEntry, registry: Registry, named: Mapping[str, Collection[str]]) -> Mistakes:
    """`named` holds every id of each section, those of broken entries too, so that one mistake is one error."""
    declared = declared_arguments(tool)
    yield from _check_argument_names(tool, declared)
    yield from literal_secrets(tool)
    yield from unfilled_routes(tool, declared)
    if tool.adapters.request is None:
        yield from _check_endpoint(tool, declared)
    for key in ("cache", "paginate"):
        if getattr(tool, key) and not tool.is_read:
            yield (key,), f"{key} is for reads. If this tool changes nothing, set read_only: true."
    if tool.paginate and tool.paginate.by == "link" and not tool.endpoint.follows_links:
        yield ("paginate",), "only an HTTP tool can follow links. Use by: cursor or by: page."
    if tool.dedupe and tool.is_read:
        yield ("dedupe",), "dedupe is for writes. If this tool changes something, set read_only: false."
    if any(budget.tokens for budget in tool.budget) and not tool.usage:
        yield ("budget",), "a token budget needs a usage expression that reads the tokens from the reply."
    yield from _check_credential(tool, registry, named["credentials"])
    yield from _check_fallback(tool, registry, named)


def _check_endpoint(tool: ToolEntry, declared: Mapping[str, Any]) -> Mistakes:
    """The pipeline supplies a write's key and a page's pointer, so an endpoint may use them undeclared."""
    key, pointer = key_field_of(tool), tool.paginate and (tool.paginate.param or tool.paginate.by)
    with_supplied = {**{name: {} for name in (key, pointer) if name}, **declared}
    for mistake in tool.endpoint.mistakes(with_supplied):
        if mistake in tool.endpoint.mistakes(declared):
            yield mistake
        elif key and tool.idempotent:  # Its retries count on the key arriving.
            yield ("idempotency", "body_field"), f"body_field: {mistake[1]}"


def _check_argument_names(tool: ToolEntry, declared: Mapping[str, Any]) -> Mistakes:
    uses = [(("aliases", alias), name) for alias, name in tool.aliases.items()]
    uses += [(("bind", name), name) for name in tool.bind]
    uses += [(("dedupe", "by"), name) for name in (tool.dedupe and tool.dedupe.by) or ()]
    for path, name in uses:
        if name not in declared:
            yield path, f"{path[0]} names {name!r}, which is not in parameters.{did_you_mean(name, declared)}"
    for alias in tool.aliases.keys() & declared.keys():
        yield ("aliases", alias), f"the alias {alias!r} is the name of a parameter."
    form = Alternatives(tool.parameters).object_form(tool.parameters)
    for name in form.get("required", ()) if not is_open(form) else ():
        if name not in declared:
            message = f"{name!r} is required, but is not among the properties.{did_you_mean(name, declared)}"
            yield ("parameters", "required"), message


def _check_credential(tool: ToolEntry, registry: Registry, known: Collection[str]) -> Mistakes:
    name = tool.auth_ref
    if name and name not in known and not (name.startswith(SECRET_PREFIX) and name != SECRET_PREFIX):
        # The value is not quoted: it may be a secret that was pasted here by mistake.
        yield (
            ("auth_ref",),
            f"auth_ref is neither secret:NAME nor a credential's name.{did_you_mean(name, known)}",
        )
    elif len(candidates := registry.credential_names(tool)) > 1:
        yield ("auth",), f"several credentials fit ({', '.join(candidates)}). Name one in auth_ref."
    elif tool.auth and not (name or tool.auth.type):
        yield ("auth",), "auth needs a type, or an auth_ref beside it."


def _check_fallback(tool: ToolEntry, registry: Registry, named: Mapping[str, Collection[str]]) -> Mistakes:
    if tool.fallback is None:
        return
    for kind, name in (("tool", tool.fallback.tool), ("agent", tool.fallback.agent)):
        if name and name not in (known := named[f"{kind}s"]):
            yield (
                ("fallback", kind),
                f"the fallback {kind} {name!r} does not exist.{did_you_mean(name, known)}",
            )
    other = registry.tools.get(tool.fallback.tool or "")
    if other is None:
        return
    path = ("fallback", "tool")
    if tool.is_read != other.is_read:
        kinds = ("read", "write") if tool.is_read else ("write", "read")
        yield path, "a {} cannot fall back to a {}. Check read_only on both.".format(*kinds)
    for name, source in tool.bind.items():
        passed_on = tool.fallback.arguments is None and name in declared_arguments(other)
        if not passed_on and source not in other.bind.values():
            yield path, f"{other.tool_id!r} would not be held to {source}. Give it a bind for {name!r} too."

    def fallback_of(tool_id: str) -> str | None:
        entry = registry.tools.get(tool_id)
        return entry.fallback.tool if entry and entry.fallback else None

    if cycle := cycle_from(tool.tool_id, fallback_of):
        yield path, f"the fallbacks form a cycle: {cycle}."


def cycle_from(start: str, following: Callable[[str], str | None]) -> str | None:
    path = [start]
    while (step := following(path[-1])) and step not in path:
        path.append(step)
    return " -> ".join([*path, start]) if step == start else None
