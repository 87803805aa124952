"""Hands the spans of agents and models that ran in the client's process to the gateway, which has its calls'."""

import asyncio
from collections.abc import Sequence

from agent_reach_lc import jsontext
from agent_reach_lc.client.connection import Connection, error_in
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.errors import StoreError
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.tracing.data import Span

MAX_SPANS = 1000
_THE_GATEWAYS = ("call", "attempt")
_BATCH_CHARACTERS = 200_000
_ANSWER_WITHIN_S = 5


class SpanSender:
    """A sink for `Recorder.export_to`. It runs on the recorder's thread, which logs a fault."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __call__(self, spans: Sequence[Span], dropped: int) -> None:
        batch: list[Span] = []
        size = 0
        for span in spans:
            if span.kind in _THE_GATEWAYS:  # Of a local `Reach` that was used within the client's run.
                continue
            batch.append(span)
            if (size := size + len(jsontext.dumps(span))) > _BATCH_CHARACTERS or len(batch) == MAX_SPANS:
                bridge.run_sync(self._send(batch))
                batch, size = [], 0
        if batch:
            bridge.run_sync(self._send(batch))

    async def _send(self, spans: list[Span]) -> None:
        """Once, so that a gateway that is down does not hold up a program's exit."""
        body = jsontext.dumps({"spans": spans}).encode()
        async with asyncio.timeout(_ANSWER_WITHIN_S):
            reply = await self._connection.send("POST", "/traces", body, Attempt())
        if reply.status != 200:
            raise StoreError(str(error_in(reply)))
