import sys
from pathlib import Path

import pytest

from agent_reach_lc.discovery.local import DEFAULT_MODEL, LocalEmbeddings
from agent_reach_lc.errors import MissingExtra, ReachError


@pytest.fixture
def hub():
    pytest.importorskip("onnxruntime")
    return pytest.importorskip("huggingface_hub")


def test_the_default_model(hub, ranker_of, ranker):
    model = LocalEmbeddings()
    with_model = ranker_of(embeddings=model)

    assert with_model.rank("will it rain tomorrow?")[0].tool_id == "weather.get"
    for unrelated in ("tell me a joke", "what is the capital of France", "讲个笑话"):
        assert with_model.rank(unrelated) == []
    # The model is English, so it has no say in Chinese.
    assert with_model.rank("北京今天天气怎么样") == ranker.rank("北京今天天气怎么样") != []
    assert with_model.rank("please look up the 天气 for me in Beijing")[0].tool_id == "tq"

    folder = Path(hub.hf_hub_download(DEFAULT_MODEL, "tokenizer.json", local_files_only=True)).parent
    from_folder = LocalEmbeddings(str(folder)).embed_documents(["", "rain", "long \ud83d " * 100_000])
    assert from_folder[1] == model.embed_query("rain")


def test_a_folder_without_a_sound_model_is_named(hub, tmp_path):
    with pytest.raises(ReachError, match="was not found"):
        LocalEmbeddings(str(tmp_path))
    with pytest.raises(ReachError, match="was not found"):
        LocalEmbeddings(str(tmp_path / "absent"))
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("broken")
    with pytest.raises(ReachError, match="cannot be loaded"):
        LocalEmbeddings(str(tmp_path))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtra, match="semantic"):
        LocalEmbeddings()
