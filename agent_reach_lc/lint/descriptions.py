"""Descriptions that give a search, or a model, too little to go on."""

import re
from collections.abc import Iterable, Iterator, Mapping

from agent_reach_lc.discovery.words import is_telling, is_unspaced, stem_of, words_of
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.lint.advice import Advice
from agent_reach_lc.registry.entries import ToolEntry

_FILLER = """stuff data item object record value result input output request operation action run execute perform
    process handle manage work helper utility endpoint method wrapper general generic misc miscellaneous useful
    simple basic internal main test description list search query read create add update delete remove send
    数据 信息 内容 结果 请求 操作 调用 执行 处理 管理 工具 接口 服务 函数 方法 功能 通用 辅助 相关 各种 一些 一个
    这个 这是 用于 用来 进行 东西 事情 业务 测试 描述 查询 获取 搜索 创建 添加 更新 修改 删除 发送"""
# Words that a stemmer would join to filler, as it joins `provider` to `provide`.
_NOUN_ENDINGS = ("er", "ers", "ance", "ity")
_FILLER_STEMS = frozenset(map(stem_of, _FILLER.split()))
_CHINESE_FILLER = re.compile("|".join([*filter(is_unspaced, _FILLER.split()), "[的和与做]"]))
_PLACEHOLDER = re.compile(
    r"(?:TODO|FIXME|TBD)(?::|\W*$)|(?i:(?:todo|tbd|n/a|no description(?: \w+)?)\W*$|lorem ipsum)|待补充|暂无描述"
    r"|(?:GET|HEAD|POST|PUT|PATCH|DELETE) /\S*$"
)
_LONG_ENOUGH = 200
_FEWEST_MATCHES = 5
_WEAK_SHARE = 0.5


def vague_descriptions(tools: Iterable[ToolEntry]) -> Iterator[Advice]:
    for tool in tools:
        if fault := _fault_in(tool.description):
            yield Advice(
                "vague-description",
                tool.tool_id,
                f'"{shorten(tool.description, 60)}" {fault}. In `description`, say what the tool does, '
                "to what, and when to use it.",
            )


def weakly_matched(tools: Iterable[ToolEntry], matches: Mapping[str, tuple[int, int]]) -> Iterator[Advice]:
    for tool in tools:
        weak, total = matches.get(tool.tool_id, (0, 0))
        if total >= _FEWEST_MATCHES and weak >= total * _WEAK_SHARE:
            yield Advice(
                "weak-matches",
                tool.tool_id,
                f"{weak} of its {total} matches were weak. Put the words that people ask with in "
                "`description`, or add some of their requests as `examples`.",
            )


def _fault_in(description: str) -> str | None:
    if _PLACEHOLDER.match(description):
        return "is a placeholder"
    if len(description) > _LONG_ENOUGH:
        return None
    words = words_of(description)
    if not any(map(_names_a_subject, words)):
        return "could describe any tool"
    is_one_word = len(words[0]) <= 2 if is_unspaced(words[0]) else len(description.split()) == 1
    return "is only a name" if is_one_word and (len(words) == 1 or description.isascii()) else None


def _names_a_subject(word: str) -> bool:
    if is_unspaced(word):
        return bool(_CHINESE_FILLER.sub("", word))
    if word.endswith(_NOUN_ENDINGS) and len(word) > 7:
        return word not in _FILLER.split()
    return is_telling(word) and stem_of(word) not in _FILLER_STEMS
