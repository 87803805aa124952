"""Traces LangChain runs with no set-up, through one callback handler that LangChain adds to every run.

It only watches, and opens no run of LangChain's, so LangSmith sees what it would see without it. A run that
never meets a `Reach` is forgotten when it ends.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from agent_reach_lc.caller import Caller, current_caller
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.run_config import caller_of, run_of
from agent_reach_lc.tracing import messages, spans
from agent_reach_lc.tracing.content import definition_of
from agent_reach_lc.tracing.data import Kind
from agent_reach_lc.tracing.recorder import Recorder
from agent_reach_lc.tracing.spans import OpenSpan

_MAX_OPEN_RUNS = 100_000
_spans: dict[UUID, OpenSpan] = {}
"""For each run under way, its own span or the one that holds it."""
_own: set[UUID] = set()
_under_way: WeakKeyDictionary[spans.Run, set[UUID]] = WeakKeyDictionary()
_offered: WeakKeyDictionary[Recorder, set[tuple[str, str]]] = WeakKeyDictionary()


def watch(offer: Offer) -> None:
    """Trace the runs that are offered this tool."""
    if recorder := spans.recorder_of(offer.reach):
        _offered.setdefault(recorder, set()).add((offer.name, offer.description))
        install()


@cache
def install() -> None:
    register_configure_hook(ContextVar("reach_tracer", default=TRACER), inheritable=True)
    spans.locators.append(_locate)


@contextlib.contextmanager
def under(manager: Any) -> Iterator[None]:
    """Put a block under a callback manager's run. A classic executor tells its tools of that in no other way."""
    span = spans.innermost(_spans.get(getattr(manager, "parent_run_id", None)))  # type: ignore[arg-type]
    token = spans.current_span.set(span)
    try:
        yield
    finally:
        spans.current_span.reset(token)


def join(reach: spans.Traced | None, run_id: UUID | None = None) -> str | None:
    """Have this `Reach` keep a run's trace, by default the current run's, even if it calls no tool. Gives its id."""
    span, recorder = spans.innermost(_spans.get(run_id) if run_id else None), spans.recorder_of(reach)
    if span is None:
        return None
    span.run.adopt(_caller_here())
    if recorder:
        span.run.claim(recorder)
    return span.trace_id


def span_of(run_id: UUID) -> OpenSpan | None:
    return _spans.get(run_id)


def _locate() -> OpenSpan | None:
    run_id = run_of(var_child_runnable_config.get())
    return _spans.get(run_id) if run_id else None


def _caller_here() -> Caller:
    config: RunnableConfig | None = var_child_runnable_config.get()
    try:
        return caller_of(config).within(current_caller.get())
    except (TypeError, ValueError):  # The first tool call reports the mistake.
        return current_caller.get()


class _Tracer(BaseCallbackHandler):
    run_inline = True
    ignore_retry = ignore_custom_event = True

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        parent, name = _parent(parent_run_id), str(more.get("name") or "chain")
        if parent is None and name == "ReachRouter":  # It opens a span of its own.
            return
        if parent is None or (parent.kind in ("tool", "call") and _spans.get(parent_run_id) is not parent):  # type: ignore[arg-type]
            is_span = True
        else:
            is_named = name == (more.get("metadata") or {}).get("lc_agent_name")
            is_agent = is_named or name == "LangGraph" or name.endswith("AgentExecutor")
            # Whoever starts an agent of the registry has a span for it already.
            is_span = is_agent and (parent.kind in ("run", "tool", "call") or parent.has_children)
        if not is_span and parent:
            _remember(run_id, parent)
            return
        span = _open(run_id, "agent" if parent else "run", name, parent)
        span.set(input=plain(inputs))
        if parent is None:
            span.facts["entry"] = "langchain"

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **more: Any) -> None:
        if span := _close(run_id, more):
            span.set(output=answer_in(outputs))
            _end(span, None)

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        _start_model(serialized, list(map(message_of, messages[0])), run_id, parent_run_id, more)

    def on_llm_start(
        self, serialized: Any, prompts: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        _start_model(serialized, [messages.message("user", prompts[0])], run_id, parent_run_id, more)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **more: Any) -> None:
        if not (span := _close(run_id, more)):
            return
        for generation in response.generations[0][:1] if response.generations else ():
            reply = getattr(generation, "message", None)
            usage = getattr(reply, "usage_metadata", None) or {}
            about = {**getattr(reply, "response_metadata", {}), **(generation.generation_info or {})}
            span.set(
                output=message_of(reply) if reply else messages.message("assistant", generation.text),
                input_tokens=usage.get("input_tokens"),
                output_tokens=usage.get("output_tokens"),
                finish_reason=about.get("finish_reason") or about.get("stop_reason"),
            )
        span.end()

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        if (parent := _parent(parent_run_id)) is None:
            return
        is_wrapped = parent.kind == "call" and parent.name == serialized.get("name")
        if is_wrapped or {"tool_id", "read_only"} <= (more.get("metadata") or {}).keys():
            _remember(run_id, parent)
            return
        given = input_str if more.get("inputs") is None else plain(more["inputs"])
        _open(run_id, "tool", str(serialized.get("name")), parent).set(input=given, own=True)

    def on_tool_end(self, output: Any, *, run_id: UUID, **more: Any) -> None:
        if span := _close(run_id, more):
            has_failed = getattr(output, "status", None) == "error"
            text = messages.text_of(output.content if isinstance(output, BaseMessage) else output)
            span.set(output=text, status="failed" if has_failed else None)
            span.end()

    def on_retriever_start(
        self, *given: Any, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        if parent := _parent(parent_run_id):
            _remember(run_id, parent)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **more: Any) -> None:
        _close(run_id, more)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        if span := _close(run_id, more):
            # A consumer that has read enough of a stream closes it.
            _end(span, None if isinstance(error, GeneratorExit) else error)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error


