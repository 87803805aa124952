"""Routing: model calls on each path, time among 10 and 1,000 agents, and accuracy on model-labelled tasks.

The peer is the supervisor that LangChain documents: a `create_agent` whose tools are the other agents. The model
is scripted and answers at once, so the times are the frameworks' own.
"""

import argparse
import asyncio
import json
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from routing_tasks import AGENTS, TASKS

from agent_reach_lc import Reach, ReachRouter
from agent_reach_lc.shaping.tokens import estimate_tokens

TASK = "What's the weather like in Lisbon?"
FOLDS = 5
requests: list[Any] = []


class Scripted(BaseChatModel):
    """Calls its first tool once, and then answers. As the planner, it gives the task to one agent."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        tools = options.get("tools", [])
        requests.append([[message.text for message in messages], tools])
        reply = AIMessage("Mild.")
        if messages[0].text.startswith("Split"):
            reply = AIMessage(json.dumps({"subtasks": [{"task": TASK, "agent": "weather"}]}))
        elif tools and not isinstance(messages[-1], ToolMessage):
            call = {"id": "1", "name": tools[0]["function"]["name"], "args": {"text": TASK}}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def forecast(text: str) -> str:
    """Get a forecast."""
    return "21 degrees"


def capabilities(count: int) -> dict[str, str]:
    """The team, and made-up agents whose words are partly the team's."""
    pick = random.Random(0)
    words = [word for text in AGENTS.values() for word in text.split() if word.isascii()]
    words += ["".join(pick.choices("abcdefghiklmnoprstu", k=7)) for _ in range(3000)]
    return {
        **AGENTS,
        **{f"agent_{n}": " ".join(pick.choices(words, k=12)) for n in range(count - len(AGENTS))},
    }


def router_of(count: int, embeddings: str | None = None, **options: Any) -> ReachRouter:
    agents = {name: {"capability": text, "tools": "*"} for name, text in capabilities(count).items()}
    registry = {"tools": [{"tool_id": "forecast", "endpoint": forecast, "read_only": True}], "agents": agents}
    return ReachRouter(Reach.from_registry(registry, embeddings=embeddings), model=Scripted(), **options)


def supervisor_of(count: int) -> Any:
    worker: Any = create_agent(Scripted(), [forecast], system_prompt=AGENTS["weather"])

    def ask(text: str) -> Any:
        return worker.invoke({"messages": [text]})["messages"][-1].text

    async def aask(text: str) -> Any:
        return (await worker.ainvoke({"messages": [text]}))["messages"][-1].text

    tools: list[BaseTool] = [
        StructuredTool.from_function(ask, aask, name, text) for name, text in capabilities(count).items()
    ]
    return create_agent(Scripted(), tools, system_prompt="Hand each task to the right agent.")


async def milliseconds(run: Callable[[], Awaitable[Any]], rounds: int) -> float:
    """The median CPU time."""
    spent = []
    for _ in range(rounds):
        started = time.process_time()
        await run()
        spent.append((time.process_time() - started) * 1000)
    return statistics.median(spent)


async def measure(label: str, runnable: Any, given: Any, rounds: int) -> None:
    first = await milliseconds(lambda: runnable.ainvoke(given), 1)
    requests.clear()
    await runnable.ainvoke(given)
    calls, tokens = len(requests), estimate_tokens(json.dumps(requests, ensure_ascii=False))
    in_async = await milliseconds(lambda: runnable.ainvoke(given), rounds)
    in_sync = await milliseconds(lambda: asyncio.to_thread(runnable.invoke, given), rounds)
    print(f"  {label:<22}{calls:>12}{tokens:>15,}{in_async:>12.1f}{in_sync:>11.1f}{first:>10.0f}")


async def costs(count: int, rounds: int) -> None:
    print(f"{count:,} agents".ljust(24) + " model calls  prompt tokens  ainvoke ms  invoke ms  first ms")
    fast = router_of(count)
    await measure("fast path", fast, TASK, rounds)
    await measure("planned path", router_of(count, rules={"": "planned"}), TASK, rounds)
    await measure("LangChain supervisor", supervisor_of(count), {"messages": [TASK]}, max(rounds // 5, 3))
    await measure("one agent, no routing", create_agent(Scripted(), [forecast]), {"messages": [TASK]}, rounds)
    tasks = iter(TASKS * rounds)
    deciding = await milliseconds(lambda: fast.aroute(next(tasks)[0]), len(TASKS))
    print(f"  The decision alone takes {deciding:.2f} ms.\n")


async def accuracy(embeddings: str | None) -> None:
    router = router_of(len(AGENTS), embeddings)
    routes = [(await router.aroute(task), needs) for task, needs in TASKS]
    simple = [(route, needs[0]) for route, needs in routes if len(needs) == 1]
    complex_ = [route for route, needs in routes if len(needs) > 1]
    right = sum((route.complexity >= 0.5) == (len(needs) > 1) for route, needs in routes)
    fast = [(route, agent) for route, agent in simple if route.path == "fast"]
    learned = 0
    for fold in range(FOLDS):
        taught = router_of(len(AGENTS), embeddings)
        for index, (task, needs) in enumerate(TASKS):
            if index % FOLDS != fold:
                await taught.afeedback(task, path="planned" if len(needs) > 1 else "fast")
        for task, needs in TASKS[fold::FOLDS]:
            learned += ((await taught.aroute(task)).complexity >= 0.5) == (len(needs) > 1)
    print(f"{len(TASKS)} model-labelled tasks, {embeddings or 'keywords alone'}")
    print(
        f"  classifier right: {right} untaught, {learned} after feedback on the other tasks ({FOLDS} folds)"
    )
    print(f"  simple tasks on the fast path: {len(fast)} of {len(simple)}")
    print(f"  of those, with the right agent: {sum(route.agent == agent for route, agent in fast)}")
    print(f"  complex tasks planned: {sum(route.path == 'planned' for route in complex_)} of {len(complex_)}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--embeddings", help='Also measure accuracy with these, such as "local".')
    options = parser.parse_args()
    for count in (10, 1000):
        await costs(count, options.rounds)
    for embeddings in dict.fromkeys([None, options.embeddings]):
        await accuracy(embeddings)


if __name__ == "__main__":
    asyncio.run(main())
