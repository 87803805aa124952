"""Which model each agent of a crew gets, and its name as each framework spells it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import MANAGER, CrewPlan

_CREWAI_PROVIDERS = {
    **{
        name: name
        for name in ("openai", "anthropic", "bedrock", "ollama", "openrouter", "deepseek", "groq", "xai")
    },
    "azure_openai": "azure",
    "google_genai": "gemini",
    "mistralai": "mistral",
}
_LANGCHAIN_PROVIDERS = {theirs: ours for ours, theirs in _CREWAI_PROVIDERS.items()}


def crewai_name(name: str) -> str:
    provider, colon, model = name.partition(":")
    return f"{_CREWAI_PROVIDERS[provider]}/{model}" if colon and provider in _CREWAI_PROVIDERS else name


def langchain_name(name: str) -> str:
    provider, slash, model = name.partition("/")
    return f"{_LANGCHAIN_PROVIDERS[provider]}:{model}" if slash and provider in _LANGCHAIN_PROVIDERS else name


@dataclass(frozen=True)
class ModelChoice:
    """`named` holds models by an agent's id, or by a name that the files use."""

    plan: CrewPlan
    default: Any
    named: Mapping[str, Any]

    def for_agent(self, agent: AgentEntry, *, is_set_in_python: bool = False) -> Any:
        """A name, a model, or None."""
        if agent.agent_id == MANAGER and (given := self.plan.settings.crewai.get("manager_llm")):
            return self.resolved(given)
        own = agent.crewai.get("llm") or agent.llm
        if agent.agent_id in self.named and not is_set_in_python:
            return self.named[agent.agent_id]
        if isinstance(own, str) and own in self.named:
            return self.named[own]
        # Under CrewAI, the `llm` given in Python wins over the one in agents.yaml.
        if own is None or (self.plan.is_stock and self.default is not None and not is_set_in_python):
            return self.for_crew()
        return own

    def unused(self) -> list[Problem]:
        """A slip in a name would leave an agent with the wrong model."""
        plan = self.plan
        entries: list[Any] = [plan.settings, *plan.agents.values()]
        keys = [value for entry in entries for value in entry.crewai.values()]
        written = [self.default, plan.settings.llm, *(agent.llm for agent in plan.agents.values()), *keys]
        known = {MANAGER, *plan.agents, *(name for name in written if isinstance(name, str))}
        return [
            plan.problem(
                "crew", "", (), f"llms= has {name!r}, which nothing uses.{did_you_mean(name, known)}"
            )
            for name in self.named.keys() - known
        ]

    def for_crew(self) -> Any:
        return self.resolved(self.plan.settings.llm if self.default is None else self.default)

    def resolved(self, given: Any) -> Any:
        return self.named.get(given, given) if isinstance(given, str) else given
