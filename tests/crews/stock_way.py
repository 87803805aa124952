"""Builds a stock project as CrewAI's own template does, with `@CrewBase`, to compare ours with."""

import json
import re
from pathlib import Path

import yaml
from crewai import Agent, Crew, Task
from crewai.project import CrewBase, agent, crew, task
from crewai.project import llm as llm_method


def _method(decorator, name, body):
    body.__name__ = name
    return decorator(body)


def stock_crew(config, llm, *, agents=None, tasks=None, llms=None, manager=None, **crew_keys):
    """`agents` and `tasks` hold what the class would set in Python; a task's `agent` is an id."""
    config, agents, tasks = Path(config).resolve(), agents or {}, tasks or {}
    body = {f"{kind}_config": str(config / f"{kind}.yaml") for kind in ("agents", "tasks")}
    names = {
        kind: list(yaml.safe_load(Path(body[f"{kind}_config"]).read_bytes())) for kind in ("agents", "tasks")
    }

    def make_llm(model):
        return lambda self: model

    def make_agent(name):
        return lambda self: Agent(config=self.agents_config[name], **{"llm": llm, **agents.get(name, {})})

    def make_task(name):
        def make(self):
            keys = dict(tasks.get(name, {}))
            keys |= {"agent": getattr(self, keys["agent"])()} if "agent" in keys else {}
            return Task(config=self.tasks_config[name], **keys)

        return make

    def make_crew(self):
        boss = {"manager_agent": getattr(self, manager)()} if manager else {}
        members = [one for one in self.agents if one is not boss.get("manager_agent")]
        return Crew(agents=members, tasks=self.tasks, **boss, **crew_keys)

    body |= {name: _method(llm_method, name, make_llm(m)) for name, m in (llms or {}).items()}
    body |= {name: _method(agent, name, make_agent(name)) for name in names["agents"]}
    body |= {name: _method(task, name, make_task(name)) for name in names["tasks"]}
    body["crew"] = _method(crew, "crew", make_crew)
    return CrewBase(type("Stock", (), body))().crew()


def comparable(requests):
    """In a fixed order, and without call ids, as tasks that run together arrive in any."""
    return sorted(re.sub(r"call_\d+", "call", json.dumps(request, sort_keys=True)) for request in requests)
