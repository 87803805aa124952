"""`Tracing`: what is recorded, for how long, and where else it goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """Pass it as `Reach.from_registry(..., tracing=Tracing(...))`.

    Attributes:
        content: Whether arguments, results, prompts and replies are kept. Names, times and counts always are.
        hide: Names of fields whose values are masked, at any depth and in any letter case.
        replay: Also keep what a replay needs: upstream replies before trimming, and content at full length.
        store: False sends spans to the log, OpenTelemetry and Prometheus alone.
        keep_days: How long the store keeps a trace.
        max_mb: The room for traces in the store. By default 512, or 16 for a store in memory.
        otel: True for OpenTelemetry's global tracer provider, or a provider.
        otel_content: Whether content goes to OpenTelemetry too.
        prometheus: True for Prometheus's default registry, or a `CollectorRegistry`.
    """

    content: bool = True
    hide: Sequence[str] = ()
    replay: bool = False
    store: bool = True
    keep_days: float = 7
    max_mb: float | None = None
    otel: Any = None
    otel_content: bool = False
    prometheus: Any = None

    def __post_init__(self) -> None:
        names = (self.hide,) if isinstance(self.hide, str) else tuple(self.hide)
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise ValueError(f"hide takes the names of fields, not {self.hide!r}.")
        object.__setattr__(self, "hide", names)
        if self.replay and not (self.content and self.store):
            raise ValueError("replay=True needs content=True and store=True.")
        for name, amount in (("keep_days", self.keep_days), ("max_mb", self.max_mb)):
            if amount is not None and not amount > 0:
                raise ValueError(f"{name} must be above 0, not {amount!r}.")
