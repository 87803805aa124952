"""Registry tools as LangChain `StructuredTool`s."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForToolRun, CallbackManagerForToolRun
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import Field, SkipValidation

from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.langchain import context, interrupts
from agent_reach_lc.offers.offer import Offer, ResultText
from agent_reach_lc.pipeline.approval import DENIED
from agent_reach_lc.protocol import CallError, ReachResponse
from agent_reach_lc.shaping.text import refusal


class ReachTool(StructuredTool):
    """A registry tool. Its message's `artifact` is the `ReachResponse`."""

    offer: SkipValidation[Any] = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, offer: Offer) -> "ReachTool":
        async def coroutine(**arguments: Any) -> str:
            return ResultText.of(await _call(offer, arguments, None))

        def func(**arguments: Any) -> str:
            return run_sync(coroutine(**arguments))

        return cls(
            name=offer.name,
            description=offer.description,
            args_schema=offer.schema.shown,
            func=func,
            coroutine=coroutine,
            response_format="content_and_artifact",
            metadata={"tool_id": offer.tool_id, "read_only": offer.is_read},
            offer=offer,
        )

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        # By position: as keywords, arguments named `config`, `run_manager` or `self` would be lost.
        return (tool_input, tool_call_id), {}

    def _run(  # type: ignore[override]
        self, arguments: Any, call_id: str | None, run_manager: CallbackManagerForToolRun | None = None
    ) -> Any:
        return self._output(run_sync(_call(self.offer, arguments, run_manager)), call_id)

    async def _arun(  # type: ignore[override]
        self, arguments: Any, call_id: str | None, run_manager: AsyncCallbackManagerForToolRun | None = None
    ) -> Any:
        return self._output(await _call(self.offer, arguments, run_manager), call_id)

    def _output(self, response: ReachResponse, call_id: str | None) -> tuple[Any, ReachResponse]:
        if call_id is None:
            return ResultText.of(response), response
        status = "success" if response.ok else "error"
        message = ToolMessage(
            response.text, artifact=response, tool_call_id=call_id, name=self.name, status=status
        )
        return message, response


async def _call(offer: Offer, arguments: Any, run_manager: Any) -> ReachResponse:
    config = var_child_runnable_config.get()
    caller: Caller = context.caller_of(config)
    if not offer.is_read:
        caller = context.with_units(caller, config, run_manager and run_manager.parent_run_id)
    response = await offer.call(arguments, caller)
    while response.approval and context.can_interrupt(config) and (node := context.node_execution(config)):
        if not interrupts.ask(response.approval, *node):
            return refusal(*DENIED, tool_id=offer.tool_id)
        caller = replace(caller, approved=(*caller.approved, response.approval.id))
        response = await offer.call(arguments, caller)
    return response


def is_read(tool: BaseTool | None) -> bool:
    """Any other tool counts as a write, unless its metadata says `read_only` (or MCP's `readOnlyHint`)."""
    if tool is None:
        return True  # A call to a tool that does not exist changes nothing.
    metadata = tool.metadata or {}
    return metadata.get("read_only", metadata.get("readOnlyHint")) is True


def response_of(output: Any) -> ReachResponse | None:
    """The response behind a tool's output, if the tool is ours."""
    if isinstance(output, ResultText):
        return output.response
    artifact = getattr(output, "artifact", None)
    if isinstance(artifact, Mapping) and {"status", "error", "fallback_agent"} <= artifact.keys():
        # A checkpoint gives the artifact back as a plain mapping.
        kept = {
            key: artifact[key]
            for key in ("status", "text", "source", "tool_id", "warnings", "fallback_agent")
        }
        return ReachResponse(**kept, error=artifact["error"] and CallError(**artifact["error"]))
    return artifact if isinstance(artifact, ReachResponse) else None
