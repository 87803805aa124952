"""Writes the registry's reference page and JSON Schema from its models. A test holds both current."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_reach_lc.registry.json_schema import registry_schema

ROOT = Path(__file__).parent.parent
INTRODUCTION = """# Registry reference

Written by `scripts/generate.py`. [The registry](registry.md) explains the format and its short forms.
"""


def references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2]
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from references(inner)


def kinds_of(field: Any, sections: dict[str, Any]) -> Iterator[str]:
    if not isinstance(field, dict) or field.get("pattern") == r"\$\{" or field.get("type") == "null":
        return
    if "$ref" in field:
        name = next(references(field))
        yield f"[{name}](#{name.lower()})" if name in sections else "any"
    elif options := field.get("anyOf") or field.get("oneOf"):
        for option in options:
            yield from kinds_of(option, sections)
    elif "enum" in field or "const" in field:
        yield from (f"`{written(value)}`" for value in field.get("enum") or [field["const"]])
    elif field.get("type") == "array":
        yield "list"
    elif field.get("type") == "object":
        values = [kind for kind in kinds_of(field.get("additionalProperties"), sections) if "[" in kind]
        yield f"mapping of {', '.join(values)}" if values else "mapping"
    else:
        kind = field.get("type", "any")
        yield from [kind] if isinstance(kind, str) else kind


def written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def table(fields: dict[str, Any], sections: dict[str, Any]) -> str:
    rows = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    for key, field in fields.items():
        default = "" if field.get("default") in (None, "") else f"`{written(field['default'])}`"
        meaning = " ".join(field.get("description", "").split()).replace("|", r"\|")
        kinds = ", ".join(dict.fromkeys(kinds_of(field, sections)))
        rows.append(f"| `{key}` | {kinds} | {default} | {meaning} |")
    return "\n".join(rows)


def reference(schema: dict[str, Any]) -> str:
    sections = {name: part for name, part in schema["$defs"].items() if "properties" in part}
    parts = [INTRODUCTION, f"## The file\n\n{table(schema['properties'], sections)}\n"]
    # In the order in which a reader meets them.
    names = list(dict.fromkeys(name for name in references(schema["properties"]) if name in sections))
    for name in names:
        section = sections[name]
        names += [other for other in dict.fromkeys(references(section)) if other in sections.keys() - names]
        about = inspect.cleandoc(section.get("description", ""))
        parts.append(
            "\n\n".join(filter(None, [f"## {name}", about, table(section["properties"], sections)])) + "\n"
        )
    return "\n".join(parts)


def generated() -> dict[Path, str]:
    schema = registry_schema()
    return {
        ROOT / "registries/registry.schema.json": json.dumps(schema, ensure_ascii=False, indent=1) + "\n",
        ROOT / "docs/reference.md": reference(schema),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
