"""Tiny ONNX models, laid out as publishers lay out theirs, in folders and on a loopback hub."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from onnx import TensorProto, helper, numpy_helper

from biomem import SettingsError, StoreError
from biomem.store import _onnx
from biomem.store._model_files import DEFAULT_MODEL, locate

TABLE = np.random.default_rng(0).normal(size=(30522, 16)).astype(np.float32)
CLS, SEP, CAT, DOG, QUERY, PASSAGE, COLON = 101, 102, 4937, 3899, 23032, 6019, 1024
POOLING = "1_Pooling/config.json"


def states(*ids):
    """What the model gives: each token's own vector, plus the greatest of all the text's."""
    return TABLE[list(ids)] + TABLE[list(ids)].max(axis=0)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    tokenizer = locate(DEFAULT_MODEL, offline=False)[0]
    monkeypatch.setattr(_onnx, "_loaded", {})

    def write(files=(), name="model", output="last_hidden_state", pooled=False, **saving):
        folder = tmp_path / "hub" / "ours" / name
        (folder / "onnx").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tokenizer, folder / "tokenizer.json")
        nodes = [
            helper.make_node("Gather", ["table", "input_ids"], ["own"]),
            helper.make_node("ReduceMax", ["own"], ["most"], axes=[1]),
            helper.make_node("Add", ["own", "most"], [output]),
            helper.make_node("ReduceMin", [output], ["sentence_embedding"], axes=[1], keepdims=0),
        ]
        outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (output, "sentence_embedding")]
        ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])
        graph = helper.make_graph(nodes, "g", [ids], outputs[: 1 + pooled], [numpy_helper.from_array(TABLE, "table")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.save(model, folder / "onnx" / "model.onnx", **saving)
        for file, content in dict(files).items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(json.dumps(content))
        _onnx._loaded.clear()
        return folder

    return write


@pytest.fixture
def hub(publish, tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, _, rest = self.path[1:].partition("/resolve/")
            file = tmp_path / "hub" / name / rest.partition("/")[2]
            data = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if data else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data if self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield
        server.shutdown()


def is_along(vector, wanted):
    return np.allclose(vector, wanted / np.linalg.norm(wanted), atol=1e-5)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    ("layout", "pool"),
    [
        ({}, lambda tokens: tokens.mean(axis=0)),
        ({"files": {POOLING: {"pooling_mode_cls_token": True}}}, lambda tokens: tokens[0]),
        ({"files": {POOLING: {"pooling_mode": "cls"}}}, lambda tokens: tokens[0]),
        ({"files": {POOLING: {"pooling_mode_lasttoken": True}}}, lambda tokens: tokens[-1]),
        ({"pooled": True}, lambda tokens: tokens.min(axis=0)),
        ({"save_as_external_data": True, "location": "model.onnx_data"}, lambda tokens: tokens.mean(axis=0)),
    ],
)
def test_a_model_is_run_as_its_files_say(open_memory, publish, hub, by_name, layout, pool):
    folder = publish(**layout)
    embedder = open_memory(embedder="ours/model" if by_name else str(folder))._view.engine.embedder
    assert is_along(embedder.texts(["cat dog"])[0], pool(states(CLS, CAT, DOG, SEP)))


@pytest.mark.parametrize(
    "layout",
    [
        {"name": "e5-small-v2"},
        {"files": {"config_sentence_transformers.json": {"prompts": {"query": "query: ", "document": "passage: "}}}},
    ],
)
def test_queries_and_texts_get_their_own_prefixes(open_memory, publish, layout):
    embedder = open_memory(embedder=str(publish(**layout)))._view.engine.embedder
    assert is_along(embedder.texts(["cat"])[0], states(CLS, PASSAGE, COLON, CAT, SEP).mean(axis=0))
    assert is_along(embedder.query("cat"), states(CLS, QUERY, COLON, CAT, SEP).mean(axis=0))


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ({"files": {POOLING: {"pooling_mode": "weightedmean"}}}, "weightedmean"),
        ({"files": {"modules.json": [{"type": "models.Dense", "path": "2_Dense"}]}}, "Dense"),
        ({"output": "logits"}, "logits"),
    ],
)
def test_a_model_of_an_unknown_kind_is_refused(open_memory, publish, layout, reason):
    with pytest.raises(SettingsError, match=reason):
        open_memory(embedder=str(publish(**layout))).add("cat")


@pytest.mark.parametrize("recorded", [True, False], ids=["format 2", "format 1"])
def test_a_store_keeps_its_vectors_when_the_models_files_change(open_memory, publish, recorded):
    with open_memory(embedder=str(publish())) as memory:
        memory.add("cat")
        if not recorded:
            with memory._view.engine.ledger.reading() as connection:
                connection.exec_driver_sql(
                    "UPDATE biomem_meta SET value = json_remove(value, '$.recipe') WHERE key = 'embedder'"
                )
                connection.commit()
    memory = open_memory(embedder=str(publish({POOLING: {"pooling_mode": "cls"}})))
    assert is_along(memory._view.engine.embedder.query("cat"), states(CLS, CAT, SEP).mean(axis=0))


def test_other_weights_under_the_same_name_are_refused(open_memory, publish, monkeypatch):
    open_memory(embedder=str(publish())).add("cat")
    monkeypatch.setitem(globals(), "TABLE", -TABLE)
    with pytest.raises(StoreError, match="other vectors"):
        open_memory(embedder=str(publish()))


def test_a_blank_text_is_never_sent_to_an_embedder(open_memory):
    def hosted(texts):
        assert all(text.strip() for text in texts)
        return [[1.0 + text.count(letter) for letter in "etaoin"] for text in texts]

    memory = open_memory(embedder=hosted)
    memory.add("My locker code is 4417.", session="old")
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,AAAA"}}]}
    assert memory.assemble([picture], session="s").messages == [picture]
    assert "4417" in memory.context("").text + str(memory.recall(" "))
