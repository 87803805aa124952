"""What the notebooks need to run with no key: the sample services, their files, and a scripted model."""

import os
from pathlib import Path

from langchain_core.messages import BaseMessage, HumanMessage

from agent_reach_lc.demo import crew_scene, tour
from agent_reach_lc.demo.services import SampleServices

REGISTRY = tour.REGISTRY
CREW = Path(__file__).with_name("crew.yaml")
OPENAPI = Path(__file__).with_name("openapi.yaml")


class Services(SampleServices):
    def stop(self) -> None:
        self.__exit__()


def start_services() -> Services:
    """Serve on a free loopback port, which `${DEMO_URL}` then names. CrewAI is told to send nothing home."""
    services = Services().__enter__()
    tour.point_at(services)
    for name, value in crew_scene.QUIET.items():
        os.environ.setdefault(name, value)
    return services


class ScriptedModel(crew_scene.ScriptedCrew):
    """Plays the notebooks' questions and the sample crew, from what the tools really return."""

    def move(self, messages: list[BaseMessage]) -> tour.Call | str:
        if messages[0].text.startswith(("You are clerk", "You are accountant", "You are deputy")):
            return super().move(messages)
        asked = max((n for n, message in enumerate(messages) if isinstance(message, HumanMessage)), default=0)
        questions = [scene.question for scene in tour.SCENES]
        if messages[asked].text not in questions:
            return (
                f"I am a scripted model. Switch to a real one, or ask one of these: {' | '.join(questions)}"
            )
        return tour.ScriptedModel.move(self, messages[asked:])
