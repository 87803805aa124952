"""What a model's cosines are worth, found by showing it a few fixed texts."""

import re
from dataclasses import dataclass

import numpy as np

from agent_reach_lc.discovery.vectors import Embedder, Vector

# Each pair is a request and a description that serves it. The Chinese ones share no character.
_ENGLISH = (
    ("Will it rain tomorrow?", "Get the weather forecast for a city."),
    ("I am hungry, where should we eat?", "Recommend nearby restaurants."),
    ("My head hurts and I have a fever", "Book an appointment with a doctor."),
    ("How do you say this in French?", "Translate text between languages."),
    ("Put on something by the Beatles", "Play music from a library."),
    ("Has my parcel arrived yet?", "Track the delivery of a shipment."),
    ("How much money do I have left?", "Read the balance of a bank account."),
    ("Why does this program crash?", "Find bugs in source code."),
)
_CHINESE = (
    ("明早会下雨吗", "获取城市天气预报"),
    ("肚子饿了去哪吃饭", "推荐附近的餐厅"),
    ("我头疼还发烧", "预约医生门诊"),
    ("这句话用法文怎么说", "多语言翻译"),
    ("来一首周杰伦唱过的歌", "播放音乐"),
    ("我买那个包裹到了没", "跟踪快递物流"),
    ("卡里还剩多少钱", "查询银行账户余额"),
    ("这个程序为什么崩溃", "检查源代码中的错误"),
)
_NOT_LATIN = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u024f\u1e00-\u1eff]+")
# A model that gives all the texts one vector shows nothing of its range.
_HIGHEST_FLOOR = 0.95
_CROWDED = 0.15
_FEWEST_PAIRS_FOUND = 0.6


@dataclass(frozen=True)
class Calibration:
    floor: float = 0.0
    """The cosine of unrelated texts: about 0.05 for MiniLM and 0.75 for e5."""
    foreign_floor: float | None = 0.0
    """The same outside the Latin script. None if the model cannot read there, as judged by Chinese."""

    @classmethod
    def of(cls, embedder: Embedder) -> "Calibration":
        vectors = embedder.documents(text for pair in _ENGLISH + _CHINESE for text in pair)
        floor, _ = _trial(_ENGLISH, vectors)
        foreign_floor, found = _trial(_CHINESE, vectors)
        if floor > _HIGHEST_FLOOR:
            return cls()
        # To an English model all Chinese looks alike, and it cannot tell which texts belong together.
        is_blind = (foreign_floor - floor) / (1 - floor) > _CROWDED and found < _FEWEST_PAIRS_FOUND
        return cls(floor, None if is_blind else min(foreign_floor, _HIGHEST_FLOOR))

    def cannot_read(self, text: str) -> bool:
        """Whether most of the text is lost on the model."""
        return self.foreign_floor is None and is_mostly_foreign(text)

    def readable(self, text: str) -> str:
        """The text without what would only mislead the model. Empty if no word is left."""
        if self.foreign_floor is None and _NOT_LATIN.search(text):
            text = " ".join(re.findall(r"\w+", _NOT_LATIN.sub(" ", text)))
        return text if any(map(str.isalpha, text)) else ""


def is_mostly_foreign(text: str) -> bool:
    if text.isascii():
        return False
    foreign = sum(map(len, _NOT_LATIN.findall(text)))
    # A Chinese character says about as much as three letters.
    return foreign * 3 > sum(map(str.isalpha, text)) - foreign


def _trial(pairs: tuple[tuple[str, str], ...], vectors: dict[str, Vector]) -> tuple[float, float]:
    """The mean cosine of unrelated texts, and the share of requests that find their own description."""
    requests, descriptions = (np.stack([vectors[text] for text in side]) for side in zip(*pairs, strict=True))
    cosines = requests @ descriptions.T
    unrelated = cosines[~np.eye(len(pairs), dtype=bool)]
    return max(float(unrelated.mean()), 0.0), float(np.mean(cosines.argmax(axis=1) == np.arange(len(pairs))))
