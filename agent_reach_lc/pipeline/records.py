"""A response as the ledger and the cache keep it. `upstream` is left out, as it is of one sending alone."""

from dataclasses import asdict
from typing import Any

from agent_reach_lc.protocol import CallError, ReachResponse, Source


def to_record(response: ReachResponse) -> dict[str, Any]:
    return {
        "status": response.status,
        "data": response.data,
        "error": response.error and asdict(response.error),
        "warnings": list(response.warnings),
        "as_of": response.as_of,
    }


def from_record(record: dict[str, Any], source: Source) -> ReachResponse:
    return ReachResponse(
        record["status"],
        record["data"],
        source=source,
        error=record["error"] and CallError(**record["error"]),
        warnings=list(record["warnings"]),
        as_of=record["as_of"],
    )
