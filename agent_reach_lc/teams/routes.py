"""Decides, with no model call, whether a task goes to one agent or to a planner, and to which agents."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.errors import StoreError, did_you_mean
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.teams.choice import Candidate, is_as_good
from agent_reach_lc.teams.complexity import Classifier, Features, clauses_of
from agent_reach_lc.teams.roster import Roster

Path: TypeAlias = Literal["fast", "planned"]
Rules: TypeAlias = Mapping[str, str] | Callable[[str], Any]
PATHS = ("fast", "planned")


@dataclass(frozen=True, slots=True)
class Route:
    """Where a task goes.

    Attributes:
        by: What chose the path: `rule`, `classifier`, `fields` (the best agent needs fields that a planner must
            fill), `no_match`, or `only_way` (there is nobody to plan, or to split the task among).
        agent: The first to be given it on the fast path. None if nobody can be.
        candidates: The agents that match, in the order to try them.
        relevant: Those, and the agents that match a clause of it.
    """

    path: Path
    by: str
    agent: str | None
    candidates: list[Candidate]
    complexity: float
    relevant: list[str] = field(repr=False)
    features: Features = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        scores = {candidate.agent: round(candidate.score, 3) for candidate in self.candidates}
        return {
            "by": self.by,
            "score": scores.get(self.agent or ""),
            "candidates": dict(list(scores.items())[:5]),
            "complexity": round(self.complexity, 3),
        }


class Routes:
    def __init__(
        self,
        reach: ReachLike,
        *,
        agents: str | Iterable[str] | None,
        duties: Mapping[str, str | None],
        rules: Rules | None,
        threshold: float,
        has_model: bool,
    ) -> None:
        if not 0 <= threshold <= 1:
            raise ValueError("threshold must be from 0 to 1.")
        self._patterns = agents if isinstance(agents, str | None) else list(agents)
        self._duties, self._threshold, self.has_model = duties, threshold, has_model
        self._roster = Roster(reach, self._patterns, duties)
        self._rule = rules if callable(rules) else None
        table = {} if rules is None or callable(rules) else rules
        self._table = [(_compiled(pattern), self._checked(verdict)) for pattern, verdict in table.items()]
        self._classifier = Classifier(reach.desk.documents)

    @property
    def roster(self) -> Roster:
        """It follows the registry."""
        reach = self._roster.reach
        if reach.agents != self._roster.agents:
            self._roster = Roster(reach, self._patterns, self._duties)
        return self._roster

    async def decide(self, task: str, fields: Mapping[str, Any]) -> Route:
        roster = self.roster
        ranked, verdict = await roster.ranked(task), await self._verdict(task)
        features, called_for = await self._features(task, ranked)
        complexity = await self._classifier.complexity(features)
        sole = next(iter(roster.workers)) if len(roster.workers) == 1 else None
        names = [candidate.agent for candidate in ranked]
        agent = next((name for name in names if roster.fits(name, task, fields)), roster.default or sole)
        can_plan = roster.planner is not None or self.has_model
        path: Path
        if verdict is not None and (verdict != "planned" or can_plan):
            path, by = "planned" if verdict == "planned" else "fast", "rule"
            agent = agent if verdict in PATHS else verdict
        elif not can_plan:
            path, by = "fast", "only_way"
        elif agent is None and not names:
            path, by = "planned", "no_match"
        elif not roster.fits(names[0] if names else str(agent), task, fields):
            path, by = "planned", "fields"
        elif sole and roster.planner is None:
            path, by = "fast", "only_way"
        else:
            path, by = "planned" if complexity >= self._threshold else "fast", "classifier"
        relevant = list(dict.fromkeys([*called_for, *names]))
        return Route(path, by, agent if path == "fast" else None, ranked, complexity, relevant, features)

    async def teach(self, task: str, path: str) -> None:
        if path not in PATHS:
            raise ValueError(f"path must be 'fast' or 'planned', not {path!r}.")
        features, _ = await self._features(task, await self.roster.ranked(task))
        await self._classifier.learn(features, is_complex=path == "planned", is_feedback=True)

    async def note_mistake(self, route: Route) -> None:
        """The other path would have served better."""
        if route.by == "classifier":
            with contextlib.suppress(StoreError):
                await self._classifier.learn(
                    route.features, is_complex=route.path == "fast", is_feedback=False
                )

    async def _features(self, task: str, ranked: list[Candidate]) -> tuple[Features, list[str]]:
        """With the fewest agents that serve all of the task's clauses."""
        clauses, called_for = clauses_of(task), [candidate.agent for candidate in ranked[:1]]
        for clause in clauses if len(clauses) > 1 else ():
            found = await self.roster.ranked(clause)
            if found and not any(
                each.agent in called_for and is_as_good(each.score, found[0].score) for each in found
            ):
                called_for.append(found[0].agent)
        other = any(each.terms and not {*each.terms} & {*ranked[0].terms} for each in ranked[1:2])
        return Features.of(
            task, clauses=len(clauses), agents=len(called_for), has_other_subject=other
        ), called_for

    async def _verdict(self, task: str) -> str | None:
        if self._rule:
            verdict = await call_user(self._rule, task)
            return None if verdict is None else self._checked(verdict)
        return next((verdict for pattern, verdict in self._table if pattern.search(task)), None)

    def _checked(self, verdict: Any) -> str:
        known = [*PATHS, *self.roster.workers]
        if verdict not in known:
            hint = did_you_mean(str(verdict), known)
            raise ValueError(f"A rule must give 'fast', 'planned' or an agent's id, not {verdict!r}.{hint}")
        return str(verdict)


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"The rule {pattern!r} is not a regular expression: {error}.") from None
