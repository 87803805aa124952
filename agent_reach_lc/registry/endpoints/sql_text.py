"""Reads as much of an SQL statement as a tool needs: its `:name` parameters, and whether it only selects."""

import re
from typing import Any

from agent_reach_lc.registry.endpoints.base import object_schema

_PARTS = re.compile(
    r"""
      (?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<quoted> (?<!\w)[eE]'(?:[^'\\]|\\.|'')*+' | '[^']*' | "[^"]*" | `[^`]*`
                | (?<![\w$])\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z) )
    | (?<![:\w]):(?P<name>[^\W\d]\w*)
    | [:;]
    """,
    re.VERBOSE | re.DOTALL,
)
_SELECTS = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)
_CHANGES = re.compile(r"(?<![:.\w])(insert|update|delete|merge|into|for\s+(key\s+)?share)\b", re.IGNORECASE)
_CONTROLS = re.compile(r"\s*(begin|start|commit|end|rollback|abort|savepoint|release)\b", re.IGNORECASE)
_ASSIGNMENTS = re.compile(r"\bset\b(.*)", re.IGNORECASE | re.DOTALL)
_LIST_IN_BRACKETS = re.compile(r"\b(in)\s*\(\s*(:\w+)\s*\)", re.IGNORECASE)
_LIST = re.compile(r"\b(not\s+)?in\s+(:\w+)", re.IGNORECASE)
_NULL_TEST = re.compile(
    r"((?:\(|\b(?:where|and|or|not|when|on|having)\b)\s*):(\w+)(?=\s+is\s+(?:not\s+)?null\b)", re.IGNORECASE
)
IS_ABSENT = "__is_absent"
"""Ends the name of a parameter that is 1 if the one before it is null, and otherwise 0."""
_ANY_VALUE = {"type": ["string", "number", "boolean"]}
_CASTS: list[tuple[str, dict[str, Any]]] = [
    (r"(small|big)?int(eger|[248])?\b", {"type": "integer"}),
    (r"real|float|double", {"type": "number"}),
    (r"numeric|decimal", {"type": ["number", "string"]}),
    (r"bool", {"type": "boolean"}),
    (r"date\b", {"type": "string", "format": "date"}),
    (r"uuid", {"type": "string", "format": "uuid"}),
    (r"bytea|blob", {"type": "string", "contentEncoding": "base64", "description": "In base64."}),
    (r"json", {}),
    (r"", {"type": "string"}),
]


class Statement:
    def __init__(self, query: str) -> None:
        """Raises `ValueError`."""
        self.names: list[str] = []
        code: list[str] = []
        escaped: list[str] = []
        position = 0
        for part in _PARTS.finditer(query):
            between, position = query[position : part.start()], part.end()
            code += [between, " " if part["comment"] else "_" if part["quoted"] else part[0]]
            escaped += [
                between,
                part[0] if part["name"] else "" if part[0] == ";" else part[0].replace(":", r"\:"),
            ]
            if part["name"] and part["name"] not in self.names:
                self.names.append(part["name"])
        self._code = _LIST_IN_BRACKETS.sub(r"\1 \2 ", "".join(code) + query[position:]).rstrip("; \t\r\n")
        text = _LIST_IN_BRACKETS.sub(r"\1 \2 ", "".join(escaped) + query[position:])
        self.tested = {name for _, name in _NULL_TEST.findall(text)}
        """Parameters in `:name IS NULL`. There PostgreSQL cannot tell a type, and a list cannot stand."""
        self.text = _NULL_TEST.sub(rf"\1NULLIF(:\2{IS_ABSENT}, 1)", text)
        """For SQLAlchemy's `text`, which would take a colon in a literal or a comment for a parameter."""
        if not self._code.strip():
            raise ValueError("The query is empty.")
        if ";" in self._code or _CONTROLS.match(self._code):
            raise ValueError("Give one statement. It runs in a transaction of its own.")
        self.only_selects = bool(_SELECTS.match(self._code)) and not _CHANGES.search(self._code)
        self.lists = {name for name in self.names if self._has(rf"\bin\s+:{name}\b")}
        """Parameters that follow IN."""

    def text_with_arrays(self) -> str:
        """With each list as one array, which has a type even when it is empty."""
        return _LIST.sub(lambda found: f"{'<> ALL' if found[1] else '= ANY'}({found[2]})", self.text)

    def assigned(self) -> list[str]:
        """Parameters that a SET puts straight into a column, where an absent one would wipe it."""
        clause = _ASSIGNMENTS.search(self._code)
        pattern = r"(?:^|,)\s*[\w.]+\s*=\s*(?:cast\s*\(\s*)?:(\w+)"
        return re.findall(pattern, clause[1], re.IGNORECASE) if clause else []

    def arrays(self) -> set[str]:
        """Parameters that the statement uses as SQL arrays. Any other list is JSON."""
        return {name for name in self.names if self._schema_of(name).get("type") == "array"}

    def parameters(self) -> dict[str, Any]:
        needed = self.lists - self.tested
        required = [name for name in self.names if name in needed or not self._expects_null(name)]
        return object_schema({name: dict(self._schema_of(name)) for name in self.names}, required)

    def _has(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self._code, re.IGNORECASE)

    def _expects_null(self, name: str) -> bool:
        value = rf"(cast\s*\(\s*:{name}\s+as\s[^()]+\)|:{name}\b(::\w+(\[\])?)?)"
        return bool(self._has(rf"{value}\s+is\s+(not\s+)?null|\b(coalesce|ifnull)\s*\(\s*{value}\s*,"))

    def _schema_of(self, name: str) -> dict[str, Any]:
        cast = self._has(rf":{name}(?:\s*::\s*|\s+as\s+(?=[\w\s\[\]]+[()]))(\w+)(\[\])?")
        if cast and (cast[0].count(":") > 1 or self._has(rf"cast\s*\(\s*:{name}\b")):
            schema = next(schema for kind, schema in _CASTS if re.match(kind, cast[1].lower()))
            return {"type": "array", "items": schema} if cast[2] else schema
        if name in self.lists or self._has(rf"\b(any|all)\s*\(\s*:{name}\b"):
            return {"type": "array", "items": _ANY_VALUE}
        if self._has(rf"\b(limit|offset|fetch\s+(first|next))[\s(]+(coalesce\s*\(\s*)?:{name}\b"):
            return {"type": "integer", "minimum": 0}
        return {"type": "string"} if self._has(rf"\bi?like\s+:{name}\b") else _ANY_VALUE
