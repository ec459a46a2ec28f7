"""The example of retrieval, with a chat model, an embedder and a reranker behind one address."""

from e2e.conftest import ROOT
from real.references import load

MODELS = ("all-MiniLM-L6-v2", "ms-marco-MiniLM-L6-v2", "SmolLM2-1.7B-Instruct")


def test_it_answers_from_the_docs(serving, pull, clients, environment, client):
    names = {pull(load(name)) for name in MODELS}
    with serving(None, "-c", 2048) as server:
        command = ["python", ROOT / "examples/ask_the_docs.py", "--url", f"{server.url}/v1"]
        question = "Which signals stop the server?"
        shown = client([*command, question], environment(clients, LANGSMITH_TRACING="false"))
        models = server.call("/v1/models")[1]["data"]
    assert "SIGTERM" in shown and "server.md" in shown.splitlines()[-1]
    assert {model["id"] for model in models if model["status"]["value"] == "loaded"} == names
