"""What a model's cosines are worth, found by showing it a few fixed texts."""

import re
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent_reach_lc.discovery.keywords import Floats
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
# What a model can answer with no tool.
_SMALL_TALK = (
    "Hello, how are you today?",
    "Thanks, that is all for now",
    "Tell me a joke",
    "What do you think is the meaning of life?",
    "Why is the sky blue?",
    "Who was the first person to do it, and in what year?",
    "Write a short poem about a cat",
    "If he has three apples and eats one, how many are left?",
    "My friend upset me and I don't know what to say to her",
    "Is it wrong to tell a lie?",
    "Rewrite this sentence so that it sounds more polite",
)
_NOT_LATIN = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u024f\u1e00-\u1eff]+")
# A model that gives all the texts one vector shows nothing of its range.
_HIGHEST_FLOOR = 0.95
_USUAL_LIKENESS = 0.345
_REACH_BOUNDS = (0.6, 1.15)
_CROWDED = 0.15
_FEWEST_PAIRS_FOUND = 0.6


class _Trial(NamedTuple):
    unrelated: float
    """The mean cosine of a request and another's description."""
    related: float
    finds_pairs: bool
    """Whether most requests are nearest to their own description."""


@dataclass(frozen=True)
class Calibration:
    floor: float = 0.0
    """The cosine of unrelated texts: about 0.04 for MiniLM and 0.75 for e5."""
    foreign_floor: float | None = 0.0
    """The same outside the Latin script. None if the model cannot read there, as judged by Chinese."""
    reach: float = 1.0
    """How far above the floor related texts lie, beside what is usual."""
    small_talk: Vector | None = None
    """The mean vector of small talk."""
    small_talk_floor: float = 0.0
    """Its mean product with the vector of a description."""

    @classmethod
    def of(cls, embedder: Embedder) -> "Calibration":
        vectors = embedder.documents(chain(*_ENGLISH, *_CHINESE, _SMALL_TALK))
        english, chinese = _try(_ENGLISH, vectors), _try(_CHINESE, vectors)
        floor = english.unrelated
        if floor > _HIGHEST_FLOOR:
            return cls()
        # To an English model all Chinese looks alike, and it cannot tell which texts belong together.
        is_blind = (chinese.unrelated - floor) / (1 - floor) > _CROWDED and not chinese.finds_pairs
        foreign_floor = None if is_blind else min(chinese.unrelated, _HIGHEST_FLOOR)
        if not english.finds_pairs:
            return cls(floor, foreign_floor)
        reach = float(np.clip((english.related - floor) / (1 - floor) / _USUAL_LIKENESS, *_REACH_BOUNDS))
        small_talk = np.mean([vectors[text] for text in _SMALL_TALK], axis=0)
        small_talk_floor = float(np.mean([vectors[description] @ small_talk for _, description in _ENGLISH]))
        return cls(floor, foreign_floor, reach, small_talk, small_talk_floor)

    def likeness(self, cosines: Vector, is_foreign: NDArray[np.bool_]) -> Floats:
        """Cosines on one scale for all models, where unrelated texts are at 0."""
        floors = np.where(is_foreign, self.foreign_floor or 0.0, self.floor)
        return np.asarray((cosines - floors) / ((1 - floors) * self.reach), dtype=np.float64)

    def chattiness(self, vector: Vector) -> float:
        """How much more like small talk a vector is than a description would be, as a likeness."""
        if self.small_talk is None:
            return 0.0
        return (float(vector @ self.small_talk) - self.small_talk_floor) / ((1 - self.floor) * self.reach)

    def cannot_read(self, text: str) -> bool:
        """Whether most of the text is lost on the model."""
        return self.foreign_floor is None and is_mostly_foreign(text)

    def readable(self, text: str) -> str:
        """The text without what would only mislead the model. Empty if no word is left."""
        if self.foreign_floor is None and _NOT_LATIN.search(text):
            text = " ".join(re.findall(r"[^\W\d_]{3,}", _NOT_LATIN.sub(" ", text)))
        return text if any(map(str.isalpha, text)) else ""


def is_mostly_foreign(text: str) -> bool:
    if text.isascii():
        return False
    foreign = sum(map(len, _NOT_LATIN.findall(text)))
    # A Chinese character says about as much as three letters.
    return foreign * 3 > sum(map(str.isalpha, text)) - foreign


def _try(pairs: tuple[tuple[str, str], ...], vectors: dict[str, Vector]) -> _Trial:
    requests, descriptions = (np.stack([vectors[text] for text in side]) for side in zip(*pairs, strict=True))
    cosines = requests @ descriptions.T
    unrelated = float(cosines[~np.eye(len(pairs), dtype=bool)].mean())
    found = float(np.mean(cosines.argmax(axis=1) == np.arange(len(pairs))))
    return _Trial(max(unrelated, 0.0), float(cosines.diagonal().mean()), found >= _FEWEST_PAIRS_FOUND)
