import math
import zlib

import pytest

from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.ranker import Ranker
from agent_reach_lc.discovery.score import Weights

TOPICS = [("weather", "rain", "drizzle", "天气", "下雨"), ("parcel", "package"), ("email", "write to")]


class Topics:
    """A model that knows a few topics. Unrelated texts have a cosine of about `floor`."""

    def __init__(self, floor=0.0, topics=TOPICS):
        self._floor, self._topics = floor, topics
        self.embedded = []
        self.is_down = False

    def embed_query(self, text):
        if self.is_down:
            raise ConnectionError
        vector = [float(any(word in text.lower() for word in topic)) for topic in self._topics] + [0.0] * 500
        vector[-1 - zlib.crc32(text.encode()) % 500] = 1.0
        scale = math.sqrt((1 - self._floor) / sum(vector))
        return [math.sqrt(self._floor), *(scale * number for number in vector)]

    def embed_documents(self, texts):
        self.embedded += texts
        return list(map(self.embed_query, texts))


class Cache:
    def __init__(self):
        self.stored = {}

    def get(self, keys):
        return {key: self.stored[key] for key in keys if key in self.stored}

    def put(self, vectors):
        self.stored.update(vectors)


def odds(part):
    return part / (1 - part)


@pytest.mark.parametrize("floor", [0, 0.3, 0.8])
def test_meaning_finds_and_rejects_alike_whatever_the_models_range(ranker_of, floor):
    ranker = ranker_of(embeddings=Topics(floor))
    (match,) = ranker.rank("my package")
    assert (match.tool_id, match.keywords, match.terms) == ("parcel.track", 0, ())
    assert match.meaning == pytest.approx(0.63, abs=0.02)
    assert ranker.rank("penguins") == ranker.rank("") == []


def test_a_model_that_reads_chinese_is_used_across_languages(ranker_of):
    assert {match.tool_id for match in ranker_of(embeddings=Topics()).rank("会下雨吗")} == {
        "tq",
        "weather.get",
    }


def test_the_parts_make_the_score(ranker_of):
    ranker = ranker_of(embeddings=Topics(), weights=Weights(meaning=3, keywords=1, success=0.5))
    match = ranker.rank("track my package", success_rates={"parcel.track": 0.6})[0]
    assert odds(match.score) == pytest.approx(
        (0.75 * odds(match.meaning) + 0.25 * odds(match.keywords)) * 0.8
    )


def test_only_new_text_is_embedded_with_progress(ranker_of):
    model, steps = Topics(), []
    many = [Document(f"tool{number}", "Prints.", examples=(f"print {number}",)) for number in range(100)]
    ranker = ranker_of(many, embeddings=model, progress=lambda *step: steps.append(step))
    model.embedded.clear()
    ranker.set_documents([*many, Document("fax", "Sends a fax.")])
    assert model.embedded == ["fax: Sends a fax."]
    assert steps == [(64, 100), (100, 100), (1, 1)]


def test_a_cache_serves_the_next_run(ranker_of):
    cache, model = Cache(), Topics()
    first = ranker_of(embeddings=Topics(), vector_cache=cache)
    assert ranker_of(embeddings=model, vector_cache=cache).rank("rain") == first.rank("rain")
    assert model.embedded == []


@pytest.mark.parametrize("topics", [[("tax", "vat"), *TOPICS[1:]], [*TOPICS, ("tax", "vat")]])
def test_two_models_of_one_class_share_no_vectors(ranker_of, topics):
    cache, original = Cache(), Topics()
    ranker_of(embeddings=Topics(), vector_cache=cache)
    assert (
        ranker_of(embeddings=Topics(topics=topics), vector_cache=cache).rank("vat")[0].tool_id
        == "tax.compute"
    )
    ranker_of(embeddings=original, vector_cache=cache)
    assert original.embedded == []


def test_a_learned_intent_carries_over_to_other_words_until_forgotten(ranker_of):
    model = Topics(topics=[*TOPICS, ("vat", "levy")])
    ranker = ranker_of(embeddings=model)
    ranker.learn([("vat on this", "tax.compute"), ("vat rate", "tax.compute")])
    model.embedded.clear()
    ranker.learn([("VAT on this!", "tax.compute")])
    assert model.embedded == []
    assert ranker.rank("levy")[0].tool_id == "tax.compute"
    ranker.set_learned([])
    assert ranker.rank("levy") == []


def test_keywords_carry_on_while_the_model_is_down(ranker_of, caplog):
    model = Topics()
    ranker = ranker_of(embeddings=model)
    model.is_down = True
    with pytest.raises(ConnectionError):
        ranker.set_documents([Document("fax", "Sends a fax.")])
    ranker.learn([("umbrella", "weather.get")])
    (match,) = ranker.rank("umbrella")
    assert (match.tool_id, match.meaning) == ("weather.get", None)
    assert "ConnectionError" in caplog.text


@pytest.mark.parametrize("vector", [[0.0, 0.0], [math.nan, 1.0]])
def test_vectors_with_no_direction_resemble_nothing(ranker_of, vector):
    model = Topics()
    model.embed_query = lambda text: vector
    match = ranker_of(embeddings=model).rank("cancel the order")[0]
    assert (match.tool_id, match.meaning) == ("order.cancel", 0)


def test_a_model_that_drops_texts_is_refused(documents):
    model = Topics()
    model.embed_documents = lambda texts: [[1.0]]
    with pytest.raises(ValueError, match="gave 1 vectors"):
        Ranker(embeddings=model).set_documents(documents)
