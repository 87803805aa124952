"""Rate limits and budgets. Their state is in the store, so processes that share it share them."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.errors import StoreError
from agent_reach_lc.expressions import Expression
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import Budget, RateLimit, parse_rate

_PERIOD_S = {"hour": 3600, "day": 86_400}
_ALERT_EVERY_S = 60


def _keyer(limit: RateLimit | Budget, tool: ToolEntry, services: Services) -> Callable[[ReachRequest], str]:
    """Equal limits on the same subject have the same key, whichever tool declares them."""
    credential = services.credential_of(tool)
    subjects = {"tool": tool.tool_id, "credential": credential.name if credential else tool.upstream_name}
    fixed = jsontext.digest(limit.model_dump(), [subjects.get(scope) for scope in limit.by])
    is_personal = "credential" in limit.by and credential and credential.entry.per_principal
    if "principal" in limit.by or is_personal:
        return lambda request: f"{fixed} {request.caller.principal_id}"
    return lambda request: fixed


def build_rate_limit(tool: ToolEntry, services: Services) -> Stage | None:
    if not tool.rate_limit:
        return None
    from pyrate_limiter import Rate, TokenBucket

    bucket = TokenBucket()
    keyers = [_keyer(limit, tool, services) for limit in tool.rate_limit]
    parsed = [parse_rate(limit.rate) for limit in tool.rate_limit]
    rates = [
        Rate(n, round(s * 1000), limit.burst) for (n, s), limit in zip(parsed, tool.rate_limit, strict=True)
    ]
    refill_s = max(rate.interval / 1000 * rate.burst / rate.limit for rate in rates)

    def take(states: list[Any]) -> tuple[tuple[str, float, bool] | None, list[Any]]:
        """Takes from all buckets or from none. A state is the bucket's own, and the time of its last alert."""
        now = time.time()
        states = [state or [*bucket.initial([rate]), 0] for state, rate in zip(states, rates, strict=True)]
        levels, decision = bucket.step(rates, tuple(state[0] for state in states), int(now * 1000), 1)
        if decision.failing_rate is None:
            return None, [[level, state[1]] for level, state in zip(levels, states, strict=True)]
        index = rates.index(decision.failing_rate)
        is_news = now - states[index][1] > _ALERT_EVERY_S
        states[index][1] = now if is_news else states[index][1]
        return (tool.rate_limit[index].rate, (decision.retry_after_ms or 0) / 1000, is_news), states

    async def rate_limit(request: ReachRequest, call: Next) -> ReachResponse:
        try:
            keys = [key_of(request) for key_of in keyers]
            refusal = await services.store.meters.update(keys, take, time.time() + refill_s + _ALERT_EVERY_S)
        except StoreError:
            refusal = None  # A read still runs, and the ledger has already judged a write.
        if refusal is None:
            return await call(request)
        rate, wait_s, is_news = refusal
        message = f"The rate limit of {rate} is reached. Nothing was sent."
        if is_news:
            await services.events.emit("rate_limited", request, message)
        return ReachResponse.failure("rate_limited", message, retryable=True, retry_after_s=wait_s)

    return rate_limit


def build_budget(tool: ToolEntry, services: Services) -> Stage | None:
    return _Budgets(tool, services) if tool.budget or tool.usage else None


class _Budgets:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        self._budgets, self._meters, self._events = tool.budget, services.store.meters, services.events
        self._keyers = [_keyer(budget, tool, services) for budget in tool.budget]
        self._usage = Expression(tool.usage) if tool.usage else None

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        now = time.time()
        keys = [
            f"{key_of(request)} {now // _PERIOD_S[budget.per]:.0f}"
            for key_of, budget in zip(self._keyers, self._budgets, strict=True)
        ]
        if spent := await self._spend(request, keys, calls=1):
            message = f"This tool's budget for the {spent.per} is used up. Nothing was sent."
            period = _PERIOD_S[spent.per]
            return ReachResponse.failure("budget_exceeded", message, retry_after_s=period - now % period)
        response = await call(request)
        if self._usage and response.ok:
            with contextlib.suppress(ValueError, TypeError):
                response.usage = max(int(self._usage(response.data)), 0)
        never_left = response.status == "failed" and not request.attempt.sent
        if response.usage or never_left:
            await self._spend(request, keys, calls=-never_left, tokens=response.usage or 0)
        return response

    async def _spend(
        self, request: ReachRequest, keys: Sequence[str], calls: int, tokens: int = 0
    ) -> Budget | None:
        """Add to each budget. Before a call, returns instead a budget that is used up."""
        alerts: list[tuple[str, str]] = []

        def step(states: list[Any]) -> tuple[Budget | None, list[Any] | None]:
            alerts.clear()
            states = [state or {"calls": 0, "tokens": 0, "alerts": 0} for state in states]
            pairs = list(zip(self._budgets, states, strict=True))
            if calls > 0 and (
                spent := next((budget for budget, used in pairs if _share(budget, used) >= 1), None)
            ):
                return spent, None
            for budget, used in pairs:
                used.update(calls=used["calls"] + calls, tokens=used["tokens"] + tokens)
                share = _share(budget, used)
                level = 2 if share >= 1 else int(share >= budget.alert_at)
                if level > used["alerts"]:
                    used["alerts"] = level
                    kind = "budget_exceeded" if level == 2 else "budget_warning"
                    alerts.append(
                        (kind, f"{share:.0%} of the {budget.per}'s budget by {'+'.join(budget.by)} is used.")
                    )
            return None, states

        spent = None
        with contextlib.suppress(StoreError):
            spent = await self._meters.update(keys, step, time.time() + _PERIOD_S["day"]) if keys else None
        for kind, message in alerts:
            await self._events.emit(kind, request, message)
        return spent


def _share(budget: Budget, used: dict[str, int]) -> float:
    return max(
        used[what] / ceiling
        for what, ceiling in (("calls", budget.calls), ("tokens", budget.tokens))
        if ceiling
    )
