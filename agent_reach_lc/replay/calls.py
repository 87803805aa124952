"""The chain that a call goes down in a replay. It has no connector, so nothing can be sent."""

from collections.abc import Iterator

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline import (
    access,
    adapters,
    arguments,
    deprecation,
    dry_run,
    fallback,
    health,
    journal,
    pages,
    present,
    replay,
    result_validation,
    runner,
    trace,
    trim,
)
from agent_reach_lc.pipeline.order import STAGES, chain_of
from agent_reach_lc.pipeline.records import from_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Attempt, Next, ReachRequest, ReachResponse, Stage, Upstream
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.replay.cases import Reply
from agent_reach_lc.replay.playback import NO_RECORDING, Playback
from agent_reach_lc.tracing.spans import diverted

# Only stages that are named here run, so a new one that queues, asks or counts is left out by default.
_BEFORE = (journal.build, present.build, access.build, deprecation.build, arguments.build, dry_run.build)
_AFTER = (
    *(fallback.build, trim.build, adapters.build_response, pages.build),
    *(health.build, result_validation.build, adapters.build_request),
)
# These come from stages that run again. If today's registry lets such a call through, it has no recording.
_DECIDED_AGAIN = frozenset(
    {
        "access_denied",
        "writes_denied",
        "retired",
        "invalid_arguments",
        "dry_run",
        "adapter_failed",
        "unknown_tool",
    }
)


async def refuse_stray(request: ReachRequest, services: Services) -> ReachResponse:
    return replay.refuse(str(request.tool_id))


async def answer(playback: Playback, request: ReachRequest, services: Services) -> ReachResponse:
    if capture := diverted.get():
        capture.met.add(services.recorder)
    tool = services.registry.tools.get(request.tool_id)
    chain = _Replayed(playback, tool, services).chain() if tool else runner.unknown_tool(services)
    return await trace.around(chain, tool, services)(request)


class _Replayed:
    """One call."""

    def __init__(self, playback: Playback, tool: ToolEntry, services: Services) -> None:
        self._playback, self._tool, self._services = playback, tool, services
        self._replies: Iterator[Reply | None] = iter(())

    def chain(self) -> Next:
        def built(wanted: tuple[object, ...]) -> list[Stage | None]:
            return [build(self._tool, self._services) for build in STAGES if build in wanted]

        keep = replay.keeper_of(self._tool, self._services)
        return chain_of([*built(_BEFORE), self._look_up, *built(_AFTER), keep], self._next_reply)

    async def _look_up(self, request: ReachRequest, call: Next) -> ReachResponse:
        tool_id, given = self._tool.tool_id, trace.written_arguments(request, self._tool)
        step = self._playback.call("call", tool_id, given)
        # The recorded model replies name the old handle.
        request.handle = (step and step.handle) or f"r{jsontext.digest(tool_id, given)[:12]}"
        if step and step.served and not (step.served.error and step.served.error.code in _DECIDED_AGAIN):
            return self._served(step.served)
        self._replies = iter(step.replies if step else ())
        return await call(request)

    def _served(self, served: Reply) -> ReachResponse:
        """It was trimmed once, so only a narrower `return_schema` can show."""
        response, trimmer = _response(served), trim.Trimmer(self._tool.return_schema)
        if response.ok and trimmer.is_needed:
            trimmer.apply(response, is_again=True)
        response.warnings = [w for w in dict.fromkeys(response.warnings) if not w.startswith("deprecated:")]
        return response

    async def _next_reply(self, request: ReachRequest) -> ReachResponse:
        if (reply := next(self._replies, None)) is None:
            self._playback.miss(self._tool.tool_id, trace.written_arguments(request, self._tool))
            return ReachResponse.failure("no_recording", NO_RECORDING)
        text = reply.data if isinstance(reply.data, str) else jsontext.dumps(reply.data)
        request.attempt = Attempt(reply_text=text if reply.upstream_status else None, next_url=reply.next_url)
        request.may_have_landed |= reply.may_have_landed
        return _response(reply)


def _response(reply: Reply) -> ReachResponse:
    response = from_record({**reply.model_dump(), "as_of": None}, reply.source)
    response.usage, response.fallback_agent = reply.usage, reply.fallback_agent
    if reply.upstream_status:
        response.upstream = Upstream("CALL", "replay", status=reply.upstream_status)
    return response
