"""An entry of `imports` that names an OpenAPI document."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator
from pydantic.json_schema import WithJsonSchema

from agent_reach_lc.registry.base import Name, Several
from agent_reach_lc.registry.endpoints.http import BaseUrl, Method
from agent_reach_lc.registry.imports import ImportBase


def _checked_source(value: Any) -> Any:
    if isinstance(value, dict) or (isinstance(value, str) and value.strip()):
        return value
    if hasattr(value, "__fspath__"):
        return str(value)
    raise ValueError("Give the document's path or URL, or the document itself.")


class OpenApiImport(ImportBase):
    """The operations of a Swagger 2.0 or OpenAPI 3 document."""

    openapi: Annotated[
        Any, PlainValidator(_checked_source), WithJsonSchema({"type": ["string", "object"]})
    ] = Field(repr=False)
    """The document's path or URL, or the document itself."""
    base_url: BaseUrl | None = Field(default=None, repr=False)
    """Where calls go, in place of the document's servers."""
    server_variables: dict[str, str] = Field(default_factory=dict, repr=False)
    """Values for the variables in a server's URL."""
    tags: Several[Name] = Field(default_factory=list)
    """Only operations with one of these tags."""
    exclude_tags: Several[Name] = Field(default_factory=list)
    methods: Several[Method] = Field(default_factory=list)
    """Only operations with one of these methods."""
    security: dict[str, Name] = Field(default_factory=dict)
    """An `auth_ref` for each security scheme, by the scheme's name."""
    credential_parameters: Several[Name] | None = None
    """Ordinary parameters that carry the credential. By default they are told by name and description."""
    allow_refs: Several[Name] = Field(default_factory=list, repr=False)
    """Other folders and URLs under which a `$ref` may point."""
