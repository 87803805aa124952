"""Who is calling, and as part of what work. None of this ever comes from the model."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

WriteMode: TypeAlias = Literal["allow", "dry_run", "deny"]
MAX_CHAIN = 10
"""How many agents and providers a piece of work may pass through."""

_LOOSEST_FIRST = ("allow", "dry_run", "deny")


def new_id() -> str:
    return os.urandom(16).hex()


@dataclass(frozen=True, slots=True)
class Principal:
    """The user for whom a call is made. `roles` is the one attribute with a built-in meaning."""

    id: str | int
    attributes: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, given: "PrincipalLike | None") -> "Principal | None":
        if given is None or isinstance(given, Principal):
            return given
        attributes = dict(given) if isinstance(given, Mapping) else {"id": given}
        identity: Any = attributes.pop("id", None)
        if type(identity) not in (str, int) or identity == "":
            raise ValueError(
                "A principal is a non-empty id (text or integer), or a mapping with such an 'id'."
            )
        return cls(identity, attributes)

    def as_dict(self) -> dict[str, Any]:
        return {**self.attributes, "id": self.id}


PrincipalLike: TypeAlias = Principal | Mapping[str, Any] | str | int


@dataclass(frozen=True, slots=True)
class Caller:
    """The circumstances of a call.

    Attributes:
        attempts: For each unit of work that holds the call (a run, a task, a graph node), the id of the
            current attempt at it. A write from another attempt at the same unit is not sent again.
        approved: The ids of the `ApprovalRequest`s that a person has agreed to, for this one call.
        span_id: The span under which its calls are traced.
        chain: The agents through which the work has been handed, the first one first.
        leases: For each task that holds the call, the lease under which it runs. It must last for a write.
        watchers: The journals that record its calls. They stay in this process.
        intent: What the user wants, which guides the cutting of a long result.
    """

    principal: Principal | None = None
    agent: str | None = None
    writes: WriteMode = "allow"
    trace_id: str | None = None
    intent: str | None = None
    attempts: Mapping[str, str] = field(default_factory=dict)
    approved: tuple[str, ...] = ()
    span_id: str | None = None
    chain: tuple[str, ...] = ()
    leases: Mapping[str, str] = field(default_factory=dict)
    watchers: tuple[Any, ...] = field(default=(), repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.writes not in _LOOSEST_FIRST:
            raise ValueError(f"writes must be 'allow', 'dry_run' or 'deny', not {self.writes!r}.")

    @classmethod
    def of(
        cls,
        *,
        principal: PrincipalLike | None = None,
        agent: str | None = None,
        writes: WriteMode = "allow",
        trace_id: str | None = None,
        intent: str | None = None,
    ) -> "Caller":
        """Build one from the options that users give."""
        return cls(Principal.of(principal), agent, writes, trace_id, intent)

    @property
    def principal_id(self) -> str:
        """The scope of this caller's keys, cache entries and handles; empty with no principal."""
        return "" if self.principal is None else str(self.principal.id)

    def within(self, outer: "Caller") -> "Caller":
        """Fill what is unset from `outer`. An inner caller can tighten `writes`, but not loosen it."""
        if outer is NOBODY or self is NOBODY:
            return self if outer is NOBODY else outer
        return Caller(
            self.principal or outer.principal,
            self.agent or outer.agent,
            max(self.writes, outer.writes, key=_LOOSEST_FIRST.index),
            self.trace_id or outer.trace_id,
            self.intent or outer.intent,
            {**outer.attempts, **self.attempts},
            self.approved or outer.approved,
            self.span_id or outer.span_id,
            max(self.chain, outer.chain, key=len),
            {**outer.leases, **self.leases},
            tuple(dict.fromkeys((*outer.watchers, *self.watchers))),
        )


NOBODY = Caller()
current_caller: ContextVar[Caller] = ContextVar("reach_caller", default=NOBODY)


@contextmanager
def calling_as(caller: Caller) -> Iterator[Caller]:
    merged = caller.within(current_caller.get())
    token = current_caller.set(merged)
    try:
        yield merged
    finally:
        current_caller.reset(token)


class InContext:
    """Sets and merges the circumstances of calls."""

    _base: Caller = NOBODY

    def context(
        self,
        *,
        principal: PrincipalLike | None = None,
        agent: str | None = None,
        writes: WriteMode = "allow",
        trace_id: str | None = None,
        intent: str | None = None,
        job: str | None = None,
    ) -> AbstractContextManager[Caller]:
        """Set the circumstances of every call made inside a `with` block.

        Args:
            job: The id of a piece of work that may be run again. Each block with this id is a new attempt at
                it, in which the writes of earlier attempts are not sent again.
        """
        caller = Caller.of(principal=principal, agent=agent, writes=writes, trace_id=trace_id, intent=intent)
        return calling_as(replace(caller, attempts={f"job {job}": new_id()}) if job is not None else caller)

    def _caller(self, caller: Caller, principal: PrincipalLike | None) -> Caller:
        if principal is not None:
            caller = replace(caller, principal=Principal.of(principal))
        return caller.within(current_caller.get()).within(self._base)
