"""Makes a registry entry of a user's own LangChain tool."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import ValidationError

from agent_reach_lc.errors import ToolError


def entry_of(tool: BaseTool, options: dict[str, Any]) -> dict[str, Any]:
    parameters = convert_to_openai_function(tool)["parameters"]
    fields = getattr(tool.args_schema, "model_fields", {})
    if injected := [
        name for name, field in fields.items() if not {name, field.alias} & parameters["properties"].keys()
    ]:
        raise ValueError(
            f"{tool.name} has injected arguments ({', '.join(injected)}), so it cannot be wrapped."
        )
    # Its errors must reach the pipeline as errors, not as results.
    strict = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
    is_read = bool(options.get("read_only"))

    def call(**arguments: Any) -> Any:
        with _refusals(is_read):
            return strict.invoke(arguments)

    async def acall(**arguments: Any) -> Any:
        with _refusals(is_read):
            return await strict.ainvoke(arguments)

    is_async = (
        tool.coroutine if isinstance(tool, StructuredTool | Tool) else type(tool)._arun is not BaseTool._arun
    )
    return {
        "tool_id": tool.name,
        "description": _literal(tool.description),
        "parameters": _literal(parameters),
        "apply_defaults": False,
        "endpoint": {"type": "python", "target": acall if is_async else call},
        **options,
    }


@contextmanager
def _refusals(is_read: bool) -> Iterator[None]:
    """A `ToolException` is meant for the model. From a write it proves nothing, so there it stays a fault."""
    try:
        yield
    except (ToolException, ValidationError) as error:
        if is_read:
            raise ToolError(str(error)) from error
        raise


def _literal(value: Any) -> Any:
    """The tool's own text is not a registry's, so `${` in it names no variable."""
    if isinstance(value, dict):
        return {key: _literal(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
