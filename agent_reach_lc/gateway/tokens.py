"""Reads a gateway's tokens, and finds the holder of one. Only their hashes are kept."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from pydantic import SecretStr

from agent_reach_lc.catalog.files import FileWatch, anchored
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.credentials.secrets import Secrets
from agent_reach_lc.errors import CredentialError, Problem, RegistryError
from agent_reach_lc.gateway.rights import Holder, TokenEntry
from agent_reach_lc.registry.base import Section
from agent_reach_lc.registry.environment import Environment
from agent_reach_lc.registry.keys import Shape
from agent_reach_lc.registry.nodes import MapNode
from agent_reach_lc.registry.sources import documents_of

TokenSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

OWNER = "owner"
_SENDABLE = re.compile(r"[!-~]+")
_ENTRY = Shape(TokenEntry)


class TokensError(RegistryError):
    def __str__(self) -> str:
        return "\n  ".join(["The tokens cannot be used:", *map(str, self.problems)])


class _File(Section):
    version: Literal[1] = 1
    tokens: dict[str, Any]


class Tokens:
    """Loads a file, or a dict, of the form `{"tokens": {name: entry}}`. Raises `TokensError`."""

    def __init__(self, source: TokenSource, *, secrets: Secrets | None = None, min_length: int = 1) -> None:
        self._source, self._secrets, self._min_length = anchored(source), secrets or Secrets(None), min_length
        self._watch = FileWatch(self._source)
        self._holders = self._read()

    @classmethod
    def of_owner(cls, token: str, *, min_length: int = 1) -> "Tokens":
        if fault := _fault_of(token.strip(), min_length):
            raise TokensError([Problem("REACH_TOKEN", None, fault)])
        return cls({"tokens": {OWNER: {"sha256": hash_of(token.strip().encode()), "owner": True}}})

    def holder(self, token: bytes) -> Holder | None:
        # The time that a lookup takes tells at most something of a hash.
        return self._holders.get(hash_of(token))

    def reload_if_changed(self) -> None:
        """It blocks. Raises `TokensError`, and then the tokens stay as they were."""
        if self._watch.has_settled_change():
            self._holders = self._read()

    def _read(self) -> dict[str, Holder]:
        problems: list[Problem] = []
        holders: dict[str, Holder] = {}
        for name, node in self._nodes(problems).items():
            label = f"token {name!r}: "
            _ENTRY.check_keys(node, label, problems)
            if (entry := _ENTRY.validate(node, label, problems)) is None:
                continue
            try:
                hashed = entry.sha256 or self._hash(entry.token)
                if hashed in holders:
                    raise ValueError(f"it is the same token as {holders[hashed].name!r}.")
                holders[hashed] = Holder(name, entry.model_copy(update={"token": None}))
            except (CredentialError, ValueError) as error:
                problems.append(node.place.problem(f"{label}{error}"))
        if problems:
            raise TokensError(problems)
        return holders

    def _nodes(self, problems: list[Problem]) -> dict[str, MapNode]:
        nodes, shape = {}, Shape(_File)
        documents = list(documents_of(self._source, problems))
        if not documents and not problems:
            problems.append(
                Problem(str(self._source), None, "It is empty. List tokens by name under `tokens`.")
            )
        for written, place in documents:
            document = Environment(problems).expand(written, place)
            if not isinstance(document, MapNode):
                problems.append(place.problem("List tokens by name under `tokens`."))
                continue
            shape.check_keys(document, "", problems)
            for name, node in document["tokens"].items() if shape.validate(document, "", problems) else ():
                where = document["tokens"].places[name]
                if isinstance(node, MapNode) and name.strip() and name not in nodes:
                    node.place, nodes[name] = where, node
                elif node is not None:
                    problems.append(where.problem("A token has a name of its own, and keys such as `token`."))
        return nodes

    def _hash(self, written: SecretStr) -> str:
        token = run_sync(self._secrets.reveal(written, None, per_principal=False)).strip()
        if fault := _fault_of(token, self._min_length):
            raise ValueError(fault)
        return hash_of(token.encode())


def hash_of(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def _fault_of(token: str, min_length: int) -> str | None:
    if not _SENDABLE.fullmatch(token):
        return "a token is printable ASCII, with no spaces."
    if len(token) < min_length:
        return f"beyond loopback, a token needs at least {min_length} characters."
    return None
