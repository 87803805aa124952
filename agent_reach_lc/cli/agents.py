"""Commands that run an agent."""

import contextlib
import threading
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say
from agent_reach_lc.errors import MissingExtra

if TYPE_CHECKING:
    from agent_reach_lc.protocol import ReachResponse
    from agent_reach_lc.reach import Reach

_MODEL_HELP = "A chat model as provider:name, such as openai:gpt-4.1-mini."
_MAX_GRAPH_STEPS = 100


def ask(
    question: str,
    model: Annotated[str, typer.Option(envvar="REACH_MODEL", help=_MODEL_HELP)],
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    secrets: options.SecretsFolder = None,
    principal: options.PrincipalId = None,
    agent: options.AgentId = None,
    writes: options.Writes = options.WriteChoice.allow,
) -> None:
    """Put a question to an agent that has the registry's tools. Its calls are shown on stderr."""
    reach = options.open_reach(registry, store=store, secrets=secrets, writes=writes.value)
    with reach, reach.context(principal=options.principal_of(principal)):
        say(_answer(reach, _chat_model(model), question, agent_id=agent, err=True)[0])


def demo(
    model: Annotated[str | None, typer.Option(help=f"{_MODEL_HELP} By default a scripted one.")] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Only run the sample services, until Ctrl-C.")
    ] = False,
    port: Annotated[int, typer.Option(help="The port for --serve.")] = 8765,
) -> None:
    """Run an agent on sample services through a trimmed result, a retry, a fallback and a lost reply."""
    from agent_reach_lc.demo.services import SampleServices

    if serve:
        try:
            services = SampleServices(port)
        except OSError as error:
            fail(f"Cannot listen on port {port}: {error.strerror}.")
        with services, contextlib.suppress(KeyboardInterrupt):
            say(f"The sample services are at {services.url}. Stop them with Ctrl-C.")
            threading.Event().wait()
        return
    from agent_reach_lc.demo.tour import SCENES, ScriptedModel, open_demo

    chat_model = _chat_model(model) if model else ScriptedModel()
    if model is None:
        say("The chat model is scripted; the agent, the tools and the services are real. Try --model too.")
    with SampleServices() as services, open_demo(services) as reach:
        say(f"Sample services on {services.url}; a registry of {len(reach.tools)} tools.")
        for number, scene in enumerate(SCENES, 1):
            say(f"\n{number}. {scene.title}", style="cyan")
            say(f"   User: {scene.question}")
            answer, handler = _answer(reach, chat_model, scene.question)
            say(f"   Agent: {answer}")
            say(f"   ({handler})", style="bright_black")
        say(f"\nExpense claims that the service really holds: {len(services.claims)}.")
        _crew_scene(len(SCENES) + 1, reach, services, chat_model if model else None)


def _crew_scene(number: int, reach: "Reach", services: Any, model: Any) -> None:
    from agent_reach_lc.cli.crew import show_progress
    from agent_reach_lc.demo import crew_scene

    if find_spec("crewai") is None:
        say(f"\nThere is a scene with a crew too. {MissingExtra('crewai')}", style="bright_black")
        return
    say(f"\n{number}. {crew_scene.TITLE}", style="cyan")
    earlier = len(services.claims)
    with crew_scene.open_crew(reach, model) as crew:
        output = crew.kickoff(crew_scene.INPUTS, on_progress=partial(show_progress, indent="   ", err=False))
    say(f"   Crew: {output.raw}{' (degraded)' if output.degraded else ''}")
    say(
        f"   Writes on record: {len(output.writes)}. New claims at the service: {len(services.claims) - earlier}."
    )


def _chat_model(name: str) -> Any:
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(name)
    except Exception as error:  # Each provider has its own errors for a missing package or key.
        fail(f"Cannot use the model {name!r}: {error}")


def _answer(
    reach: "Reach", model: Any, question: str, *, agent_id: str | None = None, err: bool = False
) -> tuple[str, Any]:
    from langchain.agents import create_agent

    from agent_reach_lc import ReachCallbackHandler, ReachMiddleware, ReachToolkit, jsontext

    def show(response: "ReachResponse") -> None:
        facts: list[str] = [response.status, *([response.source] if response.source != "live" else [])]
        facts += [f"retries: {response.retries}"] if response.retries else []
        style = "green" if response.ok else "yellow"
        say(
            f"   -> {response.tool_id} [{', '.join(facts)}] {jsontext.shorten(response.text, 200)}",
            style=style,
            err=err,
        )

    handler = ReachCallbackHandler(on_call=show)
    try:
        middleware = ReachMiddleware(ReachToolkit(reach), agent_id=agent_id)
    except ValueError as error:
        fail(str(error))
    prompt = reach.agents[agent_id].system_prompt if agent_id in reach.agents and agent_id else None
    agent: Any = create_agent(model, system_prompt=prompt, middleware=[middleware])
    try:
        result = agent.invoke(
            {"messages": [("user", question)]}, {"callbacks": [handler], "recursion_limit": _MAX_GRAPH_STEPS}
        )
    except Exception as error:
        fail(f"The agent failed: {type(error).__name__}: {jsontext.shorten(str(error), 300)}", 1)
    return str(result["messages"][-1].text), handler
