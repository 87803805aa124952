"""Notices that a registry's files have changed. It polls, which also works on network and container mounts."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from agent_reach_lc.registry.sources import Source

_SUFFIXES = (".yaml", ".yml", ".json")


def anchored(source: Source) -> Source:
    """The source with absolute paths, which a later change of working folder leaves alone."""
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().absolute()
    return [anchored(inner) for inner in source] if isinstance(source, list | tuple) else source


def paths_in(source: Source) -> Iterator[Path]:
    if isinstance(source, Path):
        yield source
    elif isinstance(source, list):
        for inner in source:
            yield from paths_in(inner)


class FileWatch:
    def __init__(self, source: Source) -> None:
        self._paths = list(paths_in(source))
        self._loaded = self._seen = self._state()

    def has_settled_change(self) -> bool:
        """True once for each change, when two looks in a row agree, so that a half-saved file is passed over."""
        before, self._seen = self._seen, self._state()
        if before != self._seen or self._seen == self._loaded:
            return False
        self._loaded = self._seen
        return True

    def forget(self) -> None:
        """Report the present state again."""
        self._loaded = {}

    def _state(self) -> dict[Path, tuple[int, int, int]]:
        state = {}
        for path in self._paths:
            for file in _files_in(path) if path.is_dir() else [path]:
                with contextlib.suppress(OSError):
                    found = file.stat()
                    state[file] = (found.st_ino, found.st_mtime_ns, found.st_size)
        return state


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES))
