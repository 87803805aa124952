"""An SQL statement as an endpoint."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, PositiveInt, field_validator

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Mistakes, Name
from agent_reach_lc.registry.endpoints.addresses import Address
from agent_reach_lc.registry.endpoints.base import MAX_REPLY_BYTES, EndpointBase, unused_parameters
from agent_reach_lc.registry.endpoints.sql_text import Statement

_ASYNC_DRIVER = re.compile(r"\+(aio|async|\w+_async)")


class SqlEndpoint(EndpointBase):
    """One statement, in a transaction of its own. `:name` is bound to that argument."""

    type: Literal["sql"]
    url: Name = Field(repr=False)
    """An SQLAlchemy URL, such as `postgresql://app@db/shop` or `sqlite:///shop.db`."""
    query: Name
    """A plain SELECT is a read, and anything else a write."""
    max_rows: PositiveInt = 1000
    """The most rows that are fetched. The result says when there are more."""
    max_response_bytes: PositiveInt = MAX_REPLY_BYTES
    """The largest result, as JSON."""
    max_connections: PositiveInt = 10
    """Shared by the tools that have the same URL and the same number here."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if _ASYNC_DRIVER.search(Address.parse(url).scheme):
            raise ValueError("Name a blocking driver, or none. Queries run on threads.")
        # Hosting services hand out postgres://, which SQLAlchemy refuses.
        return re.sub(r"(?i)^postgres(?=[:+])", "postgresql", url)

    @field_validator("query")
    @classmethod
    def _check_query(cls, query: str) -> str:
        Statement(query)
        return query

    @cached_property
    def address(self) -> Address:
        return Address.parse(self.url)

    @cached_property
    def statement(self) -> Statement:
        return Statement(self.query)

    @property
    def is_read(self) -> bool:
        return self.statement.only_selects

    @property
    def upstream(self) -> str:
        return self.address.public

    def derived_parameters(self) -> dict[str, Any]:
        return self.statement.parameters()

    def written_secrets(self) -> set[str]:
        return self.address.secrets

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        for name in self.statement.names:
            if name not in declared:
                yield ("endpoint", "query"), f":{name} is not in parameters.{did_you_mean(name, declared)}"
        yield from unused_parameters(declared, self.statement.names, "used in the query, as :name")
