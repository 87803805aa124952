"""The jobs that `reach worker` offers: tasks routed to the registry's agents, and crews."""

from functools import partial
from pathlib import Path
from typing import Any

import agent_reach_lc
from agent_reach_lc.cli.console import fail
from agent_reach_lc.cli.crew import Engine
from agent_reach_lc.errors import CrewFailed
from agent_reach_lc.pipeline.task import report_progress
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.reach import Reach
from agent_reach_lc.teams.crew_record import Progress


def register_jobs(reach: Reach, model: str | None, crews: list[Path], engine: Engine) -> list[str]:
    """Returns their names."""
    jobs: dict[str, Any] = {}
    try:
        if reach.agents and (model or all(agent.llm or agent.target for agent in reach.agents.values())):
            jobs["agents"] = partial(_route, agent_reach_lc.ReachRouter(reach, model=model))
        for path in crews:
            if (name := f"crew:{path.resolve().stem}") in jobs:
                fail(f"Two crews would both be the job {name}. Rename one.")
            kind: Any = agent_reach_lc.ReachCrew if engine is Engine.crewai else agent_reach_lc.ReachTeam
            jobs[name] = partial(_kick_off, kind.from_yaml(path, reach, model))
        for name, handler in jobs.items():
            reach.tasks.register(name, handler)
    except ValueError as error:
        fail(str(error))
    return list(jobs)


async def _route(router: Any, inputs: Any) -> ReachResponse:
    result = await router.ainvoke(inputs)
    return _as_response(result, result["output"])


async def _kick_off(crew: Any, inputs: Any) -> ReachResponse:
    try:
        output = await crew.akickoff(inputs, on_progress=_report)
    except CrewFailed as error:
        return _as_response({**(error.run.as_dict() if error.run else {}), "status": "failed"}, str(error))
    return _as_response(getattr(output, "run", output).as_dict(), "")


def _report(progress: Progress) -> None:
    if progress.kind in ("started", "ended"):
        state = "started" if progress.kind == "started" else progress.task.status
        report_progress(f"{progress.task.task_id}: {state}")


def _as_response(record: dict[str, Any], failure: str) -> ReachResponse:
    if record["status"] == "failed":
        response = ReachResponse.failure("job_failed", failure, no_effect=False)
    else:
        response = ReachResponse(record["status"], warnings=list(record["warnings"]))
    response.data = record
    return response
