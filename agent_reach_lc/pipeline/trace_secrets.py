"""The secrets that a registry declares. A trace is searched for them, as a prompt may hold one before any call."""

import contextlib

from pydantic import SecretStr

from agent_reach_lc.credentials.secrets import Secrets
from agent_reach_lc.errors import CredentialError
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX
from agent_reach_lc.registry.entries import Registry


class DeclaredSecrets:
    """Each user's own secrets, and those that only a resolver knows, are learned from the calls that use them."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets if secrets.is_static else Secrets(None)
        self._registry: Registry | None = None
        self._written: set[str] = set()

    async def of(self, registry: Registry) -> tuple[str, ...]:
        if registry is not self._registry:
            self._registry, self._written = registry, _written_in(registry)
        found = set()
        for written in self._written:
            with contextlib.suppress(CredentialError):
                found.add(await self._secrets.reveal(SecretStr(written), None, per_principal=False))
        return tuple(sorted(found))


def _written_in(registry: Registry) -> set[str]:
    tools = registry.tools.values()
    return {
        *(secret for tool in tools for secret in tool.written_secrets),
        *(tool.auth_ref for tool in tools if tool.auth_ref and tool.auth_ref.startswith(SECRET_PREFIX)),
        *(
            value.get_secret_value()
            for entry in registry.credentials.values()
            for name, value in entry
            # These name an account, and are often ordinary words.
            if isinstance(value, SecretStr) and name not in ("username", "client_id")
        ),
    }
