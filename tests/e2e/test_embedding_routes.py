"""What clients and `lathe embed` may ask of embedding models and rerankers."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ollama
import openai
import pytest
from e2e.embedding_oracles import answer, scores, vectors

TEXTS = ["the software", "a copy of it", "Crème brûlée"]
LONG = "any person " * 200


@pytest.fixture(scope="module")
def embedder(serving, oracles):
    """It has prompts and a projection to 24 values, does not normalise, and reads 300 tokens."""
    with serving(oracles / "bert-dense") as server:
        yield server


@pytest.fixture(scope="module")
def reranker(serving, oracles):
    with serving(oracles / "bert-reranker") as server:
        yield server


def refusal(server, path, body):
    status, reply = server.call(path, body)
    assert status == 400, reply
    return json.dumps(reply)


def test_the_official_clients_get_the_vectors(embedder):
    expected = vectors(embedder, TEXTS)
    client = openai.OpenAI(base_url=embedder.url + "/v1", api_key="none")
    reply = client.embeddings.create(model="any", input=TEXTS)
    assert np.array_equal([entry.embedding for entry in reply.data], expected)
    unit = ollama.Client(embedder.url).embed(model="any", input=TEXTS).embeddings
    assert np.allclose(unit, expected / np.linalg.norm(expected, axis=1, keepdims=True))


def test_dimensions_count_after_the_projection(embedder):
    assert np.array_equal(vectors(embedder, TEXTS, dimensions=8), vectors(embedder, TEXTS)[:, :8])
    assert "24" in refusal(embedder, "/v1/embeddings", {"input": "a", "dimensions": 25})
    assert vectors(embedder, ["a"], layer=1).shape == (1, 32)


def test_the_models_own_dimensions_survive_conversion(run, oracles, tmp_path):
    folder = shutil.copytree(oracles / "bert", tmp_path / "model")
    (folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 5}')
    run("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f16")
    for model in (folder, tmp_path / "out.gguf"):
        assert len(json.loads(run("embed", model, input="a").stdout)["embedding"]) == 5


def test_only_ollamas_route_truncates_unasked(embedder):
    message = refusal(embedder, "/v1/embeddings", {"input": ["a", LONG]})
    assert "input[1]" in message and "300 at most" in message and "truncate" in message
    assert answer(embedder, "/api/embed", {"input": LONG})["prompt_eval_count"] == 300
    assert "300 at most" in refusal(embedder, "/api/embed", {"input": LONG, "truncate": False})


def test_an_unknown_prompt_lists_the_known_ones(embedder):
    assert "document, query" in refusal(
        embedder, "/v1/embeddings", {"input": "a", "prompt_name": "x"}
    )


@pytest.mark.parametrize("ids", [[32, 44, 13], [9906, 1917]])
def test_another_tokenizers_ids_are_refused(embedder, ids):
    assert "check_embedding_ctx_length=False" in refusal(
        embedder, "/v1/embeddings", {"input": [ids]}
    )


def test_the_models_own_ids_are_taken(serving, oracles):
    with serving(oracles / "bert") as server:
        for text in (TEXTS[0], LONG, "a [SEP] b"):
            body = {"content": text, "parse_special": False}
            first, last = answer(server, "/tokenize", {"content": "[CLS][SEP]"})["tokens"]
            ids = [first, *answer(server, "/tokenize", body)["tokens"], last]
            assert np.array_equal(vectors(server, [ids]), vectors(server, [text]))


@pytest.mark.parametrize(
    "path", ["/v1/chat/completions", "/v1/completions", "/v1/messages", "/api/chat"]
)
def test_an_encoder_does_not_write(embedder, reranker, path):
    body = {"messages": [{"role": "user", "content": "hi"}], "prompt": "hi", "max_tokens": 1}
    assert "trained to embed" in refusal(embedder, path, body)
    assert "/v1/rerank" in refusal(reranker, path, body)


def test_each_kind_refuses_the_others_work(embedder, reranker):
    assert "not trained to rank" in refusal(embedder, "/rerank", {"query": "a", "documents": ["b"]})
    assert "/v1/rerank" in refusal(reranker, "/v1/embeddings", {"input": "a"})


def test_one_server_chats_embeds_and_ranks(serving, oracles, embedder, reranker, tmp_path):
    for name in ("llama", "bert-dense", "bert-reranker"):
        shutil.copytree(oracles / name, tmp_path / name, ignore=shutil.ignore_patterns("*.gguf"))
    with serving(None, "--models-dir", tmp_path) as server:
        assert np.array_equal(vectors(server, TEXTS, model="bert-dense"), vectors(embedder, TEXTS))
        assert np.array_equal(
            scores(server, "a", TEXTS, model="bert-reranker"), scores(reranker, "a", TEXTS)
        )
        answer(server, "/v1/completions", {"model": "llama", "prompt": "a", "max_tokens": 1})
        assert answer(server, "/api/show", {"model": "bert-dense"})["capabilities"] == ["embedding"]


def test_clients_that_share_passes_get_their_own_bits(embedder):
    lists = [[f"{client} copy " * words for words in range(1, 40)] for client in "abcd"]
    with ThreadPoolExecutor(len(lists)) as clients:
        together = list(clients.map(lambda texts: vectors(embedder, texts), lists))
    assert np.array_equal(together, [vectors(embedder, texts) for texts in lists])


def test_reranking_gives_the_best_first(reranker):
    logits = scores(reranker, "a copy", TEXTS)
    best = np.argsort(-logits).tolist()
    body = {"query": "a copy", "documents": [{"text": text} for text in TEXTS]}
    reply = answer(reranker, "/rerank", body | {"top_n": 2, "return_documents": True})
    assert reply["results"] == [
        {"index": i, "relevance_score": logits[i], "document": {"text": TEXTS[i]}} for i in best[:2]
    ]
    bare = answer(reranker, "/rerank", {"query": "a copy", "texts": TEXTS, "raw_scores": False})
    assert [entry["index"] for entry in bare] == best
    assert np.allclose([entry["score"] for entry in bare], 1 / (1 + np.exp(-logits[best])))
    assert answer(reranker, "/v1/rerank", {"query": "a", "documents": []})["results"] == []


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"query": None}, "query"),
        ({"documents": "a"}, "documents"),
        ({"documents": ["a", 1]}, "documents[1]"),
        ({"documents": ["a"] * 2049}, "2048"),
        ({"documents": [LONG], "truncate": False}, "documents[0]"),
        ({"top_n": 0}, "top_n"),
    ],
)
def test_a_bad_rerank_request_names_its_field(reranker, fields, blamed):
    assert blamed in refusal(reranker, "/v1/rerank", {"query": "a", "documents": ["b"]} | fields)


def test_a_language_model_keeps_the_end_of_its_prompt(serving, oracles):
    with serving(oracles / "qwen3-reranker") as server:
        cut = scores(server, "a", [LONG, LONG + "more", "short"])
        assert cut[0] == cut[1] != cut[2]
        assert "shorten the query" in refusal(
            server, "/rerank", {"query": LONG, "documents": ["a"]}
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_reads_files_as_people_save_them(run, oracles, embedder, tmp_path, encoding):
    file = tmp_path / "texts.txt"
    file.write_bytes(f"{TEXTS[0]}\r\n\r\n{TEXTS[2]}\r\n".encode(encoding))
    done = run("embed", oracles / "bert-dense", file, "-", "--prompt-name", "query", input=TEXTS[1])
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["file"], line["line"]) for line in lines] == [
        (str(file), 1),
        (str(file), 3),
        ("-", 1),
    ]
    expected = vectors(embedder, [TEXTS[0], TEXTS[2], TEXTS[1]], prompt_name="query")
    assert np.array_equal(np.float32([line["embedding"] for line in lines]), np.float32(expected))


def test_the_command_cuts_a_text_only_if_asked(run, oracles):
    assert "line 2 makes" in run("embed", oracles / "bert", input=f"a\n{LONG}", status=1).stderr
    done = run("embed", oracles / "bert", "--whole", "--truncate", input=f"a\n{LONG}")
    assert json.loads(done.stdout)["tokens"] == 300


def test_commands_that_need_logits_refuse_an_encoder(run, oracles):
    assert "trained to embed" in run("run", oracles / "bert", "hi", status=1).stderr
    assert "lathe embed" in run("bench", oracles / "bert", "-p", 8, "-n", 2, status=1).stderr


@pytest.mark.parametrize(
    ("name", "file", "change", "complaint"),
    [
        ("bert", "config.json", {"position_embedding_type": "relative_key"}, "must be absolute"),
        ("bert", "config.json", {"hidden_act": "relu"}, "hidden_act"),
        ("bert", "config.json", {"is_decoder": True}, "is_decoder"),
        ("nomic-bert", "config.json", {"prenorm": True}, "prenorm must be false"),
        ("qwen3-embedding", "config.json", {"is_causal": False}, "only with causal attention"),
        (
            "bert-dense",
            "2_Dense/config.json",
            {"activation_function": "x.ReLU"},
            "Tanh or Identity",
        ),
        ("bert-dense", "config_sentence_transformers.json", {"prompts": {}}, "default_prompt_name"),
        (
            "bert",
            "sentence_bert_config.json",
            {"modality_config": {"message": {}}},
            "chat template",
        ),
        ("qwen3-reranker", "1_LogitScore/config.json", {"true_token_id": 999}, "model lacks"),
    ],
)
def test_a_variant_that_would_give_other_answers_is_refused(
    run, oracles, tmp_path, name, file, change, complaint
):
    path = shutil.copytree(oracles / name, tmp_path / "model") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert complaint in run("embed", tmp_path / "model", input="a", status=1).stderr


def test_an_object_may_stand_for_a_text(embedder):
    parts = [{"type": "text", "text": text} for text in ("a co", "py of it")]
    objects = [{"prompt_string": TEXTS[0]}, {"content": parts}, TEXTS[2]]
    assert np.array_equal(vectors(embedder, objects), vectors(embedder, TEXTS))
    assert np.array_equal(vectors(embedder, objects[1]), vectors(embedder, TEXTS[1]))
    for wrong, cause in [
        ({"content": [*parts, {"type": "image_url"}]}, "input.content[2] must have the type text"),
        ({"content": "a"}, "input.content must be a list"),
        ({"prompt_string": "a", "multimodal_data": ["AAAA"]}, "input.multimodal_data"),
        ({"content": parts, "multimodal_data": ["AAAA"]}, "input.multimodal_data"),
        ({}, "input.prompt_string"),
        (["a", 7], "input[1]"),
    ]:
        assert cause in refusal(embedder, "/v1/embeddings", {"input": wrong})


def test_llama_servers_route_leaves_unpooled_vectors_their_lengths(serving, oracles):
    with serving(oracles / "llama", "--pooling", "none") as server:
        raw, *asked = (
            np.array(answer(server, "/embedding", {"content": TEXTS[0]} | more)[0]["embedding"])
            for more in ({}, {"normalize": True}, {"embd_normalize": 2})
        )
    lengths = np.linalg.norm(raw, axis=1, keepdims=True)
    assert (lengths > 2).all() and np.allclose(asked, raw / lengths, atol=1e-6)
