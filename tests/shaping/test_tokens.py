import base64
import json
import random
import string
import uuid

import pytest

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping.tokens import approximate_tokens, estimate_tokens

# Each with the most that the estimate may be over the real count.
PROSE = {
    "english": (
        "The harbour closed early on Tuesday because of fog. Ferries will run again from six tomorrow, and "
        "passengers who hold a ticket may travel on any crossing this week without paying more. ",
        1.3,
    ),
    "chinese": (
        "由于大雾，港口周二提前关闭。渡轮将于明早六点恢复运行，持票旅客本周可免费改乘任意班次。",
        1.4,
    ),
    "japanese": ("濃霧のため、港は火曜日に早く閉鎖されました。フェリーは明朝六時から運航を再開します。", 1.4),
    "korean": (
        "짙은 안개로 화요일 항구가 일찍 문을 닫았습니다. 여객선은 내일 아침 여섯 시부터 다시 운항합니다. ",
        1.5,
    ),
    "russian": (
        "Во вторник порт закрылся раньше из-за тумана. Паромы снова пойдут завтра с шести утра. ",
        1.6,
    ),
}


def characters(first, last):
    return [chr(code) for code in range(first, last + 1)]


def drawn_from(alphabet):
    return lambda rng: "".join(rng.choices(alphabet, k=rng.randint(1, 30)))


VALUES = {
    "hex": lambda rng: rng.randbytes(20).hex(),
    "uuid": lambda rng: str(uuid.UUID(bytes=rng.randbytes(16))),
    "base64": lambda rng: base64.b64encode(rng.randbytes(45)).decode(),
    "integers": lambda rng: rng.randrange(10 ** rng.randint(1, 18)),
    "floats": lambda rng: rng.uniform(-180, 180),
    "urls": lambda rng: (
        f"https://cdn.example.org/v2/{rng.randbytes(6).hex()}?page={rng.randrange(99)}&q=a%20b"
    ),
    "lower case": drawn_from(string.ascii_lowercase),
    "upper case": drawn_from(string.ascii_uppercase),
    "letters": drawn_from(string.ascii_letters),
    "printable": drawn_from(string.printable),
    "emoji": drawn_from(characters(0x1F300, 0x1FAFF)),
    "any han": drawn_from(characters(0x4E00, 0x9FA5)),
    "any hangul": drawn_from(characters(0xAC00, 0xD7A3)),
    "any kana": drawn_from(characters(0x3041, 0x3096) + characters(0x30A1, 0x30FA)),
    "any cyrillic": drawn_from(characters(0x410, 0x44F)),
    "any script": drawn_from(characters(0x80, 0xD7FF)),
}


@pytest.mark.parametrize("language", PROSE)
def test_prose_is_covered_with_little_waste(language, real_count):
    sentence, most = PROSE[language]
    assert 1 <= estimate_tokens(sentence * 20) / real_count(sentence * 20) <= most


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("length", [10, 300])
def test_ids_numbers_and_noise_are_covered(kind, length, real_count):
    rng = random.Random(kind)
    values = [VALUES[kind](rng) for _ in range(length)]
    for text in (dumps(values), " ".join(map(str, values)), "".join(map(str, values))):
        assert 1 <= estimate_tokens(text) / real_count(text) <= 1.6


def test_json_is_covered_with_little_waste(many_orders, real_count):
    for text in (dumps(many_orders[:20]), json.dumps(many_orders[:20], indent=2)):
        assert 1 <= estimate_tokens(text) / real_count(text) <= 1.25


def test_no_estimate_exceeds_the_bytes():
    assert [estimate_tokens(text) for text in ("", "a", "\ud83d")] == [0, 1, 1]


def test_the_approximation_sees_all_parts_of_a_long_text(many_orders, real_count):
    text = dumps(many_orders[:200]) + PROSE["english"][0] * 600
    assert approximate_tokens(text) == pytest.approx(real_count(text), rel=0.12)
    assert approximate_tokens("") == 0
