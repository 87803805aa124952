"""A catalog's versions in the store. One small head names them, so that a change is one atomic update."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.catalog.snapshots import Snapshot
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import Documents

KEPT = 50
_FORMAT = 1
_HEADS, _BODIES = "catalog", "catalog body"


@dataclass(frozen=True, slots=True)
class Version:
    """One state of the catalog. `body` is where its entries are kept, and `digest` stands for them."""

    number: int
    at: float
    by: str | None
    note: str
    tools: int
    digest: str
    body: str
    deprecated: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Head:
    """`published` is the digest of the files last published. `providers` changes whenever they do."""

    versions: list[Version] = field(default_factory=list)
    published: str = ""
    providers: str = ""

    def numbered(self, number: int) -> Version:
        for version in self.versions:
            if version.number == number:
                return version
        kept = f"{self.versions[0].number} to {self.versions[-1].number}"
        raise LookupError(f"There is no version {number}. Versions {kept} are kept.")

    def followed_by(self, like: Version, *, by: str | None, note: str) -> "Head":
        """With a version like this one on top, unless that would change nothing."""
        last = self.versions[-1] if self.versions else None
        if last and (last.digest, last.deprecated) == (like.digest, like.deprecated):
            return self
        added = replace(like, number=last.number + 1 if last else 1, at=time.time(), by=by, note=note)
        return replace(self, versions=[*self.versions, added][-KEPT:])


class Versions:
    def __init__(self, documents: Documents, name: str) -> None:
        self._documents, self._name = documents, name

    async def head(self) -> Head:
        return _head_of(await self._documents.get(_HEADS, self._name))

    async def snapshot(self, version: Version) -> Snapshot:
        body = await self._documents.get(_BODIES, version.body)
        if body is None:
            raise StoreError(f"The store has lost the entries of version {version.number}.")
        snapshot: Snapshot = body["entries"]
        return snapshot

    async def publish(self, snapshot: Snapshot, *, by: str | None, note: str, only_if_new: bool) -> Head:
        """With `only_if_new`, files that were the last to be published do not undo a later rollback."""
        digest, body = jsontext.digest(snapshot), new_id()

        def change(head: Head) -> Head:
            if only_if_new and head.published == digest:
                return head
            notices = head.versions[-1].deprecated if head.versions else {}
            kept = {tool_id: notice for tool_id, notice in notices.items() if tool_id in snapshot["tools"]}
            version = Version(0, 0, by, note, len(snapshot["tools"]), digest, body, kept)
            return replace(head.followed_by(version, by=by, note=note), published=digest)

        if change(head := await self.head()) == head:
            return head
        await self._put(body, snapshot)
        return await self.change(change, spare=body)

    async def recover(self, version: Version, snapshot: Snapshot, published: str) -> Head:
        """Put the version that is being served back into a store that has lost it, unless another was quicker."""
        await self._put(version.body, snapshot)
        return await self.change(
            lambda head: head if head.versions else Head([version], published), spare=version.body
        )

    async def _put(self, body: str, snapshot: Snapshot) -> None:
        await self._documents.update(
            _BODIES, body, lambda _: (None, {"format": _FORMAT, "entries": snapshot})
        )

    async def change(self, change: Callable[[Head], Head], *, spare: str | None = None) -> Head:
        """Atomically replace the head, and then drop the bodies that it no longer names."""

        def step(record: Any) -> tuple[tuple[Head, Head], Any]:
            new = change(old := _head_of(record))
            return (old, new), ... if new == old else {"format": _FORMAT, **asdict(new)}

        old, new = await self._documents.update(_HEADS, self._name, step)
        for body in {spare, *(v.body for v in old.versions)} - {v.body for v in new.versions}:
            if body:
                await self._documents.update(_BODIES, body, lambda _: (None, None))
        return new


def _head_of(record: Any) -> Head:
    if record is None:
        return Head()
    if record["format"] != _FORMAT:
        raise StoreError(f"The catalog is of format {record['format']}; this release reads {_FORMAT}.")
    return Head(
        [Version(**version) for version in record["versions"]], record["published"], record["providers"]
    )
