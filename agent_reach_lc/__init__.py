"""Declare tools once; call them from LangChain and CrewAI checked, retried and trimmed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_reach_lc.caller import Principal
    from agent_reach_lc.client import ReachClient
    from agent_reach_lc.crewai.crew import ReachCrew
    from agent_reach_lc.discovery.score import Match, Weights
    from agent_reach_lc.errors import (
        CredentialError,
        CrewFailed,
        GatewayError,
        ReachError,
        RegistryError,
        StoreError,
        ToolError,
    )
    from agent_reach_lc.gateway.provider import Provider
    from agent_reach_lc.langchain.callbacks import ReachCallbackHandler
    from agent_reach_lc.langchain.crew import ReachTeam
    from agent_reach_lc.langchain.executor import ReachAgentExecutor
    from agent_reach_lc.langchain.middleware import ReachMiddleware
    from agent_reach_lc.langchain.retriever import ReachToolRetriever
    from agent_reach_lc.langchain.router import ReachRouter
    from agent_reach_lc.pipeline.task import current_task, report_progress
    from agent_reach_lc.protocol import ApprovalRequest, CallContext, ReachResponse
    from agent_reach_lc.reach import Reach
    from agent_reach_lc.replay.cases import ReplayError
    from agent_reach_lc.replay.run import areplay_set, replay_set
    from agent_reach_lc.replay.sets import save_replay_set
    from agent_reach_lc.tasks.model import Progress, Task, TaskEnded
    from agent_reach_lc.teams.attempt import Attempt
    from agent_reach_lc.teams.trouble import Declined
    from agent_reach_lc.toolkit import ReachToolkit
    from agent_reach_lc.tracing.settings import Tracing

__all__ = [
    "ApprovalRequest",
    "Attempt",
    "CallContext",
    "CredentialError",
    "CrewFailed",
    "Declined",
    "GatewayError",
    "Match",
    "Principal",
    "Progress",
    "Provider",
    "Reach",
    "ReachAgentExecutor",
    "ReachCallbackHandler",
    "ReachClient",
    "ReachCrew",
    "ReachError",
    "ReachMiddleware",
    "ReachResponse",
    "ReachRouter",
    "ReachTeam",
    "ReachToolRetriever",
    "ReachToolkit",
    "RegistryError",
    "ReplayError",
    "StoreError",
    "Task",
    "TaskEnded",
    "ToolError",
    "Tracing",
    "Weights",
    "areplay_set",
    "current_task",
    "replay_set",
    "report_progress",
    "save_replay_set",
]

# Each name is imported at its first use, so that importing the package loads no framework.
_HOMES = {
    "caller": ("Principal",),
    "client": ("ReachClient",),
    "crewai.crew": ("ReachCrew",),
    "discovery.score": ("Match", "Weights"),
    "errors": (
        "CredentialError",
        "CrewFailed",
        "GatewayError",
        "ReachError",
        "RegistryError",
        "StoreError",
        "ToolError",
    ),
    "gateway.provider": ("Provider",),
    "langchain.callbacks": ("ReachCallbackHandler",),
    "langchain.crew": ("ReachTeam",),
    "langchain.executor": ("ReachAgentExecutor",),
    "langchain.middleware": ("ReachMiddleware",),
    "langchain.retriever": ("ReachToolRetriever",),
    "langchain.router": ("ReachRouter",),
    "pipeline.task": ("current_task", "report_progress"),
    "protocol": ("ApprovalRequest", "CallContext", "ReachResponse"),
    "reach": ("Reach",),
    "replay.cases": ("ReplayError",),
    "replay.run": ("areplay_set", "replay_set"),
    "replay.sets": ("save_replay_set",),
    "tasks.model": ("Progress", "Task", "TaskEnded"),
    "teams.attempt": ("Attempt",),
    "teams.trouble": ("Declined",),
    "toolkit": ("ReachToolkit",),
    "tracing.settings": ("Tracing",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
