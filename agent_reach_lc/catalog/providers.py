"""Providers' registrations in the store: who owns each id, and until when it is served."""

import asyncio
import logging
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from agent_reach_lc.catalog.registration import Licence, Registration, tool_of
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.schemas.names import tool_names
from agent_reach_lc.store.interfaces import Documents
from agent_reach_lc.wire.allowlist import Allowlist

logger = logging.getLogger("agent_reach_lc")
MAX_FOR_AN_OWNER = 500
_FORMAT = 1
_RESERVED_AFTER_EXPIRY_S = 86_400
_RESOLVE_WITHIN_S = 5


class Taken(Exception):
    """The id belongs to the registry, or to another provider."""


@dataclass(frozen=True, slots=True)
class Provided:
    """A registration that is being served. `owner` is the name of the token that made it."""

    tool_id: str
    owner: str
    expires_at: float


class Providers:
    def __init__(self, documents: Documents, catalog: str) -> None:
        self._documents, self._kind = documents, f"providers {catalog}"
        self._built: dict[str, tuple[Any, ToolEntry]] = {}

    async def register(self, registration: Registration, licence: Licence, registry: Registry) -> Provided:
        """`registry` is without providers. Raises `PermissionError`, `Taken` or `ValueError`."""
        licence.check(registration)
        tool_id, key = registration.agent_id, _key(registration.agent_id)
        if key in _keys(registry.tools):
            raise Taken(f"The registry has a tool that a model would know by the name of {tool_id!r}.")
        tool_of(registration, licence.networks, registry)
        await _check_address(registration.endpoint, Allowlist(licence.networks))
        others = await self._documents.all(self._kind)
        if sum(r["owner"] == licence.owner for k, r in others.items() if k != key) >= MAX_FOR_AN_OWNER:
            raise PermissionError(f"A token can hold at most {MAX_FOR_AN_OWNER} registrations.")
        record = {
            "format": _FORMAT,
            "owner": licence.owner,
            "networks": list(licence.networks),
            "registration": registration.model_dump(exclude_defaults=True),
            "expires_at": time.time() + registration.ttl_s,
        }

        def step(held: Any) -> tuple[bool, Any]:
            return (True, record) if held is None or held["owner"] == licence.owner else (False, ...)

        if not await self._documents.update(self._kind, key, step, _kept_until(record)):
            raise Taken(f"Another provider holds {tool_id!r}, or an id that a model could not tell from it.")
        return _provided(record)

    async def renew(self, tool_id: str, licence: Licence) -> Provided:
        """Raises `LookupError` unless it is live and as it would be registered now, or `PermissionError`."""
        missing = LookupError(f"This token holds no live registration {tool_id!r}. Register it again.")
        held = await self._documents.get(self._kind, _key(tool_id))
        if not _is_of(held, tool_id, licence.owner) or held["networks"] != list(licence.networks):
            raise missing
        registration = Registration.model_validate(held["registration"])
        licence.check(registration)
        renewed = {**held, "expires_at": time.time() + registration.ttl_s}

        def step(now: Any) -> tuple[bool, Any]:
            is_same = now is not None and {**now, "expires_at": renewed["expires_at"]} == renewed
            return (True, renewed) if is_same and now["expires_at"] > time.time() else (False, ...)

        if not await self._documents.update(self._kind, _key(tool_id), step, _kept_until(renewed)):
            raise missing
        return _provided(renewed)

    async def withdraw(self, tool_id: str, owner: str | None) -> None:
        """With no owner, whoever holds it. Raises `LookupError`."""

        def step(held: Any) -> tuple[bool, Any]:
            return (True, None) if _is_of(held, tool_id, owner) else (False, ...)

        if not await self._documents.update(self._kind, _key(tool_id), step):
            raise LookupError(f"This token holds no registration {tool_id!r}.")

    async def live(self) -> list[Provided]:
        return [_provided(record) for record in await self.records()]

    async def records(self) -> list[dict[str, Any]]:
        records = (await self._documents.all(self._kind)).values()
        return [r for r in records if r["format"] == _FORMAT and r["expires_at"] > time.time()]

    def tools(self, records: list[dict[str, Any]], registry: Registry) -> dict[str, ToolEntry]:
        """One whose id the registry has since taken is left out. An unchanged one stays the same object."""
        taken, built = _keys(registry.tools) if records else set(), {}
        for record in records:
            tool_id, written = record["registration"]["agent_id"], record["registration"]
            makings = (written, record["networks"], written.get("auth_ref") in registry.credentials)
            if _key(tool_id) in taken:
                continue
            if (known := self._built.get(tool_id)) and known[0] == makings:
                built[tool_id] = known
                continue
            try:
                registration = Registration.model_validate(written)
                built[tool_id] = (makings, tool_of(registration, tuple(record["networks"]), registry))
            except ValueError as error:
                logger.error("The provider of %s is not served: %s", tool_id, error)
        self._built = built
        return {tool_id: tool for tool_id, (_, tool) in built.items()}


@lru_cache(maxsize=65_536)
def _key(tool_id: str) -> str:
    """Equal for ids whose names for a model could clash, as a clash would rename the other's tool."""
    return tool_names([tool_id], snake_case=True)[tool_id].replace("_", "")


def _keys(tool_ids: Iterable[str]) -> set[str]:
    return set(map(_key, tool_ids))


def _is_of(record: Any, tool_id: str, owner: str | None) -> bool:
    return bool(record) and record["registration"]["agent_id"] == tool_id and owner in (None, record["owner"])


def _kept_until(record: dict[str, Any]) -> float:
    # A provider that is down for a while must not come back to find its id taken.
    return float(record["expires_at"] + _RESERVED_AFTER_EXPIRY_S)


def _provided(record: dict[str, Any]) -> Provided:
    return Provided(record["registration"]["agent_id"], record["owner"], record["expires_at"])


async def _check_address(url: str, allowlist: Allowlist) -> None:
    """An early word for the provider. What guards the calls is the check at each connection."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        async with asyncio.timeout(_RESOLVE_WITHIN_S):
            found = await asyncio.get_running_loop().getaddrinfo(
                parts.hostname, port, type=socket.SOCK_STREAM
            )
    except (OSError, UnicodeError):
        found = []
    # One answer for both, so that a provider cannot use this to learn which internal names exist.
    if not any(allowlist.admits(str(address[0]), port) for *_, address in found):
        raise PermissionError("The endpoint does not lead to an address and port on this token's allowlist.")
