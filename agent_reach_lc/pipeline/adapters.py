"""Converts arguments to the upstream's format, and replies to the tool's."""

import asyncio
import contextlib
import functools
import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.expressions import Expression
from agent_reach_lc.pipeline.faults import without_result
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry

FUNCTION_TIMEOUT_S = 30
_GIVEN_NULL = "\0null"
Converter: TypeAlias = Callable[[Any, ReachRequest], Awaitable[Any]]
"""Raises `ValueError`, with a message that quotes none of the value."""


def compile_adapter(adapter: Any) -> Converter:
    """Compile a JMESPath expression, a function, or a mapping from field names to either."""
    if callable(adapter):
        return _from_function(adapter)
    if isinstance(adapter, str):
        expression = Expression(adapter)

        async def search(value: Any, request: ReachRequest) -> Any:
            return expression(value, request.caller.principal)

        return search
    fields = {name: compile_adapter(inner) for name, inner in adapter.items()}

    async def build_fields(value: Any, request: ReachRequest) -> Any:
        return {name: await convert(value, request) for name, convert in fields.items()}

    return build_fields


def sees_principal(rule: str | Callable[..., Any] | None) -> bool:
    if isinstance(rule, str | None):
        return rule is not None and Expression(rule).uses_principal
    try:
        return "principal" in inspect.signature(rule).parameters
    except ValueError:  # A built-in such as `bool`.
        return False


def _from_function(function: Callable[..., Any]) -> Converter:
    takes_principal = sees_principal(function)

    async def convert(value: Any, request: ReachRequest) -> Any:
        bound = (
            functools.partial(function, principal=request.caller.principal) if takes_principal else function
        )
        try:
            async with asyncio.timeout(FUNCTION_TIMEOUT_S):
                return jsontext.plain(await call_user(bound, value))
        except Exception as error:
            missing = f" for {error}" if isinstance(error, KeyError) and len(str(error)) < 40 else ""
            name = getattr(function, "__name__", "the function")
            raise ValueError(f"{name} raised {type(error).__name__}{missing}") from None

    return convert


def build_request(tool: ToolEntry, services: Services) -> Stage | None:
    adapter = tool.adapters.request
    if adapter is None:
        return None
    convert = compile_adapter(adapter)
    unused = [name for name in tool.bind if not _may_use(adapter, name)]

    async def adapted(arguments: dict[str, Any], request: ReachRequest) -> dict[str, Any]:
        if unused:  # Sent without it, the call could return everyone's rows.
            raise ValueError(f"it leaves out the bound argument {unused[0]}")
        result = await convert(jsontext.plain(arguments), request)
        if not isinstance(result, dict):
            raise ValueError("it gave no mapping")
        if callable(adapter):
            return result
        marked = None
        if (with_marks := _nulls_marked(arguments)) != arguments:
            with contextlib.suppress(ValueError):
                marked = await convert(with_marks, request)
        return _without_absent(result, marked)

    async def adapt_request(request: ReachRequest, call: Next) -> ReachResponse:
        declared = request.arguments
        try:
            request.arguments = await adapted(declared, request)
        except ValueError as error:
            return ReachResponse.failure("adapter_failed", f"The request adapter failed: {error}.")
        try:
            return await call(request)
        finally:
            request.arguments = declared

    return adapt_request


def _may_use(adapter: Any, name: str) -> bool:
    if isinstance(adapter, dict):
        return any(_may_use(inner, name) for inner in adapter.values())
    return callable(adapter) or bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)|@|principal\(", adapter))


def _nulls_marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nulls_marked(inner) for key, inner in value.items()}
    return _GIVEN_NULL if value is None else value


def _without_absent(adapted: dict[str, Any], marked: Any) -> dict[str, Any]:
    """JMESPath reads an absent argument as null, and in an update a null could wipe a field.

    `marked` is the same result from arguments whose nulls were marked. It shows which nulls were given.
    """
    kept = {}
    for name, value in adapted.items():
        mark = marked.get(name) if isinstance(marked, dict) else None
        if isinstance(value, dict) and value:
            value = _without_absent(value, mark) or None
        if value is not None or mark == _GIVEN_NULL:
            kept[name] = value
    return kept


def build_response(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.adapters.response is None:
        return None
    convert, is_function = compile_adapter(tool.adapters.response), callable(tool.adapters.response)

    async def adapt_response(request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if not response.ok or response.data is None:
            return response
        try:
            data = response.data = await convert(response.data, request)
        except ValueError as error:
            message = f"The response adapter failed: {error}."
            return without_result(response, "bad_reply", message, is_read=tool.is_read)
        values = data.values() if isinstance(data, dict) and data else [data]
        if not is_function and all(value is None for value in values):
            response.doubt("no_fields_matched", "None of the expected fields is in the reply.")
        return response

    return adapt_response
