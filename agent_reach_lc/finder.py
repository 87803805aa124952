"""Discovery for one caller: which tools they may be shown, which to run unasked, and what to learn."""

import contextlib
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.recent import Recent
from agent_reach_lc.discovery.score import WEAK_SCORE, Match, Weights
from agent_reach_lc.errors import StoreError, did_you_mean
from agent_reach_lc.pipeline.access import gate_of
from agent_reach_lc.pipeline.arguments import BadArguments, checker_of
from agent_reach_lc.pipeline.replay import is_replaying
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import ToolEntry, in_domain
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.store.interfaces import LearnedIntent
from agent_reach_lc.tracing.spans import span

if TYPE_CHECKING:
    from agent_reach_lc.discovery.kept_ranker import KeptRanker

MAX_LEARNED_LENGTH = 500
_FOLLOWED_WITHIN_S = 600
Rule = Callable[[ToolEntry], bool]


class Finder:
    def __init__(
        self, services: Services, embeddings: Any, weights: Weights | None, *, learns_from_calls: bool
    ) -> None:
        self._services, self._embeddings, self._weights = services, embeddings, weights
        self._learns_from_calls = learns_from_calls
        self._ranker: KeptRanker | None = None
        self._lock = threading.Lock()
        self._offered: Recent[dict[str, tuple[str, float, float]]] = Recent()
        self.registry_changed()

    def registry_changed(self) -> None:
        """Vectors are computed now. Keywords alone wait for the first search, as many programs make none."""
        if self._embeddings is not None:
            self._opened().index(self._services.registry.tools)

    def _opened(self) -> "KeptRanker":
        with self._lock:
            if self._ranker is None:
                from agent_reach_lc.discovery.kept_ranker import KeptRanker

                self._ranker = KeptRanker(
                    self._services.store, self._services.outcomes, self._embeddings, self._weights
                )
            return self._ranker

    async def discover(
        self,
        intent: str,
        caller: Caller,
        *,
        k: int = 5,
        domain: str | None = None,
        arguments: Any = None,
        where: Rule | None = None,
        threshold: float | None = None,
    ) -> list[Match]:
        tools = self._services.registry.tools

        def allowed(tool_id: str) -> bool:
            tool = tools.get(tool_id)
            if (
                tool is None
                or tool.deprecated
                or (domain is not None and not in_domain(tool, domain))
                or (where and not where(tool))
            ):
                return False
            return not gate_of(tool, self._services).refusal(caller) and (
                arguments is None or _fits(tool, arguments, caller)
            )

        with span(self._services, "search", "discover", caller=caller, input=intent) as step:
            matches = await self._opened().rank(tools, intent, k, allowed, threshold)
            step.set(candidates={match.tool_id: match.score for match in matches})
        offered = self._offered.get((caller.principal_id, caller.intent), dict)
        offered.update({match.tool_id: (intent, match.score, time.time()) for match in matches})
        return matches

    async def act(
        self,
        intent: str,
        arguments: Any,
        caller: Caller,
        invoke: Callable[[str, Caller], Awaitable[ReachResponse]],
        **filters: Any,
    ) -> ReachResponse:
        caller = replace(caller, intent=intent)
        matches = await self.discover(intent, caller, **filters)
        # A clear match is kept even if the arguments do not fit it: they are then wrong, and its error says how.
        if matches and not matches[0].is_clear:
            fitting = await self.discover(intent, caller, arguments=arguments or {}, **filters)
            matches = fitting or matches
        if not matches:
            return refusal("no_tool", "No tool fits this intent.")
        best, tools = matches[0], self._services.registry.tools
        if tools[best.tool_id].is_read or (
            best.is_clear and await self._is_owners_choice(intent, best.tool_id)
        ):
            return await invoke(best.tool_id, caller)
        listed = "; ".join(
            f"{m.tool_id} ({jsontext.shorten(tools[m.tool_id].description, 100)})" for m in matches
        )
        response = refusal(
            "unclear_match", f"It is not clear which tool is meant, so nothing was run. Candidates: {listed}."
        )
        response.data = [{"tool_id": match.tool_id, "score": match.score} for match in matches]
        return response

    async def _is_owners_choice(self, intent: str, tool_id: str) -> bool:
        """What one user's calls have taught must not be enough to steer another's write."""
        with contextlib.suppress(StoreError):
            return await self._opened().is_best_by_declaration(self._services.registry.tools, intent, tool_id)
        return False

    async def note_success(self, tool_id: str, caller: Caller) -> None:
        """If this caller was lately offered the tool for an intent, the tool has now served it."""
        if self._ranker is None or is_replaying():
            return
        offer = self._offered.get((caller.principal_id, caller.intent), dict).pop(tool_id, None)
        if offer and time.time() - offer[2] < _FOLLOWED_WITHIN_S:
            self._services.outcomes.count(tool_id, "found_weakly" if offer[1] < WEAK_SCORE else "found")
            if self._learns_from_calls and len(offer[0]) <= MAX_LEARNED_LENGTH:
                with contextlib.suppress(StoreError, ValueError):
                    await self.learn(offer[0], tool_id, caller, is_taught=False)

    async def learn(self, intent: str, tool_id: str, caller: Caller, *, is_taught: bool) -> None:
        tools = self._services.registry.tools
        if tool_id not in tools:
            raise ValueError(f"There is no tool {tool_id!r}.{did_you_mean(tool_id, tools)}")
        if not (intent := jsontext.encodable(intent.strip())):
            raise ValueError("The intent is empty.")
        learned = LearnedIntent(intent, tool_id, caller.principal_id, time.time(), is_taught)
        await self._services.store.knowledge.add_intent(learned)
        if self._ranker:
            await self._ranker.learn(intent, tool_id)

    async def forget(self, *, principal: str | None, tool_id: str | None, intent: str | None) -> int:
        count = await self._services.store.knowledge.forget(
            principal=principal, tool_id=tool_id, intent=intent and intent.strip()
        )
        if self._ranker:
            await self._ranker.refresh()
        return count


def _fits(tool: ToolEntry, arguments: Any, caller: Caller) -> bool:
    try:
        checker_of(tool).check(arguments, caller.principal)
    except BadArguments:
        return False
    return True
