"""Looks up secrets by name. Nothing is kept, so a changed secret counts from the next call."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

from pydantic import SecretStr

from agent_reach_lc.caller import Principal
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.errors import CredentialError
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX

Resolver: TypeAlias = Callable[[str, Principal | None], Awaitable[str | None] | str | None]
SecretSource: TypeAlias = Resolver | Mapping[str, str] | str | os.PathLike[str]


class Secrets:
    """Asks the user's function, mapping or folder, and then the environment.

    In a mapping or a folder, a user's own secret is at `PRINCIPAL/NAME`. It never comes from the environment,
    nor from the shared name.
    """

    def __init__(self, source: SecretSource | None) -> None:
        if isinstance(source, str | os.PathLike) and not os.path.isdir(source):
            raise CredentialError("secrets= must be a folder that exists, a mapping or a function.")
        self._source = Path(source) if isinstance(source, str | os.PathLike) else source

    @property
    def is_static(self) -> bool:
        """Whether a look-up runs none of the user's code."""
        return not callable(self._source)

    async def reveal(self, written: SecretStr, principal: Principal | None, *, per_principal: bool) -> str:
        """The value of a credential's field, which is either `secret:name` or the value itself."""
        value = written.get_secret_value()
        if not value.startswith(SECRET_PREFIX):
            return value
        name = value.removeprefix(SECRET_PREFIX).strip()
        variable = re.sub(r"\W", "_", name).upper()
        found = None if self._source is None else _as_text(await self._ask(name, principal, per_principal))
        if not found and not per_principal:
            found = os.environ.get(variable) or os.environ.get(name)
        found = (found or "").strip()
        if not found:
            where = "for this user" if per_principal else f"(looked for ${variable})"
            raise CredentialError(f"The secret {name!r} is not set {where}.")
        if not found.isprintable():
            raise CredentialError(f"The secret {name!r} holds a line break or another control character.")
        return found

    async def _ask(self, name: str, principal: Principal | None, per_principal: bool) -> object:
        source = self._source
        owner = str(principal.id) if principal and per_principal else None
        if isinstance(source, Mapping):
            return source.get(f"{owner}/{name}" if owner else name)
        if isinstance(source, Path):
            return _read(source / quote(owner, safe="@+") / name if owner else source / name, owner)
        assert source is not None
        try:
            return await call_user(source, name, principal)
        except Exception as error:  # Its message is left out, as it may quote the secret.
            raise CredentialError(
                f"The resolver raised {type(error).__name__} for {name!r}.", retryable=True
            ) from None


def _as_text(found: object) -> str | None:
    """Secret stores and settings classes also give bytes, numbers and `SecretStr`."""
    if isinstance(found, SecretStr):
        return found.get_secret_value()
    if isinstance(found, bytes):
        return found.decode(errors="surrogateescape")  # What is not text is then refused as unprintable.
    return str(found) if found else None


def _read(path: Path, owner: str | None) -> str | None:
    if owner in (".", ".."):
        return None
    try:
        return path.read_text("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise CredentialError(f"Cannot read the secret {path.name!r}: {type(error).__name__}.") from None
