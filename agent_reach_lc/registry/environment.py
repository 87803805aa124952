"""Fills `${VAR}` and `${VAR:-default}` from the environment. `$${` is a literal `${`."""

import os
import re
from typing import Any

from agent_reach_lc.errors import Problem
from agent_reach_lc.redaction import SENSITIVE_NAME
from agent_reach_lc.registry.nodes import MAX_DEPTH, ListNode, MapNode, Place, is_api_document, to_python

_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-((?:[^{}]|\{[^{}]*\})*))?\}")


class Environment:
    def __init__(self, problems: list[Problem]) -> None:
        self._problems = problems
        self.secrets: set[str] = set()
        """The values of variables whose names mark them as secret."""
        self.unset: set[Place] = set()

    def expand(self, node: Any, place: Place, depth: int = 0) -> Any:
        """A filled copy, which shares nothing, so that later steps may change parts that an alias repeats."""
        if isinstance(node, str):
            return self._fill(node, place) if "${" in node else node
        if depth > MAX_DEPTH:
            self._problems.append(place.problem(f"Aliases nest it more than {MAX_DEPTH} levels deep."))
            return None
        if isinstance(node, MapNode):
            if is_api_document(node):
                return to_python(node)
            mapping = node.clone()
            for key, inner in node.items():
                mapping[key] = self.expand(inner, node.places[key], depth + 1)
            return mapping
        if isinstance(node, ListNode):
            items = ListNode(node.place)
            for item, where in zip(node, node.places, strict=True):
                items.add(self.expand(item, where, depth + 1), where)
            return items
        return node

    def _fill(self, text: str, place: Place) -> str:
        def value_of(match: re.Match[str]) -> str:
            name, default = match.groups()
            if name is None:
                return "${"
            value = os.environ.get(name)
            if not value and default is not None:
                return self._fill(default, place)
            if value is None:
                self.unset.add(place)
                message = f"The variable {name} is not set. Set it, or write ${{{name}:-default}}."
                message += f" For an argument, write {{{name}}}." if name.islower() else ""
                self._problems.append(place.problem(message))
                return name
            named_secret = SENSITIVE_NAME.search(name) and len(value) >= 8
            if named_secret or (name.upper().endswith("KEY") and len(value) >= 16):
                self.secrets.add(value)
            return value

        return _VARIABLE.sub(value_of, text)
