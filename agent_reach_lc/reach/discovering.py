"""The part of `Reach` that finds tools, and learns to find them."""

from collections.abc import Awaitable, Mapping
from typing import Any

from agent_reach_lc.caller import (
    NOBODY,
    Caller,
    PrincipalLike,
)
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.discovery.score import Match, Ranking
from agent_reach_lc.finder import Rule
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.reach.calling import Calling
from agent_reach_lc.store.interfaces import LearnedIntent
from agent_reach_lc.tracing.spans import span


class Discovering(Calling):
    async def adiscover(
        self,
        intent: str,
        *,
        k: int = 5,
        domain: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        where: Rule | None = None,
        threshold: float | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> list[Match]:
        """The best tools that the caller may use, best first. An empty list means "no tool".

        Args:
            arguments: Only tools that would accept these.
            where: Only tools whose entry this function accepts.
            threshold: In place of the weights' own. With 0, anything that matches at all is returned.
        """
        caller = self._caller(caller, principal)
        matches = await self._finder.discover(
            intent, caller, k=k, domain=domain, arguments=arguments, where=where, threshold=threshold
        )
        return Ranking.of(matches, intent, self._services.registry.tools)

    discover = sync_twin(adiscover)

    async def aact(
        self,
        intent: str,
        arguments: Any = None,
        *,
        domain: str | None = None,
        where: Rule | None = None,
        idempotency_key: str | None = None,
        principal: PrincipalLike | None = None,
    ) -> ReachResponse:
        """Pick a tool and call it. A write runs only on a clear match; otherwise `data` lists the candidates."""

        def invoke(tool_id: str, caller: Caller) -> Awaitable[ReachResponse]:
            return self.ainvoke(tool_id, arguments, idempotency_key=idempotency_key, caller=caller)

        asked = {"intent": intent, "arguments": arguments, "domain": domain}
        with span(
            self._services, "run", "act", caller=self._caller(NOBODY, principal), entry="act", input=asked
        ):
            caller = self._caller(NOBODY, principal)
            return await self._finder.act(intent, arguments, caller, invoke, domain=domain, where=where)

    act = sync_twin(aact)

    async def alearn(self, intent: str, tool_id: str, *, principal: PrincipalLike | None = None) -> None:
        """Teach discovery that this tool serves this intent. Raises `ValueError` for an unknown tool."""
        await self._finder.learn(intent, tool_id, self._caller(NOBODY, principal), is_taught=True)

    learn = sync_twin(alearn)

    async def alearned(
        self, *, tool_id: str | None = None, principal: PrincipalLike | None = None, everyone: bool = False
    ) -> list[LearnedIntent]:
        """What was learned from this caller or, for the owner, from everyone."""
        scope = None if everyone else self._caller(NOBODY, principal).principal_id
        return await self._services.store.knowledge.intents(principal=scope, tool_id=tool_id)

    learned = sync_twin(alearned)

    async def aforget(
        self,
        intent: str | None = None,
        *,
        tool_id: str | None = None,
        principal: PrincipalLike | None = None,
        everyone: bool = False,
    ) -> int:
        """Forget what `learned` would list, or one intent of it. Returns how many were forgotten."""
        scope = None if everyone else self._caller(NOBODY, principal).principal_id
        return await self._finder.forget(principal=scope, tool_id=tool_id, intent=intent)

    forget = sync_twin(aforget)
