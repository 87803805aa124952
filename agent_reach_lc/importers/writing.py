"""Writes what an importer found as a registry file, which loads to the same tools."""

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Any

import yaml

from agent_reach_lc import jsontext
from agent_reach_lc.registry.documents import MAX_FILE_BYTES, typed
from agent_reach_lc.registry.entries import FORMAT_VERSION
from agent_reach_lc.registry.imports import ImportBase, Imported, ImportFailed

_WIDTH = 108
_INLINE_WIDTH = 70


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    # The registry reads `1e3` as a number, though YAML 1.1 does not.
    style = "|" if "\n" in text else None if isinstance(typed(text), str) else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _fits_a_line(values: Iterable[Any], room: int) -> bool:
    for value in values:
        if isinstance(value, dict) or (room := room - len(str(value)) - 2) < 0 or "\n" in str(value):
            return False
    return True


def _mapping(dumper: _Dumper, value: dict[str, Any]) -> yaml.Node:
    inline = _fits_a_line([*value, *value.values()], _INLINE_WIDTH)
    return dumper.represent_mapping("tag:yaml.org,2002:map", value, inline)


def _list(dumper: _Dumper, value: list[Any]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", value, _fits_a_line(value, 10 * _WIDTH))


_Dumper.add_representer(str, _text)
_Dumper.add_representer(dict, _mapping)
_Dumper.add_representer(list, _list)


def escaped(value: Any) -> Any:
    """A copy in which no text names a variable when it is loaded."""
    if isinstance(value, dict):
        return {key: escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value


def registry_text(
    entry: ImportBase,
    found: Imported,
    *,
    defaults: Mapping[str, Any] | None = None,
    as_json: bool = False,
    track: Callable[[list[dict[str, Any]]], Iterable[dict[str, Any]]] = iter,
) -> str:
    """`defaults` are the user's own words, so a `${VARIABLE}` in them stays one. `track` shows progress.

    Raises `ImportFailed`.
    """
    shared = {**({"auth_ref": entry.auth_ref} if entry.auth_ref else {}), **(defaults or {})}
    sections = {"version": FORMAT_VERSION, "defaults": shared, "credentials": escaped(found.credentials)}
    head = {key: section for key, section in sections.items() if section}
    wanted = [tool for tool in found.tools if entry.wants(tool["tool_id"])]
    _check_size(wanted)
    tools = (escaped({**tool, "tool_id": entry.prefix + tool["tool_id"]}) for tool in track(wanted))
    if as_json:
        return json.dumps({**head, "tools": list(tools)}, ensure_ascii=False, indent=2) + "\n"
    notes = [f"# Not imported: {_one_line(f'{name}: {why}')}\n" for name, why in found.skipped.items()]
    opening = "".join(_dump({key: section}) for key, section in head.items())
    return "".join([*notes, opening, "tools:\n", "\n".join(_dump([tool]) for tool in tools)])


def _check_size(tools: list[dict[str, Any]]) -> None:
    """Each tool is written with all of its `$defs`, so a small document can give a file that nothing could load."""
    if any(size > MAX_FILE_BYTES for size in accumulate(len(jsontext.dumps(tool)) for tool in tools)):
        raise ImportFailed(
            f"The registry would be larger than {MAX_FILE_BYTES >> 20} MB. Choose fewer tools, or name the source "
            "under `imports`, where tools share their schemas."
        )


def _dump(value: Any) -> str:
    text: str = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)
    # A mapping at the top is never written inline, as more keys follow it.
    return text[1:-2] + "\n" if text.startswith("{") else text


def _one_line(text: str) -> str:
    return textwrap.shorten("".join(c if c.isprintable() else " " for c in text), 300)
