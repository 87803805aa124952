"""Makes a registry entry of a function, a LangChain tool or Runnable, or a crew."""

from collections.abc import Iterable
from typing import Any

from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.registry.crews import INPUTS, CrewPlan, placeholders
from agent_reach_lc.registry.endpoints.base import object_schema

_TEXT = {"type": "string"}


def entry_for(target: Any, *, read_only: bool) -> dict[str, Any]:
    """Frameworks are told by their methods, so that none is imported for a plain function."""
    if hasattr(target, "kickoff"):
        return (
            _of_our_crew(target)
            if isinstance(getattr(target, "plan", None), CrewPlan)
            else _of_stock_crew(target)
        )
    if hasattr(target, "args_schema") and hasattr(target, "invoke"):
        from agent_reach_lc.langchain.wrapping import entry_of

        return entry_of(target, {"read_only": read_only})
    if hasattr(target, "ainvoke"):
        return _of_runnable(target)
    if not callable(target):
        raise TypeError(f"A provider is a function, a Runnable or a crew, not {type(target).__name__}.")
    return {"tool_id": getattr(target, "__name__", None), "endpoint": target}


def _of_runnable(runnable: Any) -> dict[str, Any]:
    schema = runnable.get_input_jsonschema()
    # A Runnable that takes one bare value, such as text, gets it as the argument `input`.
    is_bare = schema.get("type") not in ("object", None) or "anyOf" in schema

    async def run(**arguments: Any) -> Any:
        return _plain(await runnable.ainvoke(arguments["input"] if is_bare else arguments))

    if is_bare:
        parameters = object_schema(
            {"input": _TEXT if "anyOf" in schema or "$defs" in schema else schema}, ["input"]
        )
    else:
        parameters = {
            **schema,
            "type": "object",
            **({} if schema.get("properties") else {"additionalProperties": True}),
        }
    return {"tool_id": runnable.name, "endpoint": run, "parameters": parameters, "apply_defaults": False}


def _of_stock_crew(crew: Any) -> dict[str, Any]:
    async def run(**inputs: Any) -> Any:
        # A crew keeps a run's state on itself, so each call gets a copy.
        output = await in_thread(lambda: crew.copy().kickoff(inputs=inputs))
        return output.json_dict or output.pydantic or output.raw

    names = _placeholders_in(crew.tasks, crew.agents)
    return {"endpoint": run, "parameters": object_schema(dict.fromkeys(names, _TEXT), names)}


def _of_our_crew(crew: Any) -> dict[str, Any]:
    async def run(**inputs: Any) -> Any:
        ended = await crew.akickoff(inputs)
        record = getattr(ended, "run", ended)
        is_clean = record.status == "success"
        return (
            record.output
            if is_clean
            else {"status": record.status, "warnings": record.warnings, "output": record.output}
        )

    plan: CrewPlan = crew.plan
    names = _placeholders_in(
        plan.tasks.values(), [plan.agents[name] for name in plan.members if name in plan.agents]
    )
    fields: dict[str, Any] = {
        flow.source_field: {} for flow in plan.flows if flow.source == INPUTS and flow.source_field
    }
    derived = object_schema({**fields, **dict.fromkeys(names, _TEXT)}, names)
    return {"endpoint": run, "parameters": plan.settings.inputs or derived}


def _placeholders_in(tasks: Iterable[Any], agents: Iterable[Any]) -> list[str]:
    texts = [text for task in tasks for text in (task.description, task.expected_output, task.output_file)]
    texts += [
        getattr(agent, key, None) for agent in agents for key in ("role", "goal", "backstory", "instructions")
    ]
    return list(dict.fromkeys(placeholders(" ".join(filter(None, texts)))))


def _plain(output: Any) -> Any:
    """A message counts by its text, and an agent's state by its last message: the rest is its private context."""
    if isinstance(output, dict) and isinstance(output.get("messages"), list) and output["messages"]:
        output = output.get("structured_response") or output["messages"][-1]
    return str(output.text) if hasattr(output, "content_blocks") else output
