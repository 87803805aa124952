"""Reads a Redis URL. No error quotes it, as it may hold a password."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.connection import Connection, parse_url

from agent_reach_lc.errors import StoreError, did_you_mean

_OPTIONS = (
    *("prefix", "db", "username", "password", "socket_timeout", "socket_connect_timeout"),
    *("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_cert_reqs", "ssl_check_hostname"),
)
_DEFAULTS = {"socket_timeout": 2.0, "socket_connect_timeout": 1.0, "socket_keepalive": True, "protocol": 2}
_MALFORMED = (
    "A Redis store is given as redis://[[user]:password@]host[:port][/db], or rediss:// for TLS. "
    "Percent-encode any of / ? # @ in the password."
)


@dataclass(frozen=True)
class Address:
    """`url` is without our own option. `name` is safe to show."""

    name: str
    prefix: str
    url: str = field(repr=False)

    @classmethod
    def of(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            port = parts.port or 6379
        except ValueError:
            raise StoreError(_MALFORMED) from None
        options = dict(parse_qsl(parts.query))
        is_split = parts.fragment or ("@" in parts.query and "@" not in parts.netloc)
        if not parts.hostname or is_split or not re.fullmatch(r"/?[0-9]*", parts.path):
            raise StoreError(_MALFORMED)
        for name in options.keys() - _OPTIONS:
            hint = did_you_mean(name, _OPTIONS) or f" Valid options: {', '.join(_OPTIONS)}."
            raise StoreError(f"The Redis URL has an unknown option.{hint}")
        prefix = options.pop("prefix", "reach")
        if not re.fullmatch(r"[\w.-]{1,100}", prefix):
            raise StoreError(
                "The Redis URL's prefix is up to 100 letters, digits, dots, dashes or underscores."
            )
        return cls(f"{parts.hostname}:{port}", prefix, parts._replace(query=urlencode(options)).geturl())

    @property
    def queue_url(self) -> str:
        """A queue's reads block for longer than a call should wait."""
        parts = urlsplit(self.url)
        options = [(name, value) for name, value in parse_qsl(parts.query) if name != "socket_timeout"]
        return parts._replace(query=urlencode(options)).geturl()

    def connection(self) -> Any:
        """One that is not yet connected."""
        try:
            options: dict[str, Any] = {**_DEFAULTS, **parse_url(self.url)}  # type: ignore[no-untyped-call]
            return options.pop("connection_class", Connection)(**options)
        except (ValueError, TypeError):
            raise StoreError(
                "An option of the Redis URL has a wrong value, or is an ssl_ option without rediss://."
            ) from None
