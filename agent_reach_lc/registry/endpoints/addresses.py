"""The URL of a database or a broker, taken apart so that its password is never shown."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from agent_reach_lc.redaction import SENSITIVE_NAME

_URL = re.compile(r"([A-Za-z][\w+]*)://(?:([^:/@?]*)(?::([^@]*))?@)?([^/?]*)(/[^?]*)?(?:\?(.*))?", re.DOTALL)
_HOSTS = re.compile(r"(\[[^\]]+\]|[^:\s\[\]]*)(?::(\d{1,5}))?")
_PASSWORD_WITHIN = re.compile(r"(?:pwd|password)=\{?([^;}]+)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Address:
    scheme: str
    user: str | None
    password: str | None
    host: str
    port: int | None
    path: str
    query: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Raises `ValueError`, which quotes none of the URL."""
        parts = _URL.fullmatch(url)
        if not parts:
            raise ValueError("It must be a URL, as scheme://user:password@host:port/name.")
        scheme, user, password, location, path, query = parts.groups()
        if (location or password) and "@" in location + (path or "") + ((password and query) or ""):
            raise ValueError("Write each @ but the one before the host as %40.")
        host = _HOSTS.fullmatch(location)
        if not host or int(host[2] or 0) > 65535:
            raise ValueError("Its port is not a number from 0 to 65535.")
        return cls(
            scheme.lower(),
            unquote(user) if user else None,
            unquote(password) if password else None,
            host[1],
            int(host[2]) if host[2] else None,
            path or "",
            tuple(parse_qsl(query or "")),
        )

    @property
    def family(self) -> str:
        """The scheme without its driver."""
        return self.scheme.partition("+")[0]

    @property
    def location(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def public(self) -> str:
        """Without the user, the password and the options."""
        return f"{self.family}://{self.location}{self.path}"

    @property
    def secrets(self) -> set[str]:
        found = {value for name, value in self.query if SENSITIVE_NAME.search(name) or name.lower() == "pwd"}
        found.update(inner for _, value in self.query for inner in _PASSWORD_WITHIN.findall(value))
        # With guest:guest the word is no secret, and masking it would spoil every result that holds it.
        return found | ({self.password} if self.password and self.password != self.user else set())
