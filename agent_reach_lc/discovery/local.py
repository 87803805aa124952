"""A small embedding model that runs in this process, on ONNX Runtime."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from agent_reach_lc.discovery.vectors import unit
from agent_reach_lc.errors import MissingExtra, ReachError
from agent_reach_lc.jsontext import encodable

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

# The 8-bit file is a quarter of the size and nearly twice as fast, and ranks as well.
_MODEL_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_POOLING_FILE = "1_Pooling/config.json"
# Time grows with length, and the start of a text says what it is about.
_MOST_TOKENS = 96
_MOST_CHARACTERS = _MOST_TOKENS * 20


class LocalEmbeddings:
    """Embeddings with LangChain's interface, needing the `semantic` extra and no torch.

    Args:
        model: A name on the Hugging Face hub, or a folder, with `tokenizer.json` and `model.onnx` or
            `onnx/model.onnx`. A model that was downloaded before loads without the network.

    Raises:
        MissingExtra: The extra is not installed.
        ReachError: The model is not to be had.
    """

    def __init__(self, model: str | None = None) -> None:
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise MissingExtra("semantic") from None

        self.model = str(model or DEFAULT_MODEL)
        weights, tokenizer, pooling = _files_of(self.model)
        options = onnxruntime.SessionOptions()
        # Short texts gain little from a pool of threads, and a pool does not survive a fork.
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            settings = Tokenizer.from_file(str(tokenizer))
            settings.padding, settings.truncation = None, Truncation(max_length=_MOST_TOKENS)
            self._tokenizer = settings.compile()
            self._pools_first = bool(
                pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
            )
        except Exception as error:
            raise ReachError(f"The embedding model {self.model!r} cannot be loaded: {error}") from error
        self._input_names = [each.name for each in self._session.get_inputs()]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # An 8-bit model scales its numbers by the batch, so a text's vector would depend on its neighbours.
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(encodable(text[:_MOST_CHARACTERS])).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._input_names})[0][0]
        if output.ndim == 2:
            output = output[0] if self._pools_first else output.mean(axis=0)
        vector: list[float] = unit(output).tolist()
        return vector


def embeddings_of(given: Any) -> Any:
    if isinstance(given, str) and given.partition(":")[0] == "local":
        return LocalEmbeddings(given.partition(":")[2] or None)
    if given is not None and not hasattr(given, "embed_query"):
        raise ValueError(
            'embeddings must be a LangChain Embeddings, "local", or "local:" and a model or folder.'
        )
    return given


def _files_of(model: str) -> tuple[Path, Path, Path | None]:
    """The weights, the tokenizer, and the pooling settings if there are any."""
    for find in _finders(model):
        tokenizer = find("tokenizer.json")
        weights = tokenizer and next(filter(None, map(find, _MODEL_FILES)), None)
        if tokenizer and weights:
            return weights, tokenizer, find(_POOLING_FILE)
    raise ReachError(
        f"The embedding model {model!r} was not found. Give a folder, or a name on the Hugging Face hub that "
        "can be reached from here, that holds tokenizer.json and either model.onnx or onnx/model.onnx."
    )


def _finders(model: str) -> list[Callable[[str], Path | None]]:
    folder = Path(model).expanduser()
    if folder.is_dir():
        return [lambda name: folder / name if (folder / name).is_file() else None]
    return [
        lambda name: _from_hub(model, name, offline=True),
        lambda name: _from_hub(model, name, offline=False),
    ]


def _from_hub(model: str, name: str, *, offline: bool) -> Path | None:
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise MissingExtra("semantic") from None
    try:
        return Path(hf_hub_download(model, name, local_files_only=offline))
    except (errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
        return None
