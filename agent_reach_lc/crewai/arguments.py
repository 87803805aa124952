"""Turns the `crewai` keys of an entry into arguments for CrewAI's classes, and reports those it cannot take."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from crewai import Agent, Crew, Task
from pydantic import BaseModel, ValidationError

from agent_reach_lc.crewai.models import Models
from agent_reach_lc.errors import Problem, did_you_mean
from agent_reach_lc.registry.functions import find_function
from agent_reach_lc.teams.crew_models import ModelChoice
from agent_reach_lc.teams.crew_source import OpenedCrew

T = TypeVar("T", bound=BaseModel)
_CLASSES: dict[str, type[BaseModel]] = {"agent": Agent, "task": Task, "crew": Crew}
_MODELS = ("function_calling_llm", "manager_llm", "planning_llm", "chat_llm")
_OBJECTS = (
    *("callback", "callbacks", "step_callback", "task_callback", "cache_handler"),
    *(
        "before_kickoff_callbacks",
        "after_kickoff_callbacks",
        "output_json",
        "output_pydantic",
        "response_model",
    ),
)
_WIRED = {
    "agent": ("id", "crew"),
    "task": ("id", "agent", "context"),
    "crew": ("id", "agents", "tasks", "config"),
}


class Arguments:
    """Mistakes and warnings are added to the crew that is being opened."""

    def __init__(self, opened: OpenedCrew, choice: ModelChoice) -> None:
        self._opened, self._choice = opened, choice
        self.models = Models()

    def of(self, kind: str, name: str, keys: Mapping[str, Any]) -> dict[str, Any]:
        known, found = _CLASSES[kind].model_fields, {}
        for key, value in keys.items():
            if key not in known:
                self._unknown(kind, name, key)
            elif key in _WIRED[kind]:
                self.report(kind, name, key, f"{key!r} cannot be set here.")
            else:
                found[key] = self.attempted(kind, name, key, lambda: self._value(kind, name, key, value))  # noqa: B023
        return {key: value for key, value in found.items() if value is not None}

    def model(self, kind: str, name: str, key: str, given: Any) -> Any:
        """A name that was not given in Python may be an alias that nobody defined."""
        in_python = self._opened.changes.names(kind, name, key) or given is self._choice.default
        is_written = not in_python and not any(given is model for model in self._choice.named.values())
        return self.attempted(kind, name, key, lambda: self.models.of(given, may_be_alias=is_written))

    def built(self, make: Callable[..., T], kind: str, name: str, arguments: Mapping[str, Any]) -> T | None:
        try:
            return make(**arguments)
        except ValidationError as errors:
            first_by_key = {error["loc"][:1]: error for error in reversed(errors.errors(include_url=False))}
            for place, error in first_by_key.items():
                key = str(place[0]) if place else ""
                reason = (
                    "is missing." if error["type"] == "missing" else f"is refused by CrewAI: {error['msg']}"
                )
                self.report(kind, name, key, f"{key or 'it'} {reason}")
        return None

    def attempted(self, kind: str, name: str, key: str, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except ValueError as error:
            self.report(kind, name, key, f"{key}: {error}")
        return None

    def report(self, kind: str, name: str, key: str, message: str) -> None:
        self._opened.problems.append(self._problem(kind, name, key, message))

    def _value(self, kind: str, name: str, key: str, value: Any) -> Any:
        if key in _MODELS and value is not None:
            return self.model(kind, name, key, self._choice.resolved(value))
        if key not in _OBJECTS:
            return value
        folder = Path(self._problem(kind, name, key, "").file).parent

        def find(item: Any) -> Any:
            return find_function(item, self._opened.functions, folder) if isinstance(item, str) else item

        return list(map(find, value)) if isinstance(value, list) else find(value)

    def _unknown(self, kind: str, name: str, key: str) -> None:
        opened = self._opened
        entry = opened.plan.settings if kind == "crew" else getattr(opened.plan, f"{kind}s").get(name)
        hint = did_you_mean(key, [*_CLASSES[kind].model_fields, *getattr(type(entry), "model_fields", ())])
        if opened.plan.is_stock and not opened.changes.names(kind, name, key):
            opened.warnings.add(self._problem(kind, name, key, f"CrewAI ignores the key {key!r}.{hint}"))
        else:
            self.report(kind, name, key, f"unknown key {key!r}.{hint}")

    def _problem(self, kind: str, name: str, key: str, message: str) -> Problem:
        node = self._opened.plan.nodes.get((kind, name), ())
        return self._opened.plan.problem(kind, name, (key,) if key in node else ("crewai", key), message)
