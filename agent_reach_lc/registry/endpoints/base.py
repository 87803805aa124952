"""What every type of endpoint says about itself."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.base import Mistakes, Section
from agent_reach_lc.templates import argument_of, placeholders

MAX_REPLY_BYTES = 32 * 1024 * 1024


class EndpointBase(Section):
    """A subclass narrows `type` to a `Literal`, and overrides whatever applies to it."""

    connector: ClassVar[str | Callable[..., Any] | None] = None
    """Another package's connector class, or its path as `package.module:Name`."""
    function_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that name a function, which loading finds."""
    path_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that name a file, which is relative to the registry's own."""
    follows_links: ClassVar[bool] = False
    """Whether its connector can fetch `request.page_url`."""

    type: str

    @property
    def is_read(self) -> bool:
        """Whether a call changes nothing, where the entry does not say."""
        return False

    @property
    def is_repeatable(self) -> bool:
        """Whether a write is safe to send twice, where the entry does not say."""
        return False

    @property
    def upstream(self) -> str | None:
        """The service that it reaches, with no secret in the name. Its tools share a breaker and a cap."""
        return None

    def derived_description(self) -> str | None:
        """For an entry that gives no `description`. Raises `ValueError` or `MissingExtra`."""
        return None

    def derived_parameters(self) -> dict[str, Any]:
        """A JSON Schema, for an entry that gives no `parameters`. Raises `ValueError` or `MissingExtra`."""
        return object_schema({})

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        """What does not fit the tool's declared arguments. Paths start at the tool."""
        return iter(())

    def written_secrets(self) -> set[str]:
        """Secrets that it holds itself, and not through a credential."""
        return set()

    def undeclared_placeholders(self, declared: Mapping[str, Any], *keys: str) -> Mistakes:
        for key in keys:
            for path in placeholders(getattr(self, key)):
                if (name := argument_of(path, declared)) not in declared:
                    hint = did_you_mean(name, declared)
                    yield ("endpoint", key), f"{{{path}}} in {key} is not in parameters.{hint}"


def object_schema(properties: dict[str, Any], required: list[str] | None = None) -> dict[str, Any]:
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def placeholder_schema(*, required: Any, optional: Any) -> dict[str, Any]:
    """A text argument for each placeholder in the templates."""
    properties = {name: {"type": "string"} for name in placeholders([required, optional])}
    return object_schema(properties, list(dict.fromkeys(placeholders(required))))


def secrets_among(named: Iterable[tuple[str, Any]]) -> set[str]:
    """Fixed values under names such as `Authorization`, which are hidden like any credential."""
    values = [value for name, value in named if isinstance(value, str) and SENSITIVE_NAME.search(name)]
    words = [value.split()[-1] for value in values if value.strip() and not any(placeholders(value))]
    return {word for word in words if len(word) >= 8}


def unused_parameters(declared: Mapping[str, Any], used: Collection[str], place: str) -> Mistakes:
    """An argument that went nowhere would be ignored silently, even one that `bind` fills to restrict rows."""
    for name in declared:
        if name not in used:
            yield ("parameters",), f"{name!r} is not {place}.{did_you_mean(name, used)}"


def read_file(path: str) -> bytes:
    """Raises `ValueError`."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
