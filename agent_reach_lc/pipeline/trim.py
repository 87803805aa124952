"""Applies `return_schema`. What it removes is gone on purpose, from error replies too."""

from dataclasses import replace
from itertools import islice
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import ReturnSchema
from agent_reach_lc.shaping.fields import WITHHELD, FieldPaths, parsed
from agent_reach_lc.shaping.misspellings import MISTYPED, Misspellings
from agent_reach_lc.shaping.projection import item_limits, limit_items, project
from agent_reach_lc.shaping.removed import removed_fields
from agent_reach_lc.shaping.stripping import Stripper
from agent_reach_lc.shaping.tokens import approximate_tokens

_MOST_TOLD = 20
_REASON_LENGTH = 300
_REASON_KEYS = frozenset(
    {"error", "errors", "message", "msg", "detail", "details", "reason", "code", "title", "description"}
    | {"errmsg", "errcode", "errormessage", "errorcode", "errordescription", "errormsg", "status"}
)


class Trimmer:
    def __init__(self, wanted: ReturnSchema) -> None:
        self._keep = FieldPaths(wanted.keep_fields) if wanted.keep_fields else None
        self._strip = Stripper(wanted.strip_fields, wanted.keep_fields) if wanted.strip_fields else None
        self._schema = wanted.json_schema
        self._misspellings = Misspellings(wanted.keep_fields or ())
        limits = {"*": wanted.max_items} if isinstance(wanted.max_items, int) else wanted.max_items or {}
        self._limits = {**item_limits(self._schema or {}), **limits}
        self.is_needed = bool(self._keep or self._strip or self._schema or self._limits)

    def apply(self, response: ReachResponse, *, is_again: bool = False) -> None:
        """`is_again` is for a result that was stripped before, where a path that matches nothing is no slip."""
        data = parsed(response.data)
        if not isinstance(data, dict | list):
            if self._strip and self._strip.strip(data) is WITHHELD:
                response.data = None
                response.doubt("not_trimmed", WITHHELD)
            elif data is not None and (self._keep or self._schema):
                response.doubt("not_trimmed", "The reply has no fields to select, so it is shown as it came.")
            return
        whole = self._strip.strip(data) if self._strip else data
        for doubt in self._misspellings.found_in(data, whole):
            response.warn(MISTYPED, doubt)
        reply, data = data, whole
        if self._schema:
            data = project(data, self._schema)
        if self._keep:
            data, found = self._keep.keep(data)
        if whole and ((self._keep and not found) or (self._schema and not _holds_a_value(data))):
            fields = (
                next((item for item in whole if isinstance(item, dict)), {})
                if isinstance(whole, list)
                else whole
            )
            listed = jsontext.shorten(", ".join(islice(fields, 50)), 200) or "none"
            response.doubt(
                "no_fields_matched", f"None of the expected fields is in the reply. Its fields: {listed}."
            )
        response.removed = removed_fields(whole, data)  # type: ignore[misc]  # It is the base class's slot.
        if self._limits:
            data, lengths = limit_items(data, self._limits)
            for path, length in lengths.items():
                where = f"`{path}`" if path else "The list"
                response.warn("items_limited", f"{where} has {length} items, and only the first are kept.")
        response.data = data
        if self._strip and not is_again:
            self._strip.finish(response, reply)

    def reason(self, data: Any, *, any_field: bool) -> str:
        """The upstream's own account of a failure, kept short."""
        data = parsed(data)
        data = self._strip.strip_all(data) if self._strip else data
        if isinstance(data, dict):
            named = {
                key: value for key, value in data.items() if key.lower().replace("_", "") in _REASON_KEYS
            }
            data = data if any_field and not (named and (self._keep or self._schema)) else named
        elif not any_field:
            data = None
        if data in (None, "", {}, []):
            return ""
        return jsontext.shorten(data if isinstance(data, str) else jsontext.dumps(data), _REASON_LENGTH)


def _holds_a_value(data: Any) -> bool:
    return any(item != {} for item in data) if isinstance(data, list) else bool(data)


def build(tool: ToolEntry, services: Services) -> Stage:
    trimmer, told = Trimmer(tool.return_schema), set[str]()

    async def trim(request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if response.error:
            # A reply that failed validation is not to be used, so only its error fields are quoted.
            reason = trimmer.reason(response.data, any_field=response.error.code != "invalid_result")
            response.data = None
            if reason:
                response.error = replace(
                    response.error, message=f"{response.error.message} It said: {reason}"
                )
        elif trimmer.is_needed:
            text = request.attempt.reply_text or jsontext.dumps_sharing_gil(response.data)
            request.untrimmed_tokens = request.untrimmed_tokens or approximate_tokens(text)
            if len(text) > jsontext.LARGE_TEXT:
                await in_thread(trimmer.apply, response)
            else:
                trimmer.apply(response)
            for code, _, message in (warning.partition(": ") for warning in response.warnings):
                if code == MISTYPED and message not in told and len(told) < _MOST_TOLD:
                    told.add(message)
                    await services.events.emit(code, request, message)
        return response

    return trim
