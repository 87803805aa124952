"""Credentials as a registry declares them. A value `secret:name` is looked up at each use."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, PositiveFloat, SecretStr, field_validator, model_validator

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Folded, Name, Section, Several
from agent_reach_lc.registry.endpoints.http import checked_url
from agent_reach_lc.templates import placeholders

SECRET_PREFIX = "secret:"
VARIABLE_ELSEWHERE = re.compile(r"env:\w+|\$[A-Z]+(_[A-Z0-9]+)+")
"""How other formats name an environment variable."""
_SIGNED_PARTS = ("method", "path", "query", "params", "body", "body_sha256", "secret")
_SENT_PARTS = ("timestamp", "timestamp_ms", "nonce", "key_id")


class CredentialBase(Section):
    per_principal: bool = False
    """Each user has their own secrets. A call with no principal is refused."""

    @field_validator("*")
    @classmethod
    def _check_reference(cls, value: Any) -> Any:
        if isinstance(value, SecretStr) and VARIABLE_ELSEWHERE.fullmatch(value.get_secret_value()):
            raise ValueError("It would be sent as it is written. To read a variable, write secret:NAME.")
        return value


class BearerEntry(CredentialBase):
    """`Authorization: Bearer ...`"""

    type: Literal["bearer"]
    token: SecretStr


class ApiKeyEntry(CredentialBase):
    """A key in a header, the query or a cookie."""

    type: Literal["api_key"]
    location: Annotated[Literal["header", "query", "cookie"], Folded] = Field(default="header", alias="in")
    name: Annotated[str, Field(pattern=r"^[\w.\[\]$-]+$")] = "X-API-Key"
    value: SecretStr
    prefix: str = ""
    """Text before the key, such as `Token `."""


class BasicEntry(CredentialBase):
    """HTTP basic authentication."""

    type: Literal["basic"]
    username: SecretStr
    password: SecretStr = SecretStr("")


class OAuth2Entry(CredentialBase):
    """The client credentials grant or, with `refresh_token`, the refresh token grant."""

    type: Literal["oauth2"]
    token_url: Annotated[Name, AfterValidator(checked_url)] = Field(repr=False)
    client_id: SecretStr
    client_secret: SecretStr | None = None
    refresh_token: SecretStr | None = None
    scope: Several[Name] = Field(default_factory=list)
    """Asked for when a tool names no scope of its own."""
    client_auth: Annotated[Literal["basic", "body"], Folded] = "basic"
    """Where the client's id and secret go."""
    params: dict[str, str] = Field(default_factory=dict, repr=False)
    """More fields of the token request, such as `audience`."""
    timeout_ms: PositiveFloat = 5_000


class SignatureEntry(CredentialBase):
    """A signature over each request: an HMAC, or the MD5 of a message that holds the secret."""

    type: Literal["hmac", "md5"]
    secret: SecretStr
    key_id: SecretStr | None = None
    algorithm: Annotated[Literal["sha256", "sha1", "sha512", "md5"], Folded] = "sha256"
    """The HMAC's hash."""
    message: str | None = None
    """A template of what is signed."""
    encoding: Annotated[Literal["hex", "upper_hex", "base64"], Folded] = "hex"
    headers: dict[str, str] = Field(default_factory=dict)
    """Header templates. One of these or of `query` holds `{signature}`."""
    query: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_templates(self) -> Self:
        sent = [self.headers, self.query]
        for templates, known in ((self.message, _SIGNED_PARTS), (sent, ("signature",))):
            for name in placeholders(templates):
                if name not in (*known, *_SENT_PARTS):
                    raise ValueError(
                        f"{{{name}}} cannot be used there.{did_you_mean(name, known + _SENT_PARTS)}"
                    )
                if name == "key_id" and self.key_id is None:
                    raise ValueError("{key_id} is used, but key_id is not given.")
        if (self.headers or self.query) and "signature" not in placeholders(sent):
            raise ValueError("Put {signature} in one of headers or query.")
        if self.type == "md5" and self.message and "secret" not in placeholders(self.message):
            raise ValueError("An MD5 message must hold {secret}.")
        return self


CredentialEntry: TypeAlias = Annotated[
    BearerEntry | ApiKeyEntry | BasicEntry | OAuth2Entry | SignatureEntry, Field(discriminator="type")
]


class Auth(Section):
    """Picks a credential by its type, and asks it for a scope."""

    type: Annotated[Literal["bearer", "api_key", "basic", "oauth2", "hmac", "md5"], Folded] | None = None
    """Needed only without `auth_ref`."""
    scope: Several[Name] = Field(default_factory=list)
