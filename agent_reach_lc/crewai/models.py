"""Turns whatever names a model into a CrewAI LLM."""

from typing import Any

from crewai import BaseLLM
from crewai.llms.constants import OPENAI_MODELS
from crewai.utilities.llm_utils import create_llm

from agent_reach_lc import jsontext
from agent_reach_lc.crewai.chat_model import ChatModelLLM
from agent_reach_lc.teams.crew_models import crewai_name


class Models:
    """Agents that name one model share one client, which is slow to make."""

    def __init__(self) -> None:
        self._made: dict[str | int | None, tuple[Any, BaseLLM]] = {}

    def of(self, given: Any, *, may_be_alias: bool = False) -> BaseLLM:
        """With None, CrewAI's default. Raises `ValueError`."""
        if isinstance(given, BaseLLM):
            return given
        # CrewAI would take an alias for a model of OpenAI's, and fail at the first call.
        if may_be_alias and isinstance(given, str) and given.isidentifier() and given not in OPENAI_MODELS:
            raise ValueError(
                f"{given!r} is not a model. Pass llms={{{given!r}: ...}}, or write provider/name."
            )
        key = given if isinstance(given, str | None) else id(given)
        if key not in self._made:
            self._made[key] = given, _make(given)
        return self._made[key][1]


def _make(given: Any) -> BaseLLM:
    if hasattr(given, "invoke"):
        return ChatModelLLM.of(given)
    if not isinstance(given, str | dict | None):
        raise ValueError(f"Give a model's name, a CrewAI LLM or a chat model, not {type(given).__name__}.")
    try:
        made: Any = create_llm(_settings_of(given) if isinstance(given, str) else given)
    except Exception as error:  # Each provider has its own errors for a missing package or key.
        raise ValueError(f"Cannot use this model: {jsontext.shorten(str(error), 400)}") from error
    return made  # type: ignore[no-any-return]


def _settings_of(name: str) -> Any:
    """Unless it is told the provider, CrewAI refuses a compatible server's model that OpenAI does not have."""
    provider, _, model = name.partition(":")
    return {"model": model, "provider": "openai"} if provider == "openai" and model else crewai_name(name)
