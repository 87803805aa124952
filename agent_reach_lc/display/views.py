"""Which view shows which object."""

from agent_reach_lc.client import ReachClient
from agent_reach_lc.discovery.score import Ranking
from agent_reach_lc.display.crew import crew_view, run_view
from agent_reach_lc.display.markup import Content
from agent_reach_lc.display.parts import framed, heading, notice
from agent_reach_lc.display.ranking import ranking_view
from agent_reach_lc.display.registry import registry_view
from agent_reach_lc.display.replay import report_view
from agent_reach_lc.display.response import response_view
from agent_reach_lc.display.stats import stats_view
from agent_reach_lc.display.trace import trace_view, traces_view
from agent_reach_lc.errors import GatewayError
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.reach import Reach
from agent_reach_lc.registry.crews import CrewPlan
from agent_reach_lc.replay.report import Report
from agent_reach_lc.teams.crew_base import CrewBase
from agent_reach_lc.teams.crew_record import RunRecord
from agent_reach_lc.tracing.data import StatsList, Trace, TraceList


def html_of(thing: object) -> str:
    return framed(_view_of(thing))


def _view_of(thing: object) -> Content:
    match thing:
        case Reach():
            return [registry_view("Registry", thing.tools, thing.agents), _skipped(thing)]
        case ReachClient():
            return _gateway_view(thing)
        case ReachResponse():
            return response_view(thing)
        case Ranking():
            return ranking_view(thing)
        case CrewBase():
            return crew_view(thing.plan, thing.last_run)
        case CrewPlan():
            return crew_view(thing)
        case RunRecord():
            return run_view(thing)
        case Trace():
            return trace_view(thing)
        case TraceList():
            return traces_view(thing)
        case StatsList():
            return stats_view(thing)
        case Report():
            return report_view(thing)
    raise TypeError(f"There is no view of a {type(thing).__name__}.")


def _skipped(reach: Reach) -> Content:
    if not reach.skipped:
        return None
    return notice(f"Not imported: {len(reach.skipped):,}. reach.skipped says which, and why.")


def _gateway_view(client: ReachClient) -> Content:
    try:
        return registry_view("Gateway", client.tools, client.agents)
    except GatewayError as error:
        return [heading("Gateway"), notice(str(error), "bad")]
