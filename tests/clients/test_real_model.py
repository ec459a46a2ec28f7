"""aider, pydantic-ai and LangChain, with SmolLM2-1.7B-Instruct in Q4_K_M."""

import json
import os
import runpy
from pathlib import Path

import pytest
from real.references import load

BENCH = Path(__file__).resolve().parents[2] / "bench"


@pytest.fixture(scope="module")
def server(serving, pull):
    """LATHE_CLIENTS_MODEL may name a file that is quantised already."""
    model = [os.environ.get("LATHE_CLIENTS_MODEL")]
    if not model[0]:
        model = [pull(load("SmolLM2-1.7B-Instruct")), "--quantize", "q4_k_m"]
    with serving(*model, "-a", "local", "-c", 8192, "--temp", 0, "-t", 1) as running:
        yield running


@pytest.mark.parametrize("library", ["pydantic-ai", "LangChain"])
def test_an_agent_answers_from_its_tool(server, clients, environment, snippet, client, library):
    env = environment(clients, LANGSMITH_TRACING="false")
    answer = client(["python", "-c", snippet(library, server)], env)
    assert "17" in answer and "<tool" not in answer


def test_aider_edits_a_file(server, aider, environment, snippet, client, tmp_path):
    (tmp_path / "sums.py").write_text("def add(a, b):\n    return a - b\n")
    # Without these facts and this variable, aider and LiteLLM download lists of models.
    facts = {"max_input_tokens": 8192, "litellm_provider": "openai", "mode": "chat"}
    (tmp_path / ".aider.model.metadata.json").write_text(json.dumps({"openai/local": facts}))
    env = environment(aider, LITELLM_LOCAL_MODEL_COST_MAP="True")
    script = snippet("aider", server).strip()
    script += " --no-check-update --analytics-disable --no-show-release-notes"
    script += ' --no-git --no-auto-lint --no-detect-urls --yes-always --message "$0" sums.py'
    shown = client(["sh", "-c", script, "Fix add in sums.py, so that it returns the sum."], env)
    assert runpy.run_path(str(tmp_path / "sums.py"))["add"](2, 3) == 5, shown


def test_the_benchmark_resumes_and_scores_a_task(server, clients, environment, client, tmp_path):
    kinds = ("none", "one", "parallel", "sequence")
    others = {f"{kind}-{number}" for kind in kinds for number in range(1, 11)} - {"one-1"}
    (tmp_path / "run.jsonl").write_text("".join(json.dumps({"task": t}) + "\n" for t in others))
    command = ["python", BENCH / "agents.py", "run", server.url, "run.jsonl"]
    lines = client(command, environment(clients)).splitlines()
    assert (lines[0], lines[-1]) == ("one-1 finished", "| run | 1 of 40 | 0 | 1 | 0 | 0 | 0 | 0 |")
