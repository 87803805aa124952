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
from agent_reach_lc.shaping.budget import READ_TOOL, Fitted, fit, whole_text
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.shaping.text import explain, header_of
from agent_reach_lc.shaping.tokens import approximate_tokens

_LARGE = jsontext.LARGE_TEXT
_BINARY_KEYS = {"media_type", "bytes", "base64"}
_NO_CONTENT = "Done. The reply had no content."


def build(tool: ToolEntry, services: Services) -> Stage:
    return _Presenter(tool, services)


class _Presenter:
    def __init__(self, tool: ToolEntry, services: Services) -> None:
        self._budget, self._count = tool.return_schema.max_tokens, services.options.token_counter
        self._summarizer = services.options.summarizer if tool.return_schema.summarize else None
        self._results, self._bound = services.store.results, tool.bind

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if request.stands_in_for:
            return response
        if not response.ok:
            response.text = self._within_budget(explain(response))
            return response
        data, header = response.data, header_of(response)
        is_binary = type(data) is dict and data.keys() == _BINARY_KEYS
        if not header and (data is None or data == ""):
            response.text = _NO_CONTENT
        elif not is_binary and (text := whole_text(data, self._budget, self._count, header)) is not None:
            response.text = text
        else:
            await self._cut(request, response, is_binary)
        raw = request.attempt.reply_text or ""
        if request.untrimmed_tokens or len(raw) > 1.25 * len(response.text):
            before = request.untrimmed_tokens or approximate_tokens(raw)
            response.tokens_saved = max(before - approximate_tokens(response.text), 0)
        return response

    async def _cut(self, request: ReachRequest, response: ReachResponse, is_binary: bool) -> None:
        handle, data = f"r{new_id()[:12]}", response.data
        is_large = rough_length(data, _LARGE) > _LARGE
        try:
            size = await handles.keep(self._results, handle, request.caller, response, self._budget, is_large)
            response.handle, request.untrimmed_tokens = handle, request.untrimmed_tokens or size
        except StoreError:
            response.doubt(
                "not_kept", f"What is left out could not be stored, so {READ_TOOL} cannot read it."
            )
        header = header_of(response)
        if is_binary:
            data = {"media_type": data["media_type"], "bytes": data["bytes"]}
            header = _noted(
                response, f"binary: The content is not text, so it is not shown. Its handle is {handle}."
            )
        elif (
            self._summarizer and response.handle and (summarised := await self._summarised(request, response))
        ):
            data, header = summarised
        asked = [value for name, value in request.given_arguments.items() if name not in self._bound]
        intent = " ".join(
            [request.caller.intent or "", *(v[:200] for v in asked if isinstance(v, str))]
        ).strip()

        def write() -> Fitted:
            return fit(
                data, max_tokens=self._budget, handle=handle, count=self._count, intent=intent, header=header
            )

        response.text = (await in_thread(write) if is_large else write()).text

    async def _summarised(self, request: ReachRequest, response: ReachResponse) -> tuple[Any, Any] | None:
        """The result with its long text summarised, if it is one text or has one field that is most of it."""
        data = response.data
        fields = data if isinstance(data, dict) else {"": data}
        key = max(
            fields, key=lambda name: len(fields[name]) if isinstance(fields[name], str) else 0, default=""
        )
        text = fields.get(key)
        if not isinstance(text, str) or approximate_tokens(text) < self._budget * 0.75:
            return None
        made = await summarise(self._summarizer, text, max_tokens=self._budget, intent=request.caller.intent)
        if made is None:
            return None
        summary, covered = made
        subject = f"`{key}`" if isinstance(data, dict) else "This"
        part = "" if covered == len(text) else f"the first {covered} of "
        note = (
            f"summary: {subject} is a model's summary of {part}{len(text)} characters, and may be wrong. "
            f"For the original, call {READ_TOOL} with the handle {response.handle}."
        )
        response.warnings.append(note)
        shown = {**data, key: summary} if isinstance(data, dict) else summary
        header = header_of(response)
        if whole_text(shown, self._budget, self._count, header) is None and not isinstance(data, dict):
            response.warnings.pop()
            return None
        return shown, header

    def _within_budget(self, text: str) -> str:
        while len(text) * 3 > self._budget and self._count(text) > self._budget:
            # The next step is at the end, so the middle goes.
            keep = len(text) * 2 // 5
            text = f"{text[:keep]}…{text[-keep:]}"
        return jsontext.encodable(text)


def _noted(response: ReachResponse, note: str) -> dict[str, Any] | None:
    response.warnings.append(note)
    return header_of(response)
