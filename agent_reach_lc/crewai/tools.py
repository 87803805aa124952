"""Registry tools as CrewAI tools."""

import sys
from copy import deepcopy
from typing import Any

from crewai.tools import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure, ToolFailureReason
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from agent_reach_lc.caller import NOBODY
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.crewai import text_mode, tracing
from agent_reach_lc.crewai.context import caller_of_task
from agent_reach_lc.offers.offer import Offer, ResultText


class ReachCrewTool(BaseTool):
    """A registry tool. It returns text, or a `ToolFailure`: CrewAI runs a tool that raises again."""

    offer: SkipValidation[Any] = Field(default=None, exclude=True, repr=False)

    @classmethod
    def of(cls, offer: Offer) -> "ReachCrewTool":
        tracing.install()
        return cls(
            name=offer.name,
            description=offer.description,
            args_schema=_arguments_model(offer),
            cache_function=never_cache,
            # CrewAI runs a turn's calls at once, unless one of the tools has a usage limit.
            max_usage_count=None if offer.is_read else sys.maxsize,
            offer=offer,
        )

    # Arguments are packed into one, as the base class cannot take one named `self`.

    def run(self, packed: Any = None, /, **arguments: Any) -> Any:
        return super().run(arguments if packed is None else packed)

    async def arun(self, packed: Any = None, /, **arguments: Any) -> Any:
        return await super().arun(arguments if packed is None else packed)

    def to_structured_tool(self) -> CrewStructuredTool:
        text_mode.install()  # Before each task, as a program may clear CrewAI's hooks.
        return super().to_structured_tool()

    def _run(self, packed: Any = None, /, **arguments: Any) -> Any:
        return run_sync(self._call(arguments if packed is None else packed, text_mode.take(self.offer)))

    async def _arun(self, packed: Any = None, /, **arguments: Any) -> Any:
        return await self._call(arguments if packed is None else packed, text_mode.take(self.offer))

    async def _call(self, arguments: Any, written: text_mode.WrittenCall | None) -> ResultText | ToolFailure:
        if written and written.names_another_tool:
            message = f"There is no tool {written.name!r}. Nothing was run."
            return ToolFailure(message=message, reason=ToolFailureReason.UNKNOWN_TOOL)
        caller = NOBODY if self.offer.is_read else caller_of_task()
        response = await self.offer.call(written.arguments if written else arguments, caller)
        if response.ok:
            return ResultText.of(response)
        code = response.error.code
        reason = (
            ToolFailureReason.INVALID_INPUT
            if code == "invalid_arguments"
            else ToolFailureReason.TOOL_REPORTED
        )
        return ToolFailure(
            message=response.text, reason=reason, details={"code": code, "status": response.status}
        )


def never_cache(arguments: Any = None, result: Any = None) -> bool:
    """CrewAI's cache would swallow a second write, and serve one user's read to another."""
    return False


def _arguments_model(offer: Offer) -> type[BaseModel]:
    """A model with no fields that lets everything through, as the pipeline does the checking."""

    class Arguments(BaseModel):
        model_config = ConfigDict(extra="allow", defer_build=True)

        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return deepcopy(offer.schema.shown)  # CrewAI rewrites what it is given.

    return Arguments
