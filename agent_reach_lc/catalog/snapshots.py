"""A loaded registry as text that can be stored, and back. It holds no secret and no code, only marks for them."""

import hashlib
import os
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import PurePath
from typing import Any, TypeAlias

from pydantic import SecretStr, TypeAdapter

from agent_reach_lc import jsontext
from agent_reach_lc.errors import Problem, RegistryError
from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.base import Section
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX, CredentialEntry
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.registry.environment import Environment
from agent_reach_lc.registry.nodes import Place
from agent_reach_lc.registry.policies import UpstreamPolicy

Snapshot: TypeAlias = dict[str, dict[str, str]]
"""For each kind of entry, the JSON text of each entry by its id."""

_MODELS: dict[str, Any] = {
    "tools": ToolEntry,
    "agents": AgentEntry,
    "credentials": CredentialEntry,
    "upstreams": UpstreamPolicy,
}
KINDS = tuple(_MODELS)
_SCHEMAS = ("parameters", "input_schema", "output_schema", "json_schema")
_PLAIN = (int, float, type(None), date, PurePath)
_MARK = re.compile(r"⟦(variable|secret|object) ([^⟦⟧]+)⟧")


class Snapshots:
    """Remembers what its marks stand for, so that a version can be rebuilt after the files have changed."""

    def __init__(self) -> None:
        self._secret_marks: dict[str, str] = {}
        self._objects: dict[str, Any] = {}
        self._variables: dict[str, str] = {}
        self._loaded: dict[tuple[str, str], Any] = {}
        self._restored: dict[tuple[str, str], Any] = {}

    def take(self, registry: Registry) -> Snapshot:
        self._variables = _secret_variables()
        snapshot: Snapshot = {kind: {} for kind in KINDS}
        loaded = {}
        for kind in KINDS:
            for name, entry in getattr(registry, kind).items():
                secrets = entry.written_secrets if kind == "tools" else ()
                hidden = sorted({*secrets, *self._variables} - {""}, key=len, reverse=True)
                pattern = re.compile("|".join(map(re.escape, hidden))) if hidden else None
                text = jsontext.dumps(self._marked(entry, pattern, name, by_key=kind != "tools"))
                # An unchanged entry stays the same object, which keeps its OAuth2 token.
                before = self._restored.get((kind, text))
                snapshot[kind][name], loaded[kind, text] = text, before if before == entry else entry
        self._loaded = loaded
        return snapshot

    def restore(self, snapshot: Snapshot, like: Registry, label: str) -> Registry:
        """Raises `RegistryError` if this process lacks a secret or a function that it needs."""
        problems: list[Problem] = []
        restored: dict[tuple[str, str], Any] = {}
        for kind in KINDS:
            for name, text in snapshot[kind].items():
                try:
                    known = self._loaded.get((kind, text)) or self._restored.get((kind, text))
                    restored[kind, text] = known or self._rebuilt(kind, text)
                except ValueError as error:
                    problems.append(Problem(label, None, f"{kind[:-1]} {name!r}: {error}"))
        if problems:
            raise RegistryError(problems)
        self._restored = restored
        sections: dict[str, Any] = {
            kind: {name: restored[kind, text] for name, text in snapshot[kind].items()} for kind in KINDS
        }
        return replace(like, **sections)

    def _marked(self, value: Any, secrets: re.Pattern[str] | None, owner: str, *, by_key: bool) -> Any:
        """With `by_key`, text under a key such as `api_key` is a secret too. A tool lists its own."""

        def mark(value: Any, place: str, is_secret: bool = False) -> Any:
            if isinstance(value, SecretStr):
                value, is_secret = value.get_secret_value(), True
            if isinstance(value, str):
                if is_secret and value and not value.startswith(SECRET_PREFIX):
                    return self._secret_mark(value)
                return secrets.sub(lambda found: self._secret_mark(found[0]), value) if secrets else value
            if isinstance(value, Section):
                given = {*value.model_fields_set, "type"}
                fields = {
                    f.alias or name: getattr(value, name)
                    for name, f in type(value).model_fields.items()
                    if name in given
                }
                return {k: v if k in _SCHEMAS else mark(v, f"{place}.{k}") for k, v in fields.items()}
            if isinstance(value, Mapping):
                return {
                    k: mark(v, f"{place}.{k}", by_key and bool(SENSITIVE_NAME.search(str(k))))
                    for k, v in value.items()
                }
            if isinstance(value, list | tuple):
                return [mark(item, f"{place}.{index}") for index, item in enumerate(value)]
            return value if isinstance(value, _PLAIN) else self._object_mark(value, place)

        return mark(value, owner)

    def _secret_mark(self, secret: str) -> str:
        if secret in self._variables:
            return f"⟦variable {self._variables[secret]}⟧"
        if secret not in self._secret_marks:
            # Slow and short, so that the mark of a weak password is of little use for guessing it.
            slow = hashlib.scrypt(secret.encode(), salt=b"agent-reach catalog", n=4096, r=8, p=1, dklen=4)
            self._secret_marks[secret] = f"⟦secret {slow.hex()}⟧"
        return self._secret_marks[secret]

    def _object_mark(self, value: Any, place: str) -> str:
        named = value if hasattr(value, "__qualname__") else type(value)
        path = f"{named.__module__}:{named.__qualname__}"
        if _imported(path) is not value:
            path = f"{path} at {place}"
        self._objects[path] = value
        return f"⟦object {path}⟧"

    def _rebuilt(self, kind: str, text: str) -> Any:
        secrets: set[str] = set()

        def secret(found: re.Match[str]) -> str:
            if found[1] == "variable":
                value, lack = os.environ.get(found[2]), f"the variable {found[2]} is not set here."
            else:
                value = next((known for known, mark in self._secret_marks.items() if mark == found[0]), None)
                lack = "a secret was written into it that this process has not seen. Use secret:NAME instead."
            if value is None:
                raise ValueError(lack)
            secrets.add(value)
            return value

        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: fill(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return [fill(item) for item in value]
            if not isinstance(value, str):
                return value
            if (whole := _MARK.fullmatch(value)) and whole[1] == "object":
                if (found := self._objects.get(whole[2]) or _imported(whole[2])) is None:
                    raise ValueError(f"{whole[2]} cannot be imported here.")
                return found
            return _MARK.sub(secret, value)

        keys = {key: value if key in _SCHEMAS else fill(value) for key, value in jsontext.loads(text).items()}
        entry = _adapter(kind).validate_python(keys)
        if isinstance(entry, ToolEntry):
            entry._secrets = tuple(sorted(secrets | entry.endpoint.written_secrets()))
        return entry


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_MODELS[kind])


def _imported(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except Exception:  # The user's module may raise anything as it loads.
        return None


def _secret_variables() -> dict[str, str]:
    """The names of the environment's secrets, by their values."""
    names = {}
    for name in sorted(os.environ, reverse=True):
        environment = Environment([])
        environment.expand(f"${{{name}}}", Place(""))
        names.update(dict.fromkeys(environment.secrets, name))
    return names
