"""HTTP tools whose words disagree with what their method implies."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from agent_reach_lc.discovery.actions import READ, VERBS
from agent_reach_lc.discovery.words import is_unspaced, word_set, words_of
from agent_reach_lc.lint.advice import Advice
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import ToolEntry

_READS = word_set(f"{VERBS[READ]} calculate compute estimate preview 计算 预览")
_WRITES = word_set(" ".join(verbs for action, verbs in VERBS.items() if action != READ)) | word_set(
    "set reset upload save archive invite assign transfer mark 设置 重置 上传 保存 转账"
)
# `Purchase history` and `Start time` do nothing; `Purchase a ticket` does.
_ALSO_NOUNS = word_set(
    """purchase pay refund change update edit start stop register resume decline set archive invite transfer
    mark upload"""
)
_DETERMINERS = word_set("a an the all one this your")
_BEFORE_MAIN_VERB = re.compile("(?:用于|用来|批量|(?:根据|按|通过|为|向|给)[^以]*)?")
_NOUN_ENDING = re.compile("的|记录|历史|状态|列表|时间|详情|原因|方式|日志")
_CHINESE_VERB = re.compile("|".join(sorted(filter(is_unspaced, _READS | _WRITES))))
_MARKUP = re.compile(r"<[^<>]*>")
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？\n]")


def doubtful_effects(tools: Iterable[ToolEntry]) -> Iterator[Advice]:
    for tool in tools:
        if tool.read_only is not None or not isinstance(tool.endpoint, HttpEndpoint):
            continue
        method = tool.endpoint.method
        sentence = _SENTENCE_END.split(_MARKUP.sub(" ", tool.description[:500]).strip())[0]
        name, words = _words(tool.tool_id), _words(sentence)
        if method == "POST" and (verb := _reading_verb(name, words)):
            yield Advice(
                "post-looks-like-read",
                tool.tool_id,
                f'It is a POST, and so counts as a write, but "{verb}" suggests that it only reads. If so, set '
                "`read_only: true`, so that it can be retried and cached. If not, set `read_only: false`.",
            )
        elif tool.is_read and (verb := _writing_verb(name, words)):
            yield Advice(
                "get-looks-like-write",
                tool.tool_id,
                f'It is a {method}, and so is retried freely, but "{verb}" suggests that it changes something. '
                "If so, set `read_only: false`. If not, set `read_only: true`.",
            )


def _words(text: str) -> list[str]:
    """The words of a text. Chinese gives its verbs, and its whole run first unless one of them leads it."""
    words: list[str] = []
    for word in words_of(text):
        if not is_unspaced(word):
            words.append(word)
            continue
        verbs = [verb for verb in _CHINESE_VERB.finditer(word) if not _NOUN_ENDING.match(word, verb.end())]
        if not (verbs and _BEFORE_MAIN_VERB.fullmatch(word, 0, verbs[0].start())):
            words.append(word)
        words += [verb[0] for verb in verbs]
    return words


def _reading_verb(name: list[str], words: list[str]) -> str | None:
    opening = [_as_command(word) for word in words[:1]]
    if (_WRITES - _ALSO_NOUNS).intersection(map(_as_command, words)) or _WRITES.intersection(name + opening):
        return None
    if any(word == "and" and _as_command(after) in _WRITES for word, after in pairwise(words)):
        return None
    # At the end of a name, `list`, `view` or `read` is as often what is written to.
    named = [word for word in name[-1:] if word in ("search", "query", "lookup", "get")] + name[:1]
    return next((word for word in opening + named if word in _READS), None)


def _writing_verb(name: list[str], words: list[str]) -> str | None:
    opening = _as_command(words[0]) if words else ""
    if opening in _READS or opening == "return":
        return None
    if opening in _WRITES and (opening not in _ALSO_NOUNS or _DETERMINERS.intersection(words[1:2])):
        return opening
    if _READS.intersection(name):
        return None
    return next((word for word in name[:1] + name[-1:] if word in _WRITES - _ALSO_NOUNS), None)


def _as_command(word: str) -> str:
    """`deletes` as `delete`. Other forms stay, since `deleted` names no action."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return next((form for form in forms if form in _READS or form in _WRITES or form == "return"), word)
