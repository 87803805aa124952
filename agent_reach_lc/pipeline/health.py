"""Marks a result that is empty, garbled or an error page, so that it is not passed on as a good one."""

import re
from itertools import islice
from typing import Any

from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry

_SAMPLE = 4000
_SHORT = 200
# Replacement and control characters, and UTF-8 that was read as Latin-1 or GBK.
_GARBLED = re.compile(r"[\ufffd\x00-\x08\x0e-\x1a]|[\xc2-\xf4][\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]|锟斤拷")
_TROUBLE = (
    r"internal server error|bad gateway|service (is )?(temporarily )?unavailable|gateway time-?out|access denied"
    r"|too many requests|(under|down for) maintenance|(an? )?(unexpected )?error (has )?occurred"
    r"|something went wrong|try again later|traceback \(most recent call last\)"
    r"|稍后[再重]试|系统(繁忙|异常|错误|维护)|服务(器)?(暂时)?(不可用|异常|错误|繁忙)|暂时无法"
)
_TROUBLED_TEXT = re.compile(_TROUBLE, re.IGNORECASE)
_PAGE_HEADING = re.compile(r"<(?:title|h1)[^<>]{0,200}>([^<]{0,200})", re.IGNORECASE)
_TROUBLED_HEADING = re.compile(
    rf"\W*((http |error )?[45]\d\d\b(?! \w+ \w+ \w+ \w)|(error|(page )?not found|forbidden|(sign|log) ?in|登录)\W*$"
    rf"|just a moment|attention required|.{{0,30}}({_TROUBLE}))",
    re.IGNORECASE,
)


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if not tool.health_check:
        return None
    expects_content = tool.is_read and getattr(tool.endpoint, "method", None) != "HEAD"

    async def health(request: ReachRequest, call: Next) -> ReachResponse:
        response = await call(request)
        if response.status == "success":
            may_be_empty = not expects_content or (
                response.upstream and response.upstream.status in (204, 205)
            )
            if flaw := flaw_of(response.data, request.attempt.reply_text, may_be_empty=bool(may_be_empty)):
                accepted = "" if tool.is_read else " The write was accepted; do not send it again."
                response.doubt("low_quality", f"The reply {flaw}, so do not rely on it.{accepted}")
        return response

    return health


def flaw_of(data: Any, raw: str | None, *, may_be_empty: bool) -> str | None:
    if data is None or data == {} or (isinstance(data, str) and not data[:_SAMPLE].strip()):
        return None if may_be_empty else "is empty"
    is_text = isinstance(data, str)
    sample = (raw or (data if is_text else ""))[:_SAMPLE]
    if (is_text or not sample.isascii()) and _is_garbled(sample):
        return "is garbled"
    if not is_text:
        return None
    if any(_TROUBLED_HEADING.match(found[1].strip()) for found in islice(_PAGE_HEADING.finditer(sample), 2)):
        return "is an error page"
    is_short = len(data) <= _SHORT or data.startswith("Traceback")
    return "reads like an error message" if is_short and _TROUBLED_TEXT.search(data[:_SHORT]) else None


def _is_garbled(sample: str) -> bool:
    marks = len(_GARBLED.findall(sample))
    return marks >= 3 and marks * 50 > len(sample)
