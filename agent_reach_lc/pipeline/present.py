"""Writes the text that the model sees, within the tool's budget. What does not fit goes behind a handle."""

from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline import handles
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.summary import summarise
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.budget import READ_TOOL, Fitted, fit
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.text import explain, header_of
from agent_reach_lc.shaping.tokens import approximate_tokens

_BINARY_KEYS = {"media_type", "bytes", "base64"}
_NO_CONTENT = "Done. The reply had no content."


def build(tool: ToolEntry, services: Services) -> Stage:
    return _Presenter(tool, services)


class _Presenter:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        self._budget, self._count = tool.return_schema.max_tokens, services.options.token_counter
        self._summarizer = services.options.summarizer if tool.return_schema.summarize else None
        self._results, self._is_paged = services.store.results, tool.paginate is not None
        # These could change the reply's value in place.
        self._may_edit = any(
            (tool.paginate, tool.adapters.response, tool.result_validation, tool.return_schema.strip_fields)
        )
        # From an MCP server, images come among other content.
        self._binary_depth = 2 if tool.endpoint.type == "mcp" else 0

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if request.stands_in_for:
            return response
        if not response.ok:
            response.text = self._within_budget(explain(response))
            return response
        raw = request.attempt.reply_text or ""
        if response.data in (None, "") and not header_of(response):
            response.text = _NO_CONTENT
        else:
            await self._write(request, response, is_large=self._is_large(response, raw))
        if request.untrimmed_tokens or len(raw) > 1.25 * len(response.text):
            before = request.untrimmed_tokens or approximate_tokens(raw)
            response.tokens_saved = max(before - approximate_tokens(response.text), 0)
        return response

    def _is_large(self, response: ReachResponse, raw: str) -> bool:
        size = len(raw) if raw and not self._is_paged else rough_length(response.data, jsontext.LARGE_TEXT)
        return size > jsontext.LARGE_TEXT

    async def _write(self, request: ReachRequest, response: ReachResponse, *, is_large: bool) -> None:
        handle, shown = request.handle or f"r{new_id()[:12]}", response.data
        as_json = self._as_it_came(request, response)

        def write() -> Fitted:
            return fit(
                shown,
                max_tokens=self._budget,
                handle=handle,
                count=self._count,
                intent=request.caller.intent,
                header=header_of(response),
                length=len(as_json) if as_json and shown is response.data else None,
            )

        shown = _without_bytes(shown, self._binary_depth)
        if is_binary := shown is not response.data:
            response.warn("binary", f"Content that is not text is not shown. Its handle is {handle}.")
        response.text, is_cut = await in_thread(write) if is_large else write()
        if not is_cut and not is_binary:
            return
        try:
            size = await handles.keep(
                self._results, handle, request.caller, response, self._budget, is_large, as_json
            )
            response.handle, request.untrimmed_tokens = handle, request.untrimmed_tokens or size
            if not self._summarizer or (shown := await self._summarised(request, response)) is None:
                return
        except StoreError:
            response.doubt(
                "not_kept", f"What is left out could not be stored, so {READ_TOOL} cannot read it."
            )
        response.text = (await in_thread(write) if is_large else write()).text

    def _as_it_came(self, request: ReachRequest, response: ReachResponse) -> str | None:
        """The reply's own text, if it is the result and is not padded, which saves writing the result out."""
        attempt = request.attempt
        if self._may_edit or response.data is not attempt.reply_json or not attempt.reply_text:
            return None
        return None if "\n" in attempt.reply_text[:200] else attempt.reply_text

    async def _summarised(self, request: ReachRequest, response: ReachResponse) -> Any:
        """The result with its long text summarised, if it is one text or has one field that is most of it."""
        data = response.data
        fields = data if isinstance(data, dict) else {"": data}
        key = max(
            fields, key=lambda name: len(fields[name]) if isinstance(fields[name], str) else 0, default=""
        )
        text = fields.get(key)
        is_binary = fields.keys() == _BINARY_KEYS
        if is_binary or not isinstance(text, str) or approximate_tokens(text) < self._budget * 0.75:
            return None
        made = await summarise(self._summarizer, text, max_tokens=self._budget, intent=request.caller.intent)
        if made is None or self._count(made[0]) > self._budget * 0.75:
            return None
        summary, covered = made
        subject = f"`{key}`" if isinstance(data, dict) else "This"
        part = "" if covered == len(text) else f"the first {covered} of "
        note = (
            f"summary: {subject} is a model's summary of {part}{len(text)} characters, and may be wrong. "
            f"For the original, call {READ_TOOL} with the handle {response.handle}."
        )
        response.warnings.append(note)
        return {**data, key: summary} if isinstance(data, dict) else summary

    def _within_budget(self, text: str) -> str:
        while len(text) * 3 > self._budget and self._count(text) > self._budget:
            # The next step is at the end, so the middle goes.
            keep = len(text) * 2 // 5
            text = f"{text[:keep]}…{text[-keep:]}"
        return jsontext.encodable(text)


def _without_bytes(value: Any, depth: int) -> Any:
    """The very same object, if it holds no binary content down to this depth."""
    if type(value) is dict and value.keys() == _BINARY_KEYS:
        return {"media_type": value["media_type"], "bytes": value["bytes"]}
    if not depth or type(value) not in (dict, list):
        return value
    items = list(value.values()) if type(value) is dict else value
    shown = [_without_bytes(item, depth - 1 if type(value) is dict else 0) for item in items]
    if all(new is old for new, old in zip(shown, items, strict=True)):
        return value
    return dict(zip(value, shown, strict=True)) if type(value) is dict else shown
