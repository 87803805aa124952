"""An agent as a registry declares it."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, PlainValidator, PositiveFloat, PositiveInt
from pydantic.json_schema import WithJsonSchema

from agent_reach_lc.registry.base import Folded, Name, Rule, Section, Several


def _checked_target(value: Any) -> Any:
    if not (callable(value) or hasattr(value, "invoke")):
        raise ValueError("Give a function or a Runnable, as package.module:name.")
    return value


Target = Annotated[Any, PlainValidator(_checked_target), WithJsonSchema({"type": "string"})]


class AgentEntry(Section):
    """One agent."""

    agent_id: Name
    capability: Name
    """What the agent can do. Tasks are matched against it. By default its role and goal."""
    name: Name | None = None
    """A title for people."""
    domain: Name | None = None
    examples: Several[Name] = Field(default_factory=list)
    """Tasks that this agent serves, in users' words. They help routing find it."""
    instructions: Name | None = None
    """Its system prompt. By default one is made from `capability`, or from role, goal and backstory."""
    role: Name | None = None
    goal: Name | None = None
    backstory: Name | None = None
    llm: Name | None = None
    """A model as `provider:name`. By default the model of its router, its crew or the agent it stands in for."""
    target: Target | None = Field(default=None, repr=False)
    """A function or a Runnable that does the work, in place of a model with tools."""
    tools: Several[Name] = Field(default_factory=list)
    """Ids or globs of the tools that it may call."""
    delegates: Several[Name] = Field(default_factory=list)
    """The agents that it is offered as tools."""
    input_schema: dict[str, JsonValue] | None = None
    """The only fields that it sees."""
    output_schema: dict[str, JsonValue] | None = None
    """What its answer must fit before anyone else sees it."""
    result_validation: Rule | None = None
    """An expression or function on its answer. False means failed."""
    health_check: bool = True
    """Whether an answer that is garbled or reads like an error message is doubted."""
    max_repairs: Annotated[int, Field(ge=0, le=5)] = 1
    """How often it is asked to mend an answer that does not fit `output_schema`."""
    max_iterations: PositiveInt = 25
    """The turns of its model after which it has failed."""
    timeout_ms: Annotated[PositiveFloat, Field(le=86_400_000)] = 600_000
    """The time for one whole task, after which its lease ends."""
    priority: int | None = None
    """Among agents that match about as well, 1 comes before 2, and those with none come last."""
    duty: Annotated[Literal["default", "planner", "writer"], Folded] | None = None
    """Its part in routing: it takes what nobody else does, splits complex tasks, or composes the reply."""
    fallback: Name | None = None
    """The agent that takes over when this one fails."""
    crewai: dict[str, Any] = Field(default_factory=dict)
    """Further arguments for CrewAI's `Agent`."""

    @property
    def system_prompt(self) -> str:
        if self.instructions:
            return self.instructions
        if self.role:
            return "\n".join(
                filter(None, [f"You are {self.role}.", self.backstory, self.goal or self.capability])
            )
        return f"You are {self.agent_id}. {self.capability}"
