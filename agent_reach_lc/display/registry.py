"""A registry: its tools, and its agents."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from agent_reach_lc.display.markup import Content, tag
from agent_reach_lc.display.parts import badge, count, fold, heading, listed, more, muted, name, pairs, table
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import fields_of, required_of
from agent_reach_lc.registry.entries import ToolEntry

MAX_ROWS = 100
_MAX_DOMAINS = 20
_MAX_ARGUMENTS = 15
_DESCRIPTION = 140


def registry_view(
    title: str, tools: Mapping[str, ToolEntry], agents: Mapping[str, AgentEntry]
) -> Iterator[Content]:
    writes = sum(not tool.is_read for tool in tools.values())
    yield heading(
        title,
        count(len(tools), "tool"),
        f"{count(len(tools) - writes, 'read')}, {count(writes, 'write')}" if tools else None,
        count(len(agents), "agent") if agents else None,
    )
    if len(tools) > MAX_ROWS:
        yield _domains(tools)
    if tools:
        yield table(["Tool", "Description", "Calls"], map(_tool_row, islice(tools.values(), MAX_ROWS)))
    else:
        yield muted("There are no tools yet.")
    yield more(len(tools) - MAX_ROWS, "tool", 'Find one with reach.discover("what you need").')
    if agents:
        yield tag("div", "label", "Agents")
        yield table(["Agent", "Capability", "Tools"], map(_agent_row, islice(agents.values(), MAX_ROWS)))
        yield more(len(agents) - MAX_ROWS, "agent")


def _domains(tools: Mapping[str, ToolEntry]) -> Content:
    sizes = Counter(tool.domain for tool in tools.values() if tool.domain)
    largest = (badge(f"{shorten(domain, 40)} ({size:,})") for domain, size in sizes.most_common(_MAX_DOMAINS))
    return tag("div", "head", largest, more(len(sizes) - _MAX_DOMAINS, "domain")) if sizes else None


def _tool_row(tool: ToolEntry) -> list[Content]:
    shaping = tool.return_schema
    about: list[tuple[str, Content]] = [
        ("Description", shorten(tool.description, 600) if len(tool.description) > _DESCRIPTION else None),
        ("Arguments", list(_arguments(tool)) or "none"),
        ("Domain", shorten(tool.domain or "", 80)),
        # An endpoint may hold a secret, and its upstream's name never does.
        ("Endpoint", shorten(", at ".join(filter(None, [tool.endpoint.type, tool.upstream_name])), 120)),
        ("Keeps", listed(shaping.keep_fields or ())),
        ("Strips", listed(shaping.strip_fields)),
        ("Budget", f"{shaping.max_tokens:,} tokens"),
        ("Timeout", f"{tool.timeout_ms / 1000:g} s"),
    ]
    described = fold(shorten(tool.description, _DESCRIPTION), pairs(about))
    return [name(tool.tool_id), described, list(_policies(tool))]


def _arguments(tool: ToolEntry) -> Iterator[Content]:
    fields, required = fields_of(tool.parameters), required_of(tool.parameters)
    for key, schema in islice(fields.items(), _MAX_ARGUMENTS):
        need = "from the caller" if key in tool.bind else "" if key in required else "optional"
        kind = ", ".join(filter(None, [_type_of(schema), need]))
        yield tag("div", "", name(key), " ", tag("span", "muted", kind))
    if len(fields) > _MAX_ARGUMENTS:
        yield more(len(fields) - _MAX_ARGUMENTS, "argument")


def _type_of(schema: Any) -> str:
    kind = schema.get("type", "") if isinstance(schema, dict) else ""
    return shorten(" or ".join(map(str, kind)) if isinstance(kind, list) else str(kind), 40)


def _policies(tool: ToolEntry) -> Iterator[Content]:
    shaping = tool.return_schema
    if tool.is_read:
        yield badge("read", "good")
    else:
        yield badge("idempotent write" if tool.is_repeatable else "write", "warn")
    for applies, text, tone in (
        (tool.deprecated, "deprecated", "bad"),
        (tool.requires_approval, "needs approval", "model"),
        (tool.mode == "task", "long task", ""),
        (shaping.keep_fields or shaping.json_schema or shaping.max_items, "trimmed", ""),
        (tool.cache, "cached", ""),
        (tool.rate_limit or tool.budget, "limited", ""),
        (tool.fallback, "fallback", ""),
    ):
        if applies:
            yield badge(text, tone)


def _agent_row(agent: AgentEntry) -> list[Content]:
    fallback = badge(f"falls back to {agent.fallback}") if agent.fallback else None
    return [name(agent.agent_id), [shorten(agent.capability, _DESCRIPTION), fallback], listed(agent.tools)]
