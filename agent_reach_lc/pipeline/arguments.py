"""Turns what a model wrote into arguments that fit the schema, or says how to correct them."""

import math
from collections.abc import Mapping
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Principal
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.schemas.alternatives import Alternatives, Schema, is_open
from agent_reach_lc.schemas.faults import faults_of
from agent_reach_lc.schemas.repair import repair, with_defaults
from agent_reach_lc.schemas.validation import compile_schema, summarise
from agent_reach_lc.templates import ABSENT, lookup

MAX_DEPTH = 64
MAX_CHARACTERS = 8 * 1024 * 1024


class BadArguments(Exception):
    def __init__(self, message: str, code: str = "invalid_arguments") -> None:
        self.message, self.code = message, code


class ArgumentChecker:
    def __init__(
        self,
        schema: Schema,
        *,
        aliases: Mapping[str, str] | None = None,
        bind: Mapping[str, str] | None = None,
        apply_defaults: bool = True,
    ) -> None:
        self._schema, self._aliases, self._bind = schema, aliases or {}, bind or {}
        self._validator = compile_schema(schema)
        self._alternatives = Alternatives(schema)
        form = self._alternatives.object_form(schema)
        self._declared = form.get("properties", {})
        self._is_open = is_open(form)
        self._has_defaults = apply_defaults and '"default":' in jsontext.dumps(schema)

    def check(self, written: Any, principal: Principal | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments before defaults and after. Raises `BadArguments`."""
        given = self._named(_as_json_object(written))
        found = self._unknown(given)
        for name in given.keys() - self._declared.keys() if found and not self._is_open else ():
            del given[name]
        given.update(self._bound(principal))
        arguments = self._filled(given)
        if not self._validator.is_valid(arguments):
            given = _as_json_object(repair(given, self._schema, self._alternatives))
            arguments = self._filled(given)
            if not self._validator.is_valid(arguments):
                found += faults_of(arguments, self._validator, self._alternatives)
        if found:
            raise BadArguments(summarise(found))
        for name, value in arguments.items():
            # JSON Schema takes 3.0 for an integer, but in a URL a server does not.
            if type(value) is float and not self._alternatives.admits(self._declared.get(name), "number"):
                arguments[name] = int(value)
        return given, arguments

    def _named(self, given: dict[str, Any]) -> dict[str, Any]:
        for alias, name in self._aliases.items():
            if alias in given:
                value = given.pop(alias)
                if given.get(name) is None:
                    given[name] = value
                elif value is not None and value != given[name]:
                    raise BadArguments(f"`{alias}` is another name for `{name}`, and they differ. Give one.")
        return given

    def _unknown(self, given: dict[str, Any]) -> list[str]:
        bound = self._bind
        found = [f"`{name}` is set by the system. Leave it out." for name in bound if name in given]
        for name in given if not self._is_open else ():
            if name not in self._declared and len(found) <= 5:
                offered = [known for known in self._declared if known not in bound]
                listed = f" It takes {jsontext.shorten(', '.join(offered), 300) or 'no arguments'}."
                hint = did_you_mean(name, offered) or listed
                found.append(f"`{jsontext.shorten(name, 60)}` is not an argument of this tool.{hint}")
        return found

    def _bound(self, principal: Principal | None) -> dict[str, Any]:
        values = {}
        for name, source in self._bind.items():
            value = lookup(principal.as_dict() if principal else {}, source.removeprefix("principal."))
            if value is ABSENT or value in (None, "", [], ()):
                # Sent without it, the call could return everyone's rows.
                raise BadArguments(
                    f"This tool needs {source}, which the caller does not have.", "access_denied"
                )
            wants_text = type(value) is int and not self._alternatives.admits(self._declared[name], "integer")
            values[name] = str(value) if wants_text else jsontext.plain(value)
        return values

    def _filled(self, given: dict[str, Any]) -> dict[str, Any]:
        filled: dict[str, Any] = (
            with_defaults(given, self._schema, self._alternatives) if self._has_defaults else dict(given)
        )
        return filled


def _as_json_object(written: Any) -> dict[str, Any]:
    """A copy in plain JSON values, within the limits."""
    try:
        if isinstance(written, str):
            written = jsontext.loads(written.strip() or "{}")
        if not isinstance(written, Mapping | None):
            raise ValueError
    except ValueError:
        raise BadArguments("The arguments must be a JSON object.") from None
    try:
        return dict(_Copier().copy(dict(written or {}), 0))
    except ValueError as error:
        raise BadArguments(f"The arguments are not valid JSON values: {error}.") from None


class _Copier:
    size = 0

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self.size += len(value) + 8 if kind is str else 8
        if self.size > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise BadArguments(
                f"The arguments are over {MAX_CHARACTERS >> 20} MB or {MAX_DEPTH} levels deep."
            )
        if kind is str:
            return value if value.isascii() else value.encode().decode()
        if kind is dict:
            return {self.copy(str(key), depth): self.copy(inner, depth + 1) for key, inner in value.items()}
        if kind is list:
            return [self.copy(item, depth + 1) for item in value]
        if kind is float and not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON number")
        if kind in (int, float, bool) or value is None:
            return value
        return self.copy(jsontext.plain(value), depth)


def checker_of(tool: ToolEntry) -> ArgumentChecker:
    return ArgumentChecker(
        tool.parameters, aliases=tool.aliases, bind=tool.bind, apply_defaults=tool.apply_defaults
    )


def build(tool: ToolEntry, services: Services) -> Stage:
    checker = checker_of(tool)

    async def arguments(request: ReachRequest, call: Next) -> ReachResponse:
        try:
            request.given_arguments, request.arguments = checker.check(
                request.arguments, request.caller.principal
            )
        except BadArguments as error:
            return ReachResponse.failure(error.code, error.message)
        return await call(request)

    return arguments
