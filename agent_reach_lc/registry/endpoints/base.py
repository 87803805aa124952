"""What every type of endpoint says about itself."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Mistakes, Section
from agent_reach_lc.templates import argument_of, placeholders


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
