"""What every type of endpoint says about itself."""

from collections.abc import Mapping
from typing import Any

from agent_reach_lc.registry.base import Mistakes, Section


class EndpointBase(Section):
    """A subclass declares `type` as a `Literal`."""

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

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        """What does not fit the tool's declared arguments. Paths start at the tool."""
        return iter(())

    def written_secrets(self) -> set[str]:
        """Secrets that it holds itself, and not through a credential."""
        return set()
