"""What the ranker knows of a tool or an agent: text alone."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agent_reach_lc.registry.entries import ToolEntry

_MOST_SCHEMAS = 200
_MOST_CHOICES = 30
_NESTING_KEYWORDS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


@dataclass(frozen=True)
class Document:
    """One thing to be found. The words of `id` count as part of its name."""

    id: str
    description: str
    name: str = ""
    domain: str = ""
    parameters: str = ""
    examples: tuple[str, ...] = ()
    """Intents that it serves."""
    is_write: bool = False


def document_of(tool: ToolEntry) -> Document:
    return Document(
        id=tool.tool_id,
        description=tool.description,
        name=tool.name or "",
        domain=tool.domain or "",
        parameters="\n".join(dict.fromkeys(_texts_in(tool.parameters))),
        examples=tuple(tool.examples),
        is_write=not tool.is_read,
    )


def _texts_in(root: dict[str, Any]) -> Iterator[str]:
    """Names, descriptions and choices, outermost first, so that a huge schema loses only its depths."""
    waiting: deque[Any] = deque([root])
    for _ in range(_MOST_SCHEMAS):
        if not waiting:
            return
        schema = waiting.popleft()
        if not isinstance(schema, dict):
            continue
        choices = [schema.get("const"), *_listed(schema.get("enum"))[:_MOST_CHOICES]]
        yield from (text for text in (schema.get("description"), *choices) if isinstance(text, str))
        yield from _named(schema.get("properties"))
        for keyword in ("properties", "$defs", "definitions"):
            waiting.extend(_named(schema.get(keyword)).values())
        for keyword in _NESTING_KEYWORDS:
            waiting.extend(_listed(schema.get(keyword)))


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _named(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
