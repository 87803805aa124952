import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.words import terms_of, words_of

seeded = settings(derandomize=True, deadline=None, database=None)
plain_words = st.lists(st.text("bcdfgklmnprstaeiou", min_size=2, max_size=12), min_size=1, max_size=5)


def keys(text):
    return {term.key for term in terms_of(text)}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("invoices", "invoice"),
        ("tracking", "tracked"),
        ("financial", "finance"),
        ("café", "CAFE"),
        ("ｐｄｆ", "PDF"),
        ("GitHub", "github"),
        ("parseHTTPHeader", "http"),
        ("listURLs", "url"),
        ("remove", "delete"),
        ("删除", "erase"),
        ("天气", "查询城市的实时天气"),
        ("生成PDF文件", "pdf"),
        ("날씨", "날씨를"),
        ("погода", "погоду"),
    ],
)
def test_forms_of_a_word_meet(one, other):
    assert keys(one) & keys(other)


def test_function_words_give_nothing_but_acronyms_do():
    assert not keys("Could you, please? It's what I'd do. 请帮我吧")
    assert keys("IT")


def test_an_indic_word_stays_whole():
    assert words_of("मौसम बताओ") == ["मौसम", "बताओ"]


@seeded
@given(st.text(st.characters()))
def test_every_term_comes_from_the_text(text):
    folded = unicodedata.normalize("NFKC", text).casefold()
    for term in terms_of(text):
        assert term.word in folded
        assert 0 < term.weight <= 1


@seeded
@given(st.text(), st.text())
def test_texts_do_not_affect_each_other_across_a_space(one, other):
    assert terms_of(f"{one} {other}") == terms_of(one) + terms_of(other)


@seeded
@given(plain_words)
def test_every_style_of_identifier_gives_the_same_words(words):
    camel = words[0] + "".join(map(str.title, words[1:]))
    for identifier in (camel, "_".join(words), "-".join(words), ".".join(words)):
        assert words_of(identifier) == words
        assert keys(identifier) >= keys(" ".join(words))


@seeded
@given(st.text(st.characters(min_codepoint=0x4E00, max_codepoint=0x9FA5), min_size=2), st.data())
def test_any_part_of_a_chinese_text_is_found_in_it(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    assert keys(text[start : data.draw(st.integers(start, len(text)))]) <= keys(text)


def test_both_ends_of_a_huge_intent_are_read():
    intent = Intent.read("translate " + "filler " * 1_000_000 + "german")
    assert len(intent.text) < 2_000
    assert keys("translate german") <= intent.weights.keys()
