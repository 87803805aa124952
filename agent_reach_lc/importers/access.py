"""A credential for reading a source while the registry is still being loaded."""

from collections.abc import Callable

from agent_reach_lc.credentials import KINDS
from agent_reach_lc.credentials.base import CredentialServices
from agent_reach_lc.credentials.secrets import Secrets
from agent_reach_lc.errors import CredentialError, did_you_mean
from agent_reach_lc.protocol import Grant
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.registry.imports import ImportContext
from agent_reach_lc.wire import Wire


async def grant_for(name: str, context: ImportContext, wire: Callable[[], Wire], *, otherwise: str) -> Grant:
    """`otherwise` says what to do about a credential that only calls may use. Raises `CredentialError`."""
    known = context.credentials
    if not name.startswith(SECRET_PREFIX) and name not in known:
        raise CredentialError(f"There is no credential {name!r}.{did_you_mean(name, known)}")
    declared = Registry(credentials=known).credential(name)
    # A refresh token that was rotated here would be lost to the calls.
    if declared.per_principal or getattr(declared, "refresh_token", None):
        raise CredentialError(f"{name!r} is per_principal or has a refresh token. {otherwise}")
    credential = KINDS[declared.type](name, declared, CredentialServices(Secrets(context.secrets), wire))
    try:
        return await credential.grant(None, ())
    finally:
        credential.close()
