"""Registry tools as LangChain `StructuredTool`s."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.callbacks import CallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import Field, SkipValidation

from agent_reach_lc import run_config
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.langchain import interrupts, retries, tracing
from agent_reach_lc.offers.offer import Offer, ResultText
from agent_reach_lc.protocol import CallError, ReachResponse


class ReachTool(StructuredTool):
    """A registry tool. Its message's `artifact` is the `ReachResponse`."""

    offer: SkipValidation[Any] = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, offer: Offer) -> "ReachTool":
        tracing.watch(offer)
        if not offer.is_read:
            retries.install()

        async def coroutine(**arguments: Any) -> str:
            return ResultText.of(await _call(offer, arguments, None, None))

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

    # With nobody listening, the base class's bookkeeping costs as much as the call itself, so it is skipped.

    def run(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        manager = None if args else self._callbacks(options)
        if manager is None or _is_listened_to(manager):
            return super().run(tool_input, *args, **options)
        response = run_sync(_call(self.offer, tool_input, options.get("config"), manager))
        return self._output(response, options.get("tool_call_id"))

    async def arun(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        manager = None if args else self._callbacks(options)
        if manager is None or _is_listened_to(manager):
            return await super().arun(tool_input, *args, **options)
        response = await _call(self.offer, tool_input, options.get("config"), manager)
        return self._output(response, options.get("tool_call_id"))

    def _callbacks(self, options: dict[str, Any]) -> CallbackManager:
        verbose = self.verbose or bool(options.get("verbose"))
        return CallbackManager.configure(options.get("callbacks"), self.callbacks, verbose)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        # By position: as keywords, arguments named `config`, `run_manager` or `self` would be lost.
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Any, call_id: str | None, run_manager: Any = None) -> Any:  # type: ignore[override]
        response = run_sync(_call(self.offer, arguments, None, run_manager))
        return self._output(response, call_id), response

    async def _arun(self, arguments: Any, call_id: str | None, run_manager: Any = None) -> Any:  # type: ignore[override]
        response = await _call(self.offer, arguments, None, run_manager)
        return self._output(response, call_id), response

    def _output(self, response: ReachResponse, call_id: str | None) -> ToolMessage | ResultText:
        if call_id is None:
            return ResultText.of(response)
        status = "success" if response.ok or (response.status == "pending" and response.task_id) else "error"
        return ToolMessage(
            response.text, artifact=response, tool_call_id=call_id, name=self.name, status=status
        )


def _is_listened_to(manager: CallbackManager) -> bool:
    """Whether a handler wants a registry tool's events. Ours do not, as the pipeline records the call."""
    return any(handler not in (tracing.TRACER, retries.WATCHER) for handler in manager.handlers)


async def _call(offer: Offer, arguments: Any, config: RunnableConfig | None, manager: Any) -> ReachResponse:
    # An interrupt, and any LangChain call that a Python tool makes, look for the config here.
    token = var_child_runnable_config.set(config := config or var_child_runnable_config.get())
    try:
        with tracing.under(manager):
            caller = run_config.caller_of(config)
            if not offer.is_read:
                caller = run_config.with_units(caller, config, manager and manager.parent_run_id)
            if not (node := run_config.can_interrupt(config) and run_config.node_execution(config)):
                return await offer.call(arguments, caller)
            return await interrupts.call_until_decided(offer, arguments, caller, *node)
    finally:
        var_child_runnable_config.reset(token)


def registry_offers(tools: Iterable[BaseTool]) -> list[Offer]:
    return [tool.offer for tool in tools if isinstance(tool, ReachTool) and not tool.offer.is_builtin]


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
