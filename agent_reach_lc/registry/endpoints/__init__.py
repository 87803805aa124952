"""Where a tool's calls go: one module for each type, imported when an entry uses it."""

import contextlib
import functools
import operator
import pkgutil
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from pydantic import Field, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter, ValidationError
from pydantic_core import core_schema

from agent_reach_lc.registry.endpoints.base import EndpointBase

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

BUILT_IN = ("http", "python", "graphql", "sql", "grpc", "queue", "mcp")
"""`sql` stands for `SqlEndpoint` in `sql.py` here, and for `SqlConnector` in `connectors/sql.py`."""
ENTRY_POINT_GROUP = "agent_reach_lc.connectors"


def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def endpoint_types() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sorted(name.lower() for name in _installed().names)]))


@functools.cache
def endpoint_class(kind: str) -> type[EndpointBase]:
    """Raises `KeyError` for an unknown type, and `ValueError` for one whose package is broken."""
    if kind in BUILT_IN:
        model: type[EndpointBase] = pkgutil.resolve_name(f"{__name__}.{kind}:{kind.title()}Endpoint")
        return model
    points = {point.value: point for point in _installed() if point.name.lower() == kind}
    if not points:
        raise KeyError(kind)
    if len(points) > 1:
        raise ValueError(f"Several packages provide the type {kind!r}: {', '.join(sorted(points))}.")
    path, point = points.popitem()
    try:
        loaded: object = point.load()
    except Exception as error:  # Another package may raise anything as it loads.
        raise ValueError(
            f"Cannot import {path} for the type {kind!r}: {type(error).__name__}: {error}"
        ) from None
    if not (isinstance(loaded, type) and issubclass(loaded, EndpointBase) and loaded.connector):
        raise ValueError(f"{path} must be a subclass of EndpointBase that names its connector.")
    return loaded


def _validated(value: Any) -> EndpointBase:
    if isinstance(value, EndpointBase):
        return value
    kind = str(value.get("type")) if isinstance(value, dict) else "http"
    try:
        model = endpoint_class(kind)
    except KeyError:
        context = {"discriminator": "type", "tag": kind, "expected_tags": ", ".join(endpoint_types())}
        raise ValidationError.from_exception_data(
            "endpoint", [{"type": "union_tag_invalid", "input": kind, "ctx": context}]
        ) from None
    return model.model_validate(value)


class _ByType:
    """Acts as a union tagged by `type`, without importing the members that go unused."""

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(_validated)

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        models: list[Any] = []
        for kind in endpoint_types():
            with contextlib.suppress(ValueError):  # A broken package is reported where an entry uses it.
                models.append(endpoint_class(kind))
        union: Any = Annotated[functools.reduce(operator.or_, models), Field(discriminator="type")]
        adapter: TypeAdapter[Any] = TypeAdapter(union)
        adapter.rebuild()
        return handler(adapter.core_schema)


Endpoint: TypeAlias = Annotated[EndpointBase, _ByType()]
