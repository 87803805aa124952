"""Unit vectors from any embedding model, in batches and through a cache."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from agent_reach_lc.jsontext import digest

Vector: TypeAlias = NDArray[np.float32]
Progress: TypeAlias = Callable[[int, int], object]

_BATCH = 64
_STORED_AS = "<f4"
_MODEL_SETTINGS = ("model", "model_name", "model_id", "deployment", "dimensions", "size")
_SIGNATURE_TEXT = "Search the weather, send an e-mail, track order 42 and pay its invoice. 查询天气和订单。"
# Hosted models give slightly different numbers from one call to the next.
_SAME_MODEL_DISTANCE = 0.02


class Embeddings(Protocol):
    """The part of LangChain's `Embeddings` that is used."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...

    def embed_query(self, text: str) -> list[float]: ...


class VectorCache(Protocol):
    def get(self, keys: list[str]) -> dict[str, bytes]: ...

    def put(self, vectors: dict[str, bytes]) -> None: ...


class Embedder:
    def __init__(self, model: Embeddings, cache: VectorCache | None) -> None:
        self._model = model
        self._cache = cache

    def query(self, text: str) -> Vector:
        return unit(self._model.embed_query(text))

    def documents(self, texts: Iterable[str], progress: Progress | None = None) -> dict[str, Vector]:
        """A vector for each text. Each batch is cached as it is done, so an interrupted run is not lost."""
        wanted = list(dict.fromkeys(texts))
        vectors: dict[str, Vector] = {}
        for batch in _batches(wanted, _BATCH * 8):
            vectors.update(self._cached(batch))
        missing = [text for text in wanted if text not in vectors]
        for batch in _batches(missing, _BATCH):
            vectors.update(self._embedded(batch))
            if progress:
                progress(len(vectors) - (len(wanted) - len(missing)), len(missing))
        return vectors

    def _cached(self, texts: list[str]) -> dict[str, Vector]:
        if self._cache is None:
            return {}
        keys = {self._key(text): text for text in texts}
        return {
            keys[key]: np.frombuffer(stored, dtype=_STORED_AS)
            for key, stored in self._cache.get(list(keys)).items()
            if len(stored) == len(self._signature)
        }

    def _embedded(self, texts: list[str]) -> dict[str, Vector]:
        answers = self._model.embed_documents(texts)
        if len(answers) != len(texts):
            raise ValueError(f"The embedding model gave {len(answers)} vectors for {len(texts)} texts.")
        vectors = dict(zip(texts, map(unit, answers), strict=True))
        if self._cache is not None:
            self._cache.put({self._key(text): _packed(vector) for text, vector in vectors.items()})
        return vectors

    def _key(self, text: str) -> str:
        return digest(self._identity, text)

    @cached_property
    def _name(self) -> str:
        kind = type(self._model)
        settings = [getattr(self._model, name, None) for name in _MODEL_SETTINGS]
        plain = [value if isinstance(value, str | int) else None for value in settings]
        return digest(kind.__module__, kind.__qualname__, plain)

    @cached_property
    def _identity(self) -> str:
        return digest(self._name, hashlib.sha256(self._signature).hexdigest())

    @cached_property
    def _signature(self) -> bytes:
        """The model's vector for a fixed text, as it was first cached.

        Names cannot tell models apart: a wrapper may show none, and the model behind one may be replaced.
        """
        assert self._cache is not None
        vector = self.query(_SIGNATURE_TEXT)
        packed = _packed(vector)
        for key in (digest("signature", self._name, slot) for slot in count()):
            stored = self._cache.get([key]).get(key)
            if stored is None:
                self._cache.put({key: packed})
                break
            is_comparable = len(stored) == len(packed)
            if (
                is_comparable
                and np.linalg.norm(np.frombuffer(stored, _STORED_AS) - vector) < _SAME_MODEL_DISTANCE
            ):
                return stored
        return packed


def unit(numbers: Sequence[float] | Vector) -> Vector:
    """Scaled to length 1. What has no direction becomes zeros, and so resembles nothing."""
    vector = np.asarray(numbers, dtype=np.float32)
    length = float(np.linalg.norm(vector))
    return vector / np.float32(length) if 0 < length < np.inf else np.zeros_like(vector)


def _packed(vector: Vector) -> bytes:
    return vector.astype(_STORED_AS).tobytes()


def _batches(texts: list[str], size: int) -> Iterable[list[str]]:
    return (texts[start : start + size] for start in range(0, len(texts), size))
