"""An agent as a registry declares it."""

from pydantic import Field, JsonValue

from agent_reach_lc.registry.base import Name, Section, Several


class AgentEntry(Section):
    """One agent."""

    agent_id: Name
    capability: Name
    """What the agent can do."""
    instructions: Name | None = None
    """Its system prompt. By default one is made from `capability`."""
    llm: Name | None = None
    """A model as `provider:name`. By default the model of the agent that it stands in for."""
    tools: Several[Name] = Field(default_factory=list)
    """Ids or globs of the tools that it may call."""
    input_schema: dict[str, JsonValue] | None = None
    output_schema: dict[str, JsonValue] | None = None
    priority: int = 0
    fallback: Name | None = None
    """The agent that takes over when this one fails."""

    @property
    def system_prompt(self) -> str:
        return self.instructions or f"You are {self.agent_id}. {self.capability}"
