"""One way to build and run each kind of LangChain agent, so that a test covers them all."""

import asyncio

from langchain.agents import create_agent
from langchain_classic.agents import create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate

from agent_reach_lc import ReachAgentExecutor, ReachMiddleware, ReachToolkit

PROMPT = ChatPromptTemplate(
    [
        ("system", "Be brief."),
        ("placeholder", "{chat_history}"),
        ("user", "{input}"),
        ("placeholder", "{agent_scratchpad}"),
    ]
)
WAYS = [
    (kind, mode) for kind in ("executor", "middleware") for mode in ("invoke", "ainvoke", "stream", "astream")
]


def executor(model, tools, kind=ReachAgentExecutor, **options):
    return kind(agent=create_tool_calling_agent(model.chat(), tools, PROMPT), tools=tools, **options)


def drive(agent, mode, inputs, config=None, **options):
    """The last thing that the agent gives."""

    async def last_chunk():
        return [chunk async for chunk in agent.astream(inputs, config, **options)][-1]

    if mode == "ainvoke":
        return asyncio.run(agent.ainvoke(inputs, config))
    if mode == "astream":
        return asyncio.run(last_chunk())
    return (
        list(agent.stream(inputs, config, **options))[-1]
        if mode == "stream"
        else agent.invoke(inputs, config)
    )


def run(way, model, reach, *, task="The task.", history=(), config=None, own_tools=(), **options):
    """The answer, and the record of the fallback agent that gave it, if one did."""
    kind, mode = way
    toolkit = ReachToolkit(reach)
    if kind == "executor":
        tools = [*toolkit.get_tools(agent=options.pop("agent_id", None)), *own_tools]
        result = drive(
            executor(model, tools, **options), mode, {"input": task, "chat_history": list(history)}, config
        )
        return result["output"], result.get("reach_fallback")
    agent = create_agent(model.chat(), own_tools, middleware=[ReachMiddleware(toolkit, **options)])
    last = drive(agent, mode, {"messages": [*history, ("user", task)]}, config, stream_mode="values")[
        "messages"
    ][-1]
    return last.text, last.response_metadata.get("reach_fallback")
