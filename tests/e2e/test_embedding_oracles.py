"""Each kind of embedding model and reranker, from each container and on each device."""

import json

import numpy as np
import pytest
from e2e.embedding_oracles import (
    check_embeddings,
    check_scores,
    check_tokens,
    cosines,
    scores,
    vectors,
)
from e2e.oracle_models import ORACLES

EMBEDDERS = [
    "bert",
    "bert-dense",
    "xlm-roberta",
    "nomic-bert",
    "embedding-gemma",
    "qwen3-embedding",
]
RERANKERS = ["bert-reranker", "xlm-roberta-reranker", "qwen3-reranker"]
# Only keys and values are rounded, to f16.
LEAST_COSINE = 0.99999
SCORE_LIMIT = 0.0005


def expected_of(name):
    return json.loads((ORACLES / name / "expected.json").read_text())


def check(server, name):
    if name in RERANKERS:
        check_scores(server, expected_of(name), SCORE_LIMIT)
    else:
        check_tokens(server, expected_of(name))
        check_embeddings(server, expected_of(name), LEAST_COSINE)


def results(server, name, texts):
    return scores(server, "a copy", texts) if name in RERANKERS else vectors(server, texts)


def check_company(server, name):
    """Returns the results, which must be the same alone, together and in another order."""
    texts = expected_of(name)["texts"]
    alone = np.concatenate([results(server, name, [text]) for text in texts])
    assert (
        results(server, name, texts + texts[::-1]) == np.concatenate([alone, alone[::-1]])
    ).all()
    return alone


@pytest.mark.parametrize("name", EMBEDDERS + RERANKERS)
def test_matches_the_reference_with_the_same_bits_everywhere(serving, run, tmp_path, name):
    with serving(ORACLES / name, "-t", 1) as server:
        check(server, name)
        bits = check_company(server, name)
    flags = ["--lathe-only"] if name == "bert-dense" else []
    run("convert", ORACLES / name, "-o", tmp_path / "own.gguf", "--type", "f32", *flags)
    with serving(tmp_path / "own.gguf", "-t", 3, "-b", 40) as server:
        check(server, name)
        assert (results(server, name, expected_of(name)["texts"]) == bits).all()


@pytest.mark.parametrize("name", ["bert", "embedding-gemma", "xlm-roberta-reranker"])
def test_quantised_and_mapped_weights_ignore_company(serving, run, tmp_path, name):
    run("convert", ORACLES / name, "-o", tmp_path / "small.gguf", "--type", "q8_0")
    with serving(tmp_path / "small.gguf", "--weights-budget", 0) as server:
        check_company(server, name)


def test_the_portable_kernels_agree(serving):
    with serving(ORACLES / "bert", "--isa", "portable") as server:
        check(server, "bert")


@pytest.mark.usefixtures("emulated_cards")
@pytest.mark.parametrize(
    ("name", "cards"),
    [("bert-reranker", "CUDA1"), ("nomic-bert", "CUDA0"), ("embedding-gemma", "CUDA0,CUDA1")],
)
def test_matches_the_reference_on_cards(serving, name, cards):
    with serving(ORACLES / name, "--device", cards) as server:
        expected = expected_of(name)
        texts = expected["texts"][:3]  # the emulator is slow
        if name in RERANKERS:
            case = expected["rankings"][0]
            got, alone = (scores(server, case["query"], some) for some in (texts, texts[2:]))
            assert abs(got - case["scores"][:3]).max() < SCORE_LIMIT
        else:
            got, alone = (vectors(server, some) for some in (texts, texts[2:]))
            assert cosines(got, expected["embeddings"][0]["vectors"][:3]).min() > LEAST_COSINE
        assert (got[2:] == alone).all()


@pytest.mark.parametrize("name", [name for name in EMBEDDERS if name != "bert-dense"])
def test_llama_cpps_file_embeds_as_the_reference(serving, name):
    """Its converter keeps neither prompts nor the longest input, which -c stands in for."""
    expected = expected_of(name)
    flags = ["--override-kv", "tokenizer.ggml.pre=str:gpt-2"] if name == "qwen3-embedding" else []
    with serving(ORACLES / name / "model.gguf", "-c", 300, *flags) as server:
        check_tokens(server, expected)
        got = vectors(server, expected["texts"])
    assert cosines(got, expected["embeddings"][0]["vectors"]).min() > LEAST_COSINE


def test_llama_cpps_cross_encoder_ranks_as_the_reference(serving):
    with serving(ORACLES / "xlm-roberta-reranker/model.gguf", "-c", 300) as server:
        check(server, "xlm-roberta-reranker")


def test_llama_cpps_language_model_ranks_as_the_reference(serving):
    """The converter writes the published model's prompt, so this one's takes its place."""
    prompt = (
        "<|im_start|>user\n<Instruct>: find it\n<Query>: {query}\n"
        "<Document>: {document}<|im_end|>\n<|im_start|>assistant"
    )
    keys = [f"tokenizer.chat_template.rerank=str:{prompt}", "tokenizer.ggml.pre=str:gpt-2"]
    with serving(
        ORACLES / "qwen3-reranker/model.gguf", *(f"--override-kv={k}" for k in keys)
    ) as server:
        check(server, "qwen3-reranker")


def test_a_cross_encoder_that_lost_its_pooler_is_refused(run):
    done = run("embed", ORACLES / "bert-reranker/model.gguf", status=1)
    assert "lacks cls.weight" in done.stderr and "lathe convert" in done.stderr
