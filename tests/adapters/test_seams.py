"""The private members of CrewAI and LangChain that the adapters lean on. A failure here names the one that moved."""

import inspect
from importlib import import_module

import pytest
from crewai import LLM, Agent, Crew, Task
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

from agent_reach_lc import run_config
from agent_reach_lc.errors import is_pause

STEP = "name_to_tool_map color_mapping inputs intermediate_steps run_manager"
ACTION = "name_to_tool_map color_mapping agent_action run_manager"
# For each class, its methods with the parameters that we pass by position.
METHODS = {
    "langchain_classic.agents:AgentExecutor": {
        "_iter_next_step": STEP,
        "_aiter_next_step": STEP,
        "_perform_agent_action": ACTION,
        "_aperform_agent_action": ACTION,
        "_consume_next_step": "values",
        "_prepare_intermediate_steps": "intermediate_steps",
    },
    "langchain_core.tools:StructuredTool": {
        "_to_args_and_kwargs": "tool_input tool_call_id",
        "_run": "",
        "_arun": "",
    },
    "langchain_core.runnables:Runnable": {
        "_call_with_config": "func input_ config",
        "_acall_with_config": "func input_ config",
        "_transform_stream_with_config": "inputs transformer config",
        "_atransform_stream_with_config": "inputs transformer config",
    },
    "crewai:Task": {"_execute_core": "agent context tools", "_aexecute_core": "agent context tools"},
    "crewai:Crew": {"_prepare_tools": "agent task tools"},
    "crewai.tools:BaseTool": {"_run": "", "_arun": ""},
    "crewai:BaseLLM": {
        "_emit_call_started_event": "messages tools",
        "_emit_call_failed_event": "error",
        "_emit_call_completed_event": "response call_type",
        "_format_messages": "messages",
        "_invoke_before_llm_call_hooks": "messages from_agent",
        "_invoke_after_llm_call_hooks": "messages response from_agent",
        "_track_token_usage_internal": "usage_data",
        "_apply_stop_words": "content",
    },
    "crewai.events.event_bus:CrewAIEventsBus": {"_register_inline_handler": "event_type handler"},
}
ATTRIBUTES = {
    "agent": "_original_role _original_goal _original_backstory _times_executed tools_handler.last_used_tool",
    "task": "_original_description _original_expected_output _original_output_file _guardrail_retry_counts",
    "crew": "_inputs _task_output_handler.reset _task_output_handler.update",
    "tool": "_original_tool",
    "agent.agent_executor.state": "use_native_tools current_answer",
}


def loaded(path):
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


@pytest.mark.parametrize("owner, name", [(owner, name) for owner in METHODS for name in METHODS[owner]])
def test_a_private_method_is_where_we_expect(owner, name):
    assert hasattr(loaded(owner), name), f"{owner}.{name} has moved"
    expected = METHODS[owner][name].split()
    found = list(inspect.signature(getattr(loaded(owner), name)).parameters)[1 : len(expected) + 1]
    assert found == expected, f"the parameters of {owner}.{name} have changed"


@pytest.mark.parametrize(
    "ours",
    [
        "agent_reach_lc.langchain.executor:ReachAgentExecutor",
        "agent_reach_lc.langchain.tools:ReachTool",
        "agent_reach_lc.crewai.members:ReachAgent",
        "agent_reach_lc.crewai.members:ReachTask",
        "agent_reach_lc.crewai.tools:ReachCrewTool",
        "agent_reach_lc.crewai.chat_model:ChatModelLLM",
    ],
)
def test_every_private_method_that_we_override_is_listed(ours):
    kind = loaded(ours)
    listed = {name for owner in METHODS if issubclass(kind, loaded(owner)) for name in METHODS[owner]}
    private = [
        name
        for name, member in vars(kind).items()
        if inspect.isfunction(member) and name[0] == "_" != name[1]
    ]
    assert {name for name in private if hasattr(kind.__base__, name)} <= listed


def test_crewais_private_attributes_are_where_we_expect():
    from crewai.tools import tool

    @tool
    def nothing() -> str:
        """Do nothing."""
        return ""

    agent = Agent(role="a", goal="b", backstory="c", llm=LLM(model="gpt-4o", api_key="unused"))
    task = Task(description="d", expected_output="e", agent=agent)
    crew = Crew(agents=[agent], tasks=[task])
    agent.create_agent_executor(task=task)
    made = {"agent": agent, "task": task, "crew": crew, "tool": nothing.to_structured_tool()}
    for path in (f"{owner}.{name}" for owner, names in ATTRIBUTES.items() for name in names.split()):
        first, *rest = path.split(".")
        found = made[first]
        for name in rest:
            assert hasattr(found, name), f"CrewAI's {path} has moved"
            found = getattr(found, name)


def test_langgraph_still_shows_a_node_its_runtime_and_checkpointer():
    from langgraph.errors import GraphInterrupt

    seen = []

    def node(state, config):
        seen.extend([run_config.node_execution(config), run_config.can_interrupt(config)])

    graph = StateGraph(dict).add_node("node", node).set_entry_point("node").compile(InMemorySaver())
    graph.invoke({}, {"configurable": {"thread_id": "1"}})
    assert seen[0], "LangGraph's __pregel_runtime has moved"
    assert seen[1], "LangGraph's __pregel_checkpointer has moved"
    assert is_pause(GraphInterrupt()), "LangGraph's GraphBubbleUp has moved"
