"""Turns the content of a batch of spans into JSON that is safe to keep."""

import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.redaction import Redactor, redactor_for
from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.tracing.scrubbing import MAX_TEXT, Hider, as_json, clipped, inert, mask
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.tracing.spans import OpenSpan, Run

MAX_ECHOES = 1000
"""The values of one run that are looked for outside their own fields."""
_NOTHING = b"{}"
_UNKEPT = b'{"error":"[Its content could not be kept.]"}'
_WITHOUT_FIELDS = {"tools", "replay", "waits"}
_RECORDS = {"caller", "request", "replies", "served"}
_FEW = 16
_WORD = re.compile(rb"[A-Za-z0-9]+")
_echo_redactor = lru_cache(maxsize=16)(Redactor)


class Scrubber:
    def __init__(self, settings: Tracing) -> None:
        self._settings, self._hider = settings, Hider(settings.hide)

    def scrub(self, spans: Sequence[OpenSpan], secrets: tuple[str, ...]) -> list[bytes]:
        if not self._settings.content:
            return [_NOTHING] * len(spans)
        try:
            return self._scrubbed(spans, secrets)
        except Exception:
            # Content may be anything, and one span's must not cost the others theirs.
            half = len(spans) // 2
            return (
                self.scrub(spans[:half], secrets) + self.scrub(spans[half:], secrets) if half else [_UNKEPT]
            )

    def _scrubbed(self, spans: Sequence[OpenSpan], secrets: tuple[str, ...]) -> list[bytes]:
        texts = [self._written(span) for span in spans]
        everything = b"\n".join(texts)
        # Fields first, in every span, so that their values are known wherever else in the run they are.
        found: dict[Run, set[str]] = {}
        for run, attributes in {span.run: span.attributes for span in spans if span.attributes}.items():
            # `bind` puts these into URLs, under other names or none.
            found[run] = self._hidden_in(dict(attributes))
        for n, span in enumerate(spans) if self._hider.may_apply(everything) else ():
            if self._hider.may_apply(texts[n]):
                texts[n] = self._without_fields(span, texts[n], found.setdefault(span.run, set()))
        for run, met in found.items():
            run.hidden += tuple(sorted(met - {*run.hidden}))[: max(MAX_ECHOES - len(run.hidden), 0)]
        if secrets and not redactor_for(secrets).finds(everything.decode()):
            secrets = ()
        for n, span in enumerate(spans):
            for values in (secrets, span.run.secrets):
                texts[n] = _without_values(texts[n], redactor_for(values)) if values else texts[n]
            if echoes := span.run.hidden and _possibly_in(texts[n], span.run.hidden):
                texts[n] = _without_values(texts[n], _echo_redactor(echoes))
            if len(texts[n]) > MAX_TEXT and not self._settings.replay:
                texts[n] = as_json(clipped(jsontext.loads(texts[n].decode())))
        return texts

    def message(self, text: str, arguments: Any) -> str:
        """Text about a call, for a log. A service's reason may quote hidden fields, or the values that it was sent."""
        found = self._hidden_in(arguments)
        masked = self._hider.masked(jsontext.encodable(text), found)
        return Redactor(_possibly_in(masked.encode(), tuple(found))).text(masked)

    def _hidden_in(self, value: Any) -> set[str]:
        found: set[str] = set()
        if self._hider.may_apply(written := as_json(inert(value))):
            self._hider.masked(jsontext.loads(written.decode()), found)
        return found

    def _written(self, span: OpenSpan) -> bytes:
        # A call's content is JSON of our own making. Any other span's is the user's.
        content = span.content.copy() if span.kind == "call" else inert(span.content)
        if not self._settings.replay:
            if span.is_sealed:
                return _NOTHING
            content.pop("caller", None)
        elif span.is_local_root:
            content["replay"] = {"hide": self._settings.hide}
        if span.kind == "model" and (tools := span.content.get("tools")):
            named = {definition_of(tool)[0]: tool for tool in tools}
            content["tools"] = list(named)
            if self._settings.replay:
                content["tools"] = {name: _fingerprint(tool) for name, tool in named.items()}
        return as_json(content)

    def _without_fields(self, span: OpenSpan, text: bytes, found: set[str]) -> bytes:
        content = jsontext.loads(text.decode())
        if span.name == READ_TOOL and "output" in content and not span.facts.get("own"):
            # A query can lift a field's values out from under its name.
            query = str(content.get("input", {}).get("query") or "")
            if any(map(self._hider.is_hidden, re.findall(r"[\w-]+", query))):
                with contextlib.suppress(ValueError):
                    content["output"] = jsontext.loads(content["output"])
                content["output"] = mask(content["output"], found)
        for side in content.keys() - _WITHOUT_FIELDS:
            is_record = span.kind == "model" or side in _RECORDS
            content[side] = (self._hider.in_record if is_record else self._hider.masked)(content[side], found)
        return as_json(content)


def _possibly_in(text: bytes, values: tuple[str, ...]) -> tuple[str, ...]:
    """Those whose every word is there. Searching a long prompt for each of a thousand values takes seconds."""
    if len(values) <= _FEW:
        return values
    words = b" ".join(set(_WORD.findall(text)))
    return tuple(value for value in values if all(word in words for word in _WORD.findall(value.encode())))


def _without_values(text: bytes, redactor: Redactor) -> bytes:
    decoded = text.decode()
    if not redactor.finds(decoded):
        return text
    return as_json({side: redactor.value(value) for side, value in jsontext.loads(decoded).items()})


def definition_of(tool: Any) -> tuple[str, Any, Any]:
    """A tool's name, description and schema, in whichever provider's form it was offered."""
    if not isinstance(tool, dict):
        return str(getattr(tool, "name", type(tool).__name__)), None, None
    tool = tool.get("function") or tool
    schema = tool.get("parameters") or tool.get("input_schema")
    return str(tool.get("name") or tool.get("type") or "tools"), tool.get("description"), schema


def _fingerprint(tool: Any) -> str:
    return jsontext.digest(jsontext.loads(as_json(inert(definition_of(tool))).decode()))[:8]
