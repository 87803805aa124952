"""`ReachRouter`: a Runnable that gives each task to the right agents of a registry."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import AddableDict, Runnable, RunnableConfig
from pydantic import BaseModel

from agent_reach_lc import jsontext, run_config
from agent_reach_lc.caller import calling_as
from agent_reach_lc.concurrency.bridge import run_sync, sync_twin
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import tracing
from agent_reach_lc.langchain.agents import AgentRunner, taken_from
from agent_reach_lc.teams.dispatch import Dispatch
from agent_reach_lc.teams.routes import Route, Routes, Rules
from agent_reach_lc.tracing.spans import note, span

Result: TypeAlias = dict[str, Any]
_MAX_PARALLEL = 8
_MAX_TASK_ID = 1024


class RouterInput(BaseModel, extra="allow"):
    """Any other key is a field, for the agents whose `input_schema` declares it."""

    input: str
    task_id: str | None = None


class ReachRouter(Runnable[Any, Result]):
    """Takes `{"input": task}` or the task alone. A failed task does not raise: the result's `status` says so.

    Args:
        model: A chat model or its name, for agents that name no `llm`, and for the built-in planner and writer.
        agents: Ids or globs of the agents that may be given tasks. By default all.
        default: The agent that takes what no other matches, accepts or finishes. By default the one on that duty.
        planner: Likewise, the agent that splits complex tasks.
        writer: Likewise, the agent that composes their reply.
        rules: Regular expressions, each with `"fast"`, `"planned"` or an agent's id; the first that is found in
            the task decides. Or a function of the task that returns one of those, or None.
        threshold: The complexity, from 0 to 1, at which a task is planned.
    """

    def __init__(
        self,
        reach: ReachLike,
        *,
        model: Any = None,
        agents: str | Iterable[str] | None = None,
        default: str | None = None,
        planner: str | None = None,
        writer: str | None = None,
        rules: Rules | None = None,
        threshold: float = 0.5,
    ) -> None:
        if not hasattr(reach, "desk"):
            raise TypeError("ReachRouter takes a Reach. For a file or a dict, use Reach.from_registry first.")
        self._reach, self._runner = reach, AgentRunner(reach, model)
        self._routes = Routes(
            reach,
            agents=agents,
            duties={"default": default, "planner": planner, "writer": writer},
            rules=rules,
            threshold=threshold,
            has_model=model is not None,
        )
        roster = self._routes.roster
        on_duty = [roster.agents[name] for name in (roster.planner, roster.writer) if name]
        self._runner.check_models([*roster.workers.values(), *on_duty])
        tracing.install()

    @property
    def InputType(self) -> Any:
        return RouterInput

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Result:
        def run(given: Any, run_manager: Any, config: RunnableConfig) -> Result:
            return run_sync(self._result(given, config))

        return self._call_with_config(run, input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Result:
        async def run(given: Any, run_manager: Any, config: RunnableConfig) -> Result:
            return await self._result(given, config)

        return await self._acall_with_config(run, input, config)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Result]:
        """The route, each part as it ends, then the rest. The chunks add up to the result."""

        def run(inputs: Iterator[Any], run_manager: Any, config: RunnableConfig) -> Iterator[Result]:
            chunks = self._chunks(next(inputs), config)

            async def following() -> Result | None:
                return await anext(chunks, None)

            try:
                while (chunk := run_sync(following())) is not None:
                    yield chunk
            finally:
                run_sync(chunks.aclose())

        yield from self._transform_stream_with_config(iter([input]), run, config)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Result]:
        async def only() -> AsyncIterator[Any]:
            yield input

        async def run(
            inputs: AsyncIterator[Any], run_manager: Any, config: RunnableConfig
        ) -> AsyncIterator[Result]:
            async for chunk in self._chunks(await anext(inputs), config):
                yield chunk

        async for chunk in self._atransform_stream_with_config(only(), run, config):
            yield chunk

    async def aroute(self, input: Any) -> Route:
        """Where a task would go, and why. Nothing is run."""
        task, fields, _ = _read(input)
        return await self._routes.decide(task, fields)

    route = sync_twin(aroute)

    async def afeedback(
        self, about: str | Mapping[str, Any], *, helpful: bool | None = None, path: str | None = None
    ) -> None:
        """Teach the classifier: whether a result was `helpful`, or which `path` a task should take."""
        if (helpful is None) == (path is None):
            raise ValueError("Give either helpful= or path=.")
        if path is None:
            if isinstance(about, str) or "path" not in about:
                raise ValueError(
                    "helpful= needs the result that the router gave. With a task alone, give path=."
                )
            path = "fast" if (about["path"] == "fast") == helpful else "planned"
        await self._routes.teach(_read(about if isinstance(about, str) else about.get("input"))[0], path)

    feedback = sync_twin(afeedback)

    async def _result(self, given: Any, config: RunnableConfig) -> Result:
        chunks: list[Any] = []
        await self._handle(given, config, chunks.append)
        result = dict(sum(chunks, AddableDict()))
        result["parts"].sort(key=lambda part: part["number"])
        return result

    async def _chunks(self, given: Any, config: RunnableConfig) -> AsyncGenerator[Result]:
        chunks: asyncio.Queue[Result | None] = asyncio.Queue()
        handling = asyncio.create_task(self._handle(given, config, chunks.put_nowait))
        handling.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while (chunk := await chunks.get()) is not None:
                yield chunk
            await handling
        finally:
            handling.cancel()

    async def _handle(self, given: Any, config: RunnableConfig, emit: Callable[[Result], Any]) -> None:
        task, fields, task_id = _read(given)
        caller, config = taken_from(config)
        with calling_as(caller), span(self._reach, "run", "router", entry="router", input=given) as run:
            route = await self._routes.decide(task, fields)
            facts = route.as_dict()
            note(self._reach, "route", route.agent or "", input=task, path=route.path, **facts)
            emit(AddableDict(input=task, path=route.path, route=facts, parts=[], trace_id=run.trace_id))
            dispatch = Dispatch(
                self._routes,
                self._runner.with_config(config).work,
                task,
                fields,
                task_id=task_id,
                # A graph that resumes tells the agents inside a node apart by the order in which they began.
                max_parallel=1
                if run_config.can_interrupt(config)
                else config.get("max_concurrency") or _MAX_PARALLEL,
                on_part=lambda part: emit(AddableDict(parts=[part])),
            )
            outcome = await dispatch.along(route)
            run.set(status=outcome.status, output=outcome.text)
        emit(AddableDict(outcome.as_dict()))


def _read(given: Any) -> tuple[str, dict[str, Any], str | None]:
    """The task, its fields and its id."""
    fields = dict(given) if isinstance(given, Mapping | RouterInput) else {"input": given}
    task, task_id = fields.pop("input", None), fields.pop("task_id", None)
    task = str(task.text) if isinstance(task, BaseMessage) else task
    if not isinstance(task, str) or not task.strip():
        raise ValueError('Give the task as text, or as {"input": text}. It may not be empty.')
    if task_id is not None and not (type(task_id) in (str, int) and 0 < len(str(task_id)) <= _MAX_TASK_ID):
        raise ValueError(f"task_id must be text of 1 to {_MAX_TASK_ID} characters, or an integer.")
    if isinstance(history := fields.get("chat_history"), list):
        spoken = [message for message in convert_to_messages(history) if message.type in ("human", "ai")]
        fields["chat_history"] = [f"{message.type}: {message.text}" for message in spoken if message.text]
    return jsontext.encodable(task), fields, None if task_id is None else str(task_id)
