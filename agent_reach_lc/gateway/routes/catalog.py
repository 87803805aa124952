"""The catalog's versions, and providers' registrations."""

from collections.abc import Awaitable
from typing import Annotated, Any

from fastapi import Query, Response

from agent_reach_lc.catalog import Change, Version, tickets
from agent_reach_lc.catalog.providers import Provided, Taken
from agent_reach_lc.gateway import messages
from agent_reach_lc.gateway.visits import Refused, Visit, reply, router

routes = router("catalog")
Numbered = Annotated[int | None, Query(ge=0)]


@routes.get("/catalog")
async def status(visit: Visit) -> Response:
    """The version that this replica serves, and why it serves no newer one."""
    reach = visit.reach("catalog")
    return reply(
        {"version": reach.catalog.version, "tools": len(reach.tools), "problem": reach.catalog.problem}
    )


@routes.get("/catalog/versions", response_model=list[Version])
async def versions(visit: Visit) -> Response:
    """The versions that are kept, oldest first."""
    return await _done(visit.reach("catalog").catalog.aversions())


@routes.get("/catalog/diff", response_model=list[Change])
async def diff(visit: Visit, old: Numbered = None, new: Numbered = None) -> Response:
    """What differs between two versions. By default, what the newest changed."""
    return await _done(visit.reach("catalog").catalog.adiff(old, new))


@routes.post("/catalog/reload", response_model=Version)
async def reload(visit: Visit, body: messages.Reload | None = None) -> Response:
    """Have this replica read its files, and every replica serve them. A mistake changes nothing."""
    return await _done(
        visit.reach("catalog").catalog.areload(note=body.note if body else "", by=visit.holder.name)
    )


@routes.post("/catalog/rollback", response_model=Version)
async def rollback(visit: Visit, body: messages.Rollback | None = None) -> Response:
    """Add a version that equals an earlier one."""
    return await _done(
        visit.reach("catalog").catalog.arollback(body.to if body else None, by=visit.holder.name)
    )


@routes.post("/catalog/deprecate", response_model=Version)
async def deprecate(visit: Visit, body: messages.Deprecate) -> Response:
    """Mark a tool as going away."""
    return await _done(visit.reach("catalog").catalog.adeprecate(**dict(body), by=visit.holder.name))


@routes.post("/catalog/reinstate", response_model=Version)
async def reinstate(visit: Visit, body: messages.Reinstate) -> Response:
    """Undo a deprecation."""
    return await _done(visit.reach("catalog").catalog.areinstate(body.tool_id, by=visit.holder.name))


@routes.get("/providers", response_model=list[Provided])
async def providers(visit: Visit) -> Response:
    """The token's live registrations or, with the right `catalog`, everyone's."""
    owner = _owner(visit)
    return reply(
        [found for found in await visit.gateway.replica.providers.live() if owner in (None, found.owner)]
    )


@routes.post("/providers", response_model=Provided)
async def register(visit: Visit, body: messages.Register) -> Response:
    """Offer a capability as a tool, or change one's own. It lasts for `ttl_s` unless it is renewed."""
    replica, licence = visit.gateway.replica, visit.holder.licence(visit.gateway.settings.networks)
    answer = await _done(replica.providers.register(body, licence, replica.declared))
    await replica.alone(replica.announce_providers)
    return answer


@routes.post("/providers/{tool_id}/renew", response_model=Provided)
async def renew(visit: Visit, tool_id: str) -> Response:
    """Extend a registration. After a 404, register it again."""
    licence = visit.holder.licence(visit.gateway.settings.networks)
    return await _done(visit.gateway.replica.providers.renew(tool_id, licence))


@routes.delete("/providers/{tool_id}")
async def withdraw(visit: Visit, tool_id: str) -> Response:
    """End one's own registration or, with the right `catalog`, anyone's."""
    replica = visit.gateway.replica
    answer = await _done(replica.providers.withdraw(tool_id, _owner(visit)))
    await replica.alone(replica.announce_providers)
    return answer


@routes.get("/providers/{tool_id}/tickets/{sha256}")
async def check_ticket(visit: Visit, tool_id: str, sha256: str) -> Response:
    """For how many seconds a call's `Reach-Ticket` header proves that it comes from this gateway."""
    visit.holder.need("provide")
    return reply(
        {"valid_s": await tickets.seconds_left(visit.gateway.services.store.documents, tool_id, sha256)}
    )


def _owner(visit: Visit) -> str | None:
    if "catalog" in visit.holder.rights:
        return None
    visit.holder.need("provide")
    return visit.holder.name


async def _done(work: Awaitable[Any]) -> Response:
    try:
        result = await work
    except LookupError as error:
        raise Refused(404, "not_found", str(error)) from None
    except Taken as error:
        raise Refused(409, "taken", str(error)) from None
    except ValueError as error:
        raise Refused(422, "invalid_request", str(error)) from None
    return reply({} if result is None else result)
