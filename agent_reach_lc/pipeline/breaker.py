"""Stops calling an upstream that keeps failing, and lets one call through now and then to find out."""

import threading
import time

from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import Breaker

# Throttling, a missing secret and a function's exception may be one user's alone, so they open nothing.
_FAULTS = frozenset({"unreachable", "connection_lost", "timeout", "unavailable", "upstream_error"})


class _Circuit:
    def __init__(self, policy: Breaker) -> None:
        self._policy = policy
        self._failures = 0
        self._open_until = 0.0
        self._lock = threading.Lock()

    def wait_s(self) -> float:
        """How long the circuit stays open; 0 lets this call through."""
        if self._failures < self._policy.failures:
            return 0
        with self._lock:
            now = time.monotonic()
            if now < self._open_until:
                return self._open_until - now
            self._open_until = now + self._policy.reset_s
            return 0

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> bool:
        """Whether this failure opened the circuit."""
        with self._lock:
            self._failures += 1
            self._open_until = time.monotonic() + self._policy.reset_s
            return self._failures == self._policy.failures


def build(tool: ToolEntry, services: Services) -> Stage | None:
    upstream = tool.upstream_name or tool.tool_id
    policy = services.registry.upstream_policy(upstream).breaker
    if not policy.failures:
        return None
    circuit = services.shared("circuit", upstream, policy, make=lambda: _Circuit(policy))

    async def breaker(request: ReachRequest, call: Next) -> ReachResponse:
        if wait_s := circuit.wait_s():
            message = "The service has been failing, so calls to it are paused. Nothing was sent."
            return ReachResponse.failure("circuit_open", message, retry_after_s=wait_s)
        response = await call(request)
        if response.error and response.error.code in _FAULTS:
            if circuit.failed():
                await services.events.emit(
                    "circuit_open", request, f"{policy.failures} calls in a row have failed."
                )
        elif request.attempt.sent:
            circuit.succeeded()
        return response

    return breaker
