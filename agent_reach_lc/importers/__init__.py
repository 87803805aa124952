"""Turns other descriptions of tools into registry entries, and hands them to the loader."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from agent_reach_lc.registry import loader
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.registry.imports import Importer


def importer_of(kind: str) -> Importer:
    """Each kind is a module here with a function `import_tools`, imported when a registry first uses it."""
    importer: Importer = import_module(f"{__name__}.{kind}").import_tools
    return importer


def load_registry(
    source: loader.Source,
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    base: Registry | None = None,
    secrets: Any = None,
    http_client: Any = None,
) -> Registry:
    """Load a registry with its `imports`. Raises `RegistryError`."""

    def with_access(kind: str) -> Importer:
        run = importer_of(kind)
        return lambda entry, context: run(entry, replace(context, secrets=secrets, http_client=http_client))

    return loader.load_registry(source, functions=functions, base=base, importer_of=with_access)
