"""What every kind of credential does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from pydantic import SecretStr

from agent_reach_lc.caller import Principal
from agent_reach_lc.credentials.secrets import Secrets
from agent_reach_lc.protocol import Grant
from agent_reach_lc.registry.credential_entries import CredentialBase
from agent_reach_lc.wire import Wire

E = TypeVar("E", bound=CredentialBase)
RefreshTokenSink: TypeAlias = Callable[[str, Principal | None, str], Any]


@dataclass(frozen=True)
class CredentialServices:
    secrets: Secrets
    wire: Callable[[], Wire]
    on_refresh_token: RefreshTokenSink | None = None


class Credential(ABC, Generic[E]):
    def __init__(self, name: str, entry: E, services: CredentialServices) -> None:
        self.name, self.entry, self.services = name, entry, services
        self._fields = {key: value for key, value in entry if isinstance(value, SecretStr)}

    async def reveal(self, principal: Principal | None) -> dict[str, str]:
        """The entry's secret fields as they are now. Raises `CredentialError`."""
        return {
            key: await self.services.secrets.reveal(value, principal, per_principal=self._is_personal(key))
            for key, value in self._fields.items()
        }

    def _is_personal(self, field: str) -> bool:
        return self.entry.per_principal

    @abstractmethod
    async def grant(self, principal: Principal | None, scope: tuple[str, ...]) -> Grant:
        """What to add to a request. Raises `CredentialError`."""

    def discard(self, grant: Grant) -> bool:
        """Note that the upstream refused a grant, and say whether a new one may do better."""
        return False

    def close(self) -> None:
        """Stop any work in the background."""
