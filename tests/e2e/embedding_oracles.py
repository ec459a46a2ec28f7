"""Holds a served embedding model or reranker to what sentence-transformers gave for it."""

import numpy as np


def answer(server, path, body):
    status, reply = server.call(path, body)
    assert status == 200, reply
    return reply


def vectors(server, texts, **fields):
    reply = answer(server, "/v1/embeddings", {"input": texts, "truncate": True} | fields)
    return np.array([entry["embedding"] for entry in reply["data"]])


def scores(server, query, texts, **fields):
    results = answer(server, "/v1/rerank", {"query": query, "documents": texts} | fields)["results"]
    return np.array([r["relevance_score"] for r in sorted(results, key=lambda r: r["index"])])


def cosines(got, expected):
    expected = np.array(expected)
    return (got * expected).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(expected, axis=1)


def check_tokens(server, expected):
    for text, tokens in zip(expected["texts"], expected["tokens"], strict=True):
        assert answer(server, "/tokenize", {"content": text})["tokens"] == tokens, text


def check_embeddings(server, expected, least_cosine):
    for case in expected["embeddings"]:
        got = vectors(server, expected["texts"], prompt_name=case["prompt_name"])
        assert cosines(got, case["vectors"]).min() > least_cosine
        lengths = np.linalg.norm(got, axis=1) / np.linalg.norm(case["vectors"], axis=1)
        assert abs(lengths - 1).max() < (1 - least_cosine) ** 0.5


def check_scores(server, expected, limit):
    for case in expected["rankings"]:
        assert abs(scores(server, case["query"], expected["texts"]) - case["scores"]).max() < limit