TRACER = _Tracer()


def _parent(parent_run_id: UUID | None) -> OpenSpan | None:
    return spans.innermost(_spans.get(parent_run_id) if parent_run_id else None)


def _remember(run_id: UUID, span: OpenSpan) -> None:
    if len(_spans) >= _MAX_OPEN_RUNS:  # Runs that never ended.
        for oldest in list(_spans)[: _MAX_OPEN_RUNS // 2]:
            _close(oldest, {})
    _spans[run_id] = span
    _under_way.setdefault(span.run, set()).add(run_id)


def _open(run_id: UUID, kind: Kind, name: str, parent: OpenSpan | None) -> OpenSpan:
    span = OpenSpan(None, kind, name, _caller_here(), parent)
    _remember(run_id, span)
    _own.add(run_id)
    return span


def _close(run_id: UUID, more: Mapping[str, Any]) -> OpenSpan | None:
    """The run's span, if it has one of its own."""
    if (span := _spans.pop(run_id, None)) is None:
        return None
    _under_way.get(span.run, set()).discard(run_id)
    if run_id not in _own:
        return None
    _own.discard(run_id)
    if more.get("inputs") is not None:  # A streamed run knows its input only at its end.
        span.set(input=plain(more["inputs"]))
    if span.is_local_root and span.run.recorder is None:
        _claim_by_tools(span)
    return span


def _end(span: OpenSpan, error: BaseException | None) -> None:
    """LangChain never says that a cancelled tool has ended, so a run that is cut short or is not ours ends it."""
    if span.is_local_root and (error or span.run.recorder is None):
        for run_id in list(_under_way.get(span.run, ())):
            if unended := _close(run_id, {}):
                unended.end(error)
    span.end(error)


def _start_model(
    serialized: Any, prompt: list[Any], run_id: UUID, parent_run_id: UUID | None, more: Mapping[str, Any]
) -> None:
    parent, about = _parent(parent_run_id), more.get("metadata") or {}
    if parent and parent.kind == "model":  # A CrewAI model that is a LangChain one inside.
        return
    name = about.get("ls_model_name") or more.get("name") or (serialized or {}).get("name") or "model"
    span = _open(run_id, "model", str(name), parent)
    span.set(input=prompt, provider=about.get("ls_provider"))
    if tools := (more.get("invocation_params") or {}).get("tools"):
        span.content["tools"] = tools


def _claim_by_tools(root: OpenSpan) -> None:
    """A stock agent that called no tool belongs to the `Reach` whose tools it was offered, if that is clear."""
    tools: Iterable[Any] = (tool for span in (root, *root.run.held) for tool in span.content.get("tools", ()))
    offered = {definition_of(tool)[:2] for tool in tools}
    owners = [recorder for recorder, own in list(_offered.items()) if not offered.isdisjoint(own)]
    if len(owners) == 1:
        root.run.claim(owners[0])


def message_of(given: BaseMessage) -> dict[str, Any]:
    fields = vars(given)  # Asking a pydantic model for a field that it lacks is slow.
    role = fields.get("role") or given.type.removesuffix("MessageChunk").lower()
    calls = [*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())]
    return messages.message(role, given.content, calls, fields.get("tool_call_id"))


def plain(value: Any, depth: int = 0) -> Any:
    """A copy of an input, with its messages in a form that LangChain takes back."""
    if isinstance(value, BaseMessage):
        return message_of(value)
    if isinstance(value, dict) and depth < 3:
        return {key: plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple) and depth < 3:
        return [plain(item, depth + 1) for item in value]
    return value


def answer_in(output: Any) -> Any:
    if isinstance(output, Mapping) and output.get("structured_response") is not None:
        return output["structured_response"]
    if isinstance(output, Mapping) and "output" in output:
        output = output["output"]
    elif isinstance(output, Mapping) and isinstance(output.get("messages"), list) and output["messages"]:
        output = output["messages"][-1]
    return messages.text_of(output.content) if isinstance(output, BaseMessage) else plain(output)
