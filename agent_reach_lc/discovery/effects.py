"""Whether a tool's words say that it reads or that it changes something."""

import re
from collections.abc import Sequence
from itertools import pairwise

from agent_reach_lc.discovery.actions import READ, VERBS
from agent_reach_lc.discovery.words import is_unspaced, word_set, words_of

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
# Too common in other senses for advice. An import takes them for writes, as the other mistake costs more.
_MAY_WRITE = word_set(
    """open close push share join leave kick ban block unblock lock unlock connect disconnect exchange execute
    run trigger restart reboot shutdown kill terminate clear flush move merge import sync refresh rotate renew
    regenerate toggle subscribe follow unfollow mute unmute install deploy restore confirm logout signout
    login signin unlink grant withdraw"""
)
_ANY_WRITE = _WRITES | _MAY_WRITE
_SURELY_WRITES = _WRITES - _ALSO_NOUNS
# Where a path names a procedure, as `/chat.done` or `/jobs/7:retry` do, the method is mere transport. No list holds
# every verb, so there a read has to show itself.
_PROCEDURE = re.compile(
    r"[\w}](?::|\.(?!(?:\w{1,3}|json\w*|ya?ml|html|atom|jpeg|webp|xlsx|docx|aspx|ashx|\w+json)$))[A-Za-z]\w*$"
)
_ASKS = word_set("check checks test info status stats history health ping version metrics export download")


def changes_something(name: str, path: str, texts: Sequence[str]) -> bool:
    """For a GET in somebody else's document. `texts` are its summary and description."""
    sentences = [words for text in texts if (words := opening_words(text))] or [[""]]
    first, openings = sentences[0], [_as_command(words[0]) for words in sentences]
    in_name = tool_words(name)
    in_path = [] if path.endswith("}") else tool_words(path.rstrip("/").rpartition("/")[2])
    # A generated id starts with the method, which says nothing, as in `get_logout`.
    in_name = in_name[1:] if in_name[:1] == ["get"] else in_name
    if any(
        word in ("and", "or") and _as_command(after) in _SURELY_WRITES for word, after in pairwise(first[:3])
    ):
        return True
    if openings[0] in _READS or openings[0] == "return" or _READS.intersection(in_path + in_name[:1]):
        return False
    if writing_verb([], first) or writing_verb(in_path, []):
        return True
    if _READS.intersection(in_name + openings) or "return" in openings:
        return False
    if _PROCEDURE.search(path) and _ASKS.isdisjoint(in_path + openings):
        return True
    is_command = openings[0] in _MAY_WRITE and (
        first[0] != openings[0] or _DETERMINERS.intersection(first[1:2])
    )
    ends = in_path[-1:] + (in_name[:1] if not name.lower().startswith("get") else [])
    return bool(is_command or writing_verb(in_name[-1:], [])) or not _ANY_WRITE.isdisjoint(ends)


def opening_words(description: str) -> list[str]:
    return tool_words(_SENTENCE_END.split(_MARKUP.sub(" ", description[:500]).strip())[0])


def tool_words(text: str) -> list[str]:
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


def reading_verb(name: list[str], words: list[str]) -> str | None:
    opening = [_as_command(word) for word in words[:1]]
    if _SURELY_WRITES.intersection(map(_as_command, words)) or _WRITES.intersection(name + opening):
        return None
    if any(word == "and" and _as_command(after) in _WRITES for word, after in pairwise(words)):
        return None
    # At the end of a name, `list`, `view` or `read` is as often what is written to.
    named = [word for word in name[-1:] if word in ("search", "query", "lookup", "get")] + name[:1]
    return next((word for word in opening + named if word in _READS), None)


def writing_verb(name: list[str], words: list[str]) -> str | None:
    opening = _as_command(words[0]) if words else ""
    if opening in _READS or opening == "return":
        return None
    if opening in _WRITES and (opening not in _ALSO_NOUNS or _DETERMINERS.intersection(words[1:2])):
        return opening
    if _READS.intersection(name):
        return None
    return next((word for word in name[:1] + name[-1:] if word in _SURELY_WRITES), None)


def _as_command(word: str) -> str:
    """`deletes` as `delete`. Other forms stay, since `deleted` names no action."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return next((form for form in forms if form in _READS or form in _ANY_WRITE or form == "return"), word)
