"""Runs an agent that is a function or a Runnable. A Runnable is known by its methods, so no framework is needed."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from agent_reach_lc.concurrency.bridge import serves_sync_caller
from agent_reach_lc.concurrency.threads import call_user, in_thread
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.contracts import TEXT_KEY, Contract, format_note
from agent_reach_lc.teams.trouble import Stopped

NOTE_KEY = "takeover"
_WHY_IT_ENDED = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_STOPPED = ("Agent stopped due to max iterations.", "Agent stopped due to iteration limit or time limit.")


async def run_target(attempt: Attempt, config: Any = None) -> Any:
    target: Any = attempt.agent.target
    if hasattr(target, "invoke"):
        output = await invoke(target, _input_for(target, attempt), config)
    else:
        output = await call_user(_bound(target, attempt))
    attempt.is_cut_short, answer = is_cut_short(output), answer_in(output)
    fields = Contract.of(attempt.output_schema).fields if attempt.output_schema else {}
    return output if isinstance(output, Mapping) and "output" in fields.keys() & output.keys() else answer


async def invoke(runnable: Any, given: Any, config: Any) -> Any:
    """A sync caller gets the sync method: a provider's async client keeps connections that belong to one loop."""
    is_async_only = hasattr(runnable, "afunc") and not hasattr(runnable, "func")
    if hasattr(runnable, "ainvoke") and (is_async_only or not serves_sync_caller()):
        return await runnable.ainvoke(given, config)
    return await in_thread(runnable.invoke, given, config)


def is_model(runnable: Any) -> bool:
    return hasattr(getattr(runnable, "bound", runnable), "generate_prompt")


def takes_messages(runnable: Any) -> bool:
    return "messages" in getattr(runnable, "channels", ())


def request_of(attempt: Attempt) -> str:
    """The user's message to a model."""
    schema = attempt.output_schema
    return f"{attempt.prompt}\n\n{format_note(schema)}" if schema else attempt.prompt


def answer_in(output: Any) -> Any:
    """The answer alone, without the conversation and the steps that agents return with it."""
    if isinstance(output, Mapping):
        if output.get("structured_response") is not None:
            return output["structured_response"]
        messages = output.get("messages")
        if isinstance(messages, list) and messages and _is_message(messages[-1]):
            output = messages[-1]
        elif "output" in output:
            if output.get("status") == "failed" or output["output"] in _STOPPED:
                raise Stopped("error", "It reported that it had failed.")
            output = output["output"]
    if isinstance(output, list) and output and all(_is_text_block(block) for block in output):
        return "".join(block["text"] for block in output)  # An executor on Anthropic gives content blocks.
    return str(output.text) if _is_message(output) else output


def is_cut_short(output: Any) -> bool:
    """Whether a model's message, or the last of a graph's, ran into the limit of tokens."""
    if isinstance(output, Mapping) and isinstance(messages := output.get("messages"), list) and messages:
        output = messages[-1]
    facts = output.response_metadata if _is_message(output) else {}
    return any(is_out_of_tokens(facts.get(key)) for key in _WHY_IT_ENDED)


def is_out_of_tokens(reason: Any) -> bool:
    return str(reason).lower() in ("length", "max_tokens", "max_output_tokens", "incomplete")


def _is_message(value: Any) -> bool:
    return hasattr(value, "content_blocks")


def _is_text_block(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "text" and "text" in value


def _input_for(runnable: Any, attempt: Attempt) -> Any:
    if is_model(runnable):
        return [("system", attempt.agent.system_prompt), ("user", request_of(attempt))]
    if takes_messages(runnable):
        return {"messages": [("user", request_of(attempt))]}
    return _fields_with_note(attempt)


def _fields_with_note(attempt: Attempt) -> dict[str, Any]:
    inputs, note = attempt.inputs, attempt.note
    if note and isinstance(inputs.get(TEXT_KEY), str):
        return {**inputs, TEXT_KEY: f"{inputs[TEXT_KEY]}\n\n{note}"}
    return {**inputs, NOTE_KEY: note} if note else dict(inputs)


def _bound(function: Callable[..., Any], attempt: Attempt) -> Callable[[], Any]:
    """Fields go to parameters of their names. One other parameter takes them all or, with no schema, the text."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in.
        return functools.partial(function, attempt.prompt)
    schema, inputs = attempt.agent.input_schema, attempt.inputs
    fields = {*inputs, *(Contract.of(schema).fields if schema else ())}
    whole = _fields_with_note(attempt) if schema else attempt.prompt
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    unmatched = 0
    for parameter in parameters:
        name, is_needed = parameter.name, parameter.default is parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords = {**inputs, **keywords}
            continue
        if parameter.annotation in (Attempt, "Attempt"):
            value: Any = attempt
        elif name in inputs or (name in fields and is_needed):
            value = inputs.get(name)
        elif is_needed and not unmatched:
            value, unmatched = whole, 1
        else:
            continue
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            positional.append(value)
        else:
            keywords[name] = value
    return functools.partial(function, *positional, **keywords)
