"""One JSON event for each span, at level INFO on the logger `agent_reach_lc.traces`. Events hold no content."""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from agent_reach_lc.tracing.data import Span

logger = logging.getLogger("agent_reach_lc.traces")


def is_wanted() -> bool:
    return logger.isEnabledFor(logging.INFO)


def write(spans: Sequence[Span], dropped: int) -> None:
    for span in spans:
        if span.kind == "attempt" and span.status == "success":
            continue  # Its call says as much.
        event = {
            **span.facts,
            "event": span.kind,
            "name": span.name,
            "status": span.status,
            "timestamp": datetime.fromtimestamp(span.started, UTC).isoformat(timespec="milliseconds"),
            "latency_ms": span.duration_ms,
            "trace_id": span.trace_id,
            "request_id": span.span_id,
            "parent_request_id": span.parent_id,
            "principal": span.principal,
            "agent": span.agent,
        }
        logger.info("%s", json.dumps(event), extra={"reach_span": event})
    if dropped:
        logger.info("%s", json.dumps({"event": "dropped", "spans": dropped}))
