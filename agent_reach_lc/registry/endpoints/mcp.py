"""A tool of an MCP server as an endpoint."""

import re
from functools import cached_property
from pathlib import PurePath
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from agent_reach_lc import jsontext
from agent_reach_lc.redaction import SENSITIVE_NAME, redactor_for
from agent_reach_lc.registry.base import Name, Section, Several
from agent_reach_lc.registry.credential_entries import SECRET_PREFIX
from agent_reach_lc.registry.endpoints.base import EndpointBase
from agent_reach_lc.registry.endpoints.http import HEADER_NAME, checked_url, origin_of

_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if type(value) is bool else value)]
_Variable = Annotated[str, Field(pattern=r"^[^=\s\x00]+$")]
_SERVER_KEYS = {"command", "args", "env", "cwd", "credential_env", "per_principal", "url", "headers"}
_SECRET_NAME = re.compile(rf"(?!.*[_-](file|path|dir)$).*({SENSITIVE_NAME.pattern}|[_-]key$)", re.IGNORECASE)


class McpServer(Section):
    """A program to start (`command`), or a server to call over streamable HTTP (`url`)."""

    command: Name | None = None
    """The program, which is run with no shell. `python` is the interpreter in use."""
    args: Several[_Text] = Field(default_factory=list, repr=False)
    env: dict[_Variable, _Text] = Field(default_factory=dict, repr=False)
    """The program's variables. Of your own it inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    cwd: Name = "."
    """Where the program runs, relative to the registry file."""
    credential_env: _Variable | None = None
    """The variable in which the program gets the token of the tool's `auth_ref`."""
    per_principal: bool = False
    """Start the program once for each user, as it keeps what a user has done."""
    url: Annotated[Name, AfterValidator(checked_url)] | None = Field(default=None, repr=False)
    headers: dict[str, _Text] = Field(default_factory=dict, repr=False)
    errors_have_no_effect: bool = False
    """Whether a write that the server reports as an error has changed nothing. If not, it is `unknown`."""
    max_response_bytes: PositiveInt = 32 * 1024 * 1024
    """The largest reply that is read."""

    @model_validator(mode="after")
    def _check_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("Give either command (a program to start) or url (streamable HTTP).")
        foreign = ("args", "env", "credential_env", "per_principal") if self.url else ("headers",)
        for key in foreign:
            if getattr(self, key):
                raise ValueError(f"{key} does not go with {'url' if self.url else 'command'}.")
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or not value.isprintable():
                raise ValueError(f"The header {name!r} has a name or a value that is not legal.")
        for name, value in (self.env | self.headers).items():
            if value.startswith(SECRET_PREFIX):
                also = "" if self.url else f" and credential_env: {name}"
                raise ValueError(f"A secret is not looked up in {name}. Use auth_ref{also}.")
        return self

    @cached_property
    def identity(self) -> str:
        """The same for the tools that can share a session."""
        return jsontext.digest(self.model_dump(include=_SERVER_KEYS))

    @cached_property
    def label(self) -> str:
        """Names the server, and holds no secret."""
        if self.url:
            return origin_of(self.url)
        setting = jsontext.digest(
            self.cwd, redactor_for(tuple(self.own_secrets())).value([self.args, self.env])
        )
        return f"mcp:{PurePath(str(self.command)).name}:{setting[:6]}"

    def own_secrets(self) -> set[str]:
        """Values under names such as `API_TOKEN`, `--password` and `Authorization`, and passwords in URLs."""
        options = [
            *zip(self.args, self.args[1:], strict=False),
            *(arg.partition("=")[::2] for arg in self.args),
        ]
        named = [
            *self.env.items(),
            *self.headers.items(),
            *parse_qsl(urlsplit(self.url or "").query),
            *((name, value) for name, value in options if name.startswith("-") and "=" not in name),
        ]
        found = [value for name, value in named if value.strip() and _SECRET_NAME.match(name)]
        found += [value.split()[-1] for value in found if "\n" not in value]
        found += re.findall(r"://[^:/@\s]*:([^@\s]+)@", " ".join([*self.args, *self.env.values()]))
        return {secret for secret in found if len(secret) >= 8}


class McpEndpoint(McpServer, EndpointBase):
    """One tool of an MCP server."""

    path_keys: ClassVar[tuple[str, ...]] = ("cwd",)

    type: Literal["mcp"]
    tool: Annotated[str, Field(min_length=1)]
    """The tool's name on the server."""
    mirrored: dict[Annotated[str, Field(pattern=f"^{HEADER_NAME.pattern}$")], Several[str]] = Field(
        default_factory=dict
    )
    """Arguments that the server wants in a header too: `Region: region` sends `Mcp-Param-Region`."""

    @property
    def upstream(self) -> str:
        return self.label

    def written_secrets(self) -> set[str]:
        return self.own_secrets()
