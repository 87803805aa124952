"""Health, metrics, and who a token is."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from agent_reach_lc.errors import StoreError
from agent_reach_lc.gateway.visits import Refused, Visit, reply, router

routes = router("status")


@routes.get("/health")
async def health() -> Response:
    """The process is alive. It needs no token."""
    return reply({"status": "ok"})


@routes.get("/ready")
async def ready(visit: Visit) -> Response:
    """The store answers, so writes can be taken. It needs no token."""
    try:
        await visit.gateway.replica.versions.head()
    except StoreError:
        raise Refused(503, "store_down", "The store does not answer.") from None
    return reply({"status": "ok"})


@routes.get("/whoami")
async def whoami(visit: Visit) -> Response:
    """The token's name, principal and rights."""
    holder, principal = visit.holder, visit.holder.caller.principal
    known = {
        "name": holder.name,
        "principal": principal and principal.as_dict(),
        "rights": sorted(holder.rights),
    }
    return reply(known)


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(visit: Visit) -> Response:
    """This replica's metrics, for Prometheus."""
    await visit.reach("metrics").recorder.flush()
    return Response(generate_latest(visit.gateway.metrics), media_type=CONTENT_TYPE_LATEST)
