"""Published embedding models and a cross-encoder, against sentence-transformers in float32."""

import pytest
from e2e.embedding_oracles import check_embeddings, check_scores, check_tokens
from references import load


@pytest.mark.parametrize(
    "name", ["all-MiniLM-L6-v2", "e5-small-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
)
def test_embeds_as_the_reference(serving, pull, name):
    expected = load(name)
    with serving(pull(expected)) as server:
        check_tokens(server, expected)
        check_embeddings(server, expected, least_cosine=0.9999)


def test_q8_0_stays_close(serving, pull, run, tmp_path):
    expected = load("all-MiniLM-L6-v2")
    run("convert", pull(expected), "-o", tmp_path / "small.gguf", "--type", "q8_0")
    with serving(tmp_path / "small.gguf") as server:
        check_embeddings(server, expected, least_cosine=0.999)


def test_ranks_as_the_reference(serving, pull):
    expected = load("ms-marco-MiniLM-L6-v2")
    with serving(pull(expected)) as server:
        check_scores(server, expected, limit=0.01)
