"""The demo's crew, and a scripted model whose accountant fails after it has paid."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from agent_reach_lc.demo.tour import Call, ScriptedModel
from agent_reach_lc.reach import Reach

TITLE = (
    "A crew: the accountant sees two fields, files a claim and breaks down; its deputy files no second one"
)
INPUTS = {"order_id": "A-1097"}
QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
}


@contextmanager
def open_crew(reach: Reach, model: Any) -> Iterator[Any]:
    """CrewAI sends nothing home, and keeps its files in a folder that goes afterwards."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as storage:
        os.environ.update(QUIET, CREWAI_STORAGE_DIR=storage)
        from agent_reach_lc.crewai.crew import ReachCrew

        yield ReachCrew.from_yaml(Path(__file__).with_name("crew.yaml"), reach, model or ScriptedCrew())


class ScriptedCrew(ScriptedModel):
    def move(self, messages: list[BaseMessage]) -> Call | str:
        role, task = str(messages[0].text), str(messages[1].text)
        results = [json.loads(message.text) for message in messages if isinstance(message, ToolMessage)]
        if role.startswith("You are clerk"):
            return json.dumps(results[-1]) if results else ("orders_get", INPUTS)
        if not results:
            given = json.loads(re.findall(r'^\{"product".*', task, re.MULTILINE)[0])
            return "expenses_submit", {"purpose": f"refund: {given['product']}", "amount": given["total"]}
        if role.startswith("You are accountant"):
            return "I seem to have lost my notes."
        return json.dumps({"claim": results[-1]["data"]["number"]})
