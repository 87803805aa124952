"""Prometheus metrics, counted from spans. No label holds a principal, or a name that a model made up."""

import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.tracing.data import Span

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
except ImportError:
    raise MissingExtra("prometheus") from None

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class _Instruments:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Any:
            return Counter(name, about, labels, "reach", registry=registry)

        def histogram(name: str, about: str, label: str, buckets: Sequence[float] = _SECONDS) -> Any:
            return Histogram(name, about, [label], "reach", registry=registry, buckets=buckets)

        self.calls = counter("calls", "Calls to registry tools.", "tool", "status", "source")
        self.call_seconds = histogram("call_seconds", "The time of a whole call.", "tool")
        self.by_fact = {
            "retries": counter("retries", "Attempts after a call's first.", "tool"),
            "tokens": counter("upstream_tokens", "Tokens spent upstream.", "tool"),
            "tokens_saved": counter("tokens_saved", "Tokens of replies that the model was spared.", "tool"),
        }
        self.drift = counter("drift", "Replies whose shape had changed.", "tool")
        self.model_calls = counter("model_calls", "Calls to models.", "model", "status")
        self.model_seconds = histogram("model_seconds", "The time of a model call.", "model")
        self.model_tokens = counter("model_tokens", "Tokens to and from models.", "model", "direction")
        self.route_score = histogram("route_score", "The score of the agent chosen.", "agent", _SCORES)
        self.transfers = counter("transfers", "Handoffs, and fallback agents that ran.", "kind", "status")
        self.dropped = counter("dropped_spans", "Spans lost to a full queue or a store that was down.")


# A registry takes each name once, however many `Reach`es report to it.
_instruments: WeakKeyDictionary[CollectorRegistry, _Instruments] = WeakKeyDictionary()
_registering = threading.Lock()


class Metrics:
    """A sink for `Recorder.export_to`."""

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        registry = REGISTRY if registry is None else registry
        with _registering:
            if registry not in _instruments:
                _instruments[registry] = _Instruments(registry)
            self._to = _instruments[registry]

    def __call__(self, spans: Sequence[Span], dropped: int) -> None:
        self._to.dropped.inc(dropped)
        for span in spans:
            if span.kind == "call":
                self._count_call(span)
            elif span.kind == "model":
                self._to.model_calls.labels(span.name, span.status).inc()
                self._to.model_seconds.labels(span.name).observe(span.duration_ms / 1000)
                for side in ("input", "output"):
                    self._to.model_tokens.labels(span.name, side).inc(span.facts.get(f"{side}_tokens", 0))
            elif span.kind == "route" and "score" in span.facts:
                self._to.route_score.labels(span.name).observe(span.facts["score"])
            elif span.kind in ("handoff", "fallback"):
                self._to.transfers.labels(span.kind, span.status).inc()

    def _count_call(self, span: Span) -> None:
        facts = span.facts
        tool = span.name if "target" in facts else "(unknown)"
        self._to.calls.labels(tool, span.status, facts.get("source", "live")).inc()
        self._to.call_seconds.labels(tool).observe(span.duration_ms / 1000)
        for name in facts.keys() & self._to.by_fact.keys():
            self._to.by_fact[name].labels(tool).inc(max(facts[name], 0))
        if "drift" in facts.get("warnings", ()):
            self._to.drift.labels(tool).inc()
