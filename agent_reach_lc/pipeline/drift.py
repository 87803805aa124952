"""Warns the owner when the fields of a tool's replies go or move."""

import contextlib
import threading

from agent_reach_lc import jsontext
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.shapes import ESTABLISHED, Outline, Sighting, Snapshot, outline, sight
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry

_MAX_NAMED = 10


def build(tool: ToolEntry, services: Services) -> Stage:
    return _Drift(tool, services)


class _Drift:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        self._example, self._history, self._events = (
            tool.output_example,
            services.store.history,
            services.events,
        )
        # A new example starts a new snapshot, which is how an owner accepts a changed contract.
        self._key = f"{tool.tool_id} {jsontext.digest(tool.output_example)[:8]}"
        self._snapshot: Snapshot | None = None
        self._last: tuple[Outline, Sighting] = ({}, sight({}))
        self._repeats = 0
        self._saved: str | None = None
        self._lock = threading.Lock()

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if response.status != "success" or type(response.data) not in (dict, list):
            return response
        places, (last_places, last) = outline(response.data), self._last
        reply = last if places == last_places else sight(places)
        self._repeats, self._last = (
            (self._repeats + 1 if reply is last or reply == last else 0),
            (places, reply),
        )
        if self._repeats <= ESTABLISHED:  # After that, the same shape teaches nothing more.
            with contextlib.suppress(StoreError):
                await self._compare(reply, request, response)
        return response

    async def _compare(self, reply: Sighting, request: ReachRequest, response: ReachResponse) -> None:
        if self._snapshot is None:
            stored = await self._history.shape(self._key)
            loaded = Snapshot(**jsontext.loads(stored)) if stored else Snapshot.of_example(self._example)
            self._snapshot = self._snapshot or loaded
        with self._lock:
            changes = self._snapshot.compare(reply)
            text = jsontext.dumps(vars(self._snapshot))
        if changes:
            more = f", and {len(changes) - _MAX_NAMED} more" if len(changes) > _MAX_NAMED else ""
            message = f"The reply's shape changed: {', '.join(changes[:_MAX_NAMED])}{more}."
            response.warn("drift", message)
            await self._events.emit("drift", request, message)
        if text != self._saved:
            self._saved = text
            await self._history.put_shape(self._key, text)
