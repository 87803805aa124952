"""Writes places in a result as JMESPath, so that whatever a text names can be queried."""

import re

from agent_reach_lc.jsontext import dumps

ROOT = "@"

_BARE_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLAIN_PATH = re.compile(r'(?:\w|\.|\[\d+\]|"(?:[^"\\]|\\.)*+")++')


def quoted(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else dumps(key)


def child(path: str, step: str | int) -> str:
    """The path of a key or an index below `path`."""
    return extend(path, f"[{step}]" if isinstance(step, int) else quoted(step))


def extend(path: str, rest: str) -> str:
    if path == ROOT or rest == ROOT:
        return rest if path == ROOT else path
    return path + rest if rest.startswith("[") else f"{path}.{rest}"


def within(query: str, path: str) -> str:
    """A query for `path` inside the result of any other query."""
    if query == ROOT or path == ROOT or _PLAIN_PATH.fullmatch(query):
        return extend(query, path)
    # Only a pipe ends a projection.
    return f"{query} | {path}"
