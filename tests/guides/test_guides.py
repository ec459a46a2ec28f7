"""Getting started and the guides. Where a model is too large, a tiny one stands in for it."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from e2e.conftest import ROOT, Server
from e2e.mock_hub import MockHub

PHOTO = ROOT / "tests/data/real/sign.png"


def read_json(path):
    return json.loads(Path(path).read_text())


def test_getting_started(follow, network):
    shutil.copy(PHOTO, "photo.jpg")
    with follow("getting-started.md") as guide:
        guide.skip("make build")
        answer = guide.run("lathe run").stdout.strip()
        assert "Paris" in answer
        assert "Platform 47" in guide.run("--image").stdout
        guide.serve("lathe serve")
        assert guide.call("/v1/chat/completions")["choices"][0]["message"]["content"] == answer
        lathe, wood, rain = (each["embedding"] for each in guide.call("/v1/embeddings")["data"])
        assert np.dot(lathe, wood) > 0.5 > np.dot(lathe, rain)


@pytest.fixture
def ollama_server(tmp_path, monkeypatch):
    """The real Ollama, with a home of its own."""
    if not shutil.which("ollama"):
        pytest.skip("needs the ollama program on the PATH")
    settings = [f"HOME={tmp_path}", f"OLLAMA_MODELS={tmp_path}/store", "OLLAMA_NO_CLOUD=1"]
    command = ["env", *settings, "OLLAMA_HOST=127.0.0.1:0", "ollama", "serve"]
    server = Server(command, tmp_path / "ollama.log")
    try:
        monkeypatch.setenv("OLLAMA_HOST", server.wait_for_log(r"Listening on (\S+) ")[1])
        monkeypatch.setenv("HOME", str(tmp_path))
        yield server
    finally:
        server.stop()


def test_from_ollama(follow, network, ollama_server, oracles, monkeypatch):
    with follow("guides/from-ollama.md") as guide:
        guide.shell(f"echo FROM {oracles}/llama/model.gguf > Modelfile; ollama create llama3.2")
        guide.run("ln -s")
        ollama_server.stop()
        server = guide.serve("--port 11434")
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        listed = {line.split()[0] for line in guide.run("ollama list").stdout.splitlines()}
        assert {"llama3.2:latest", "HuggingFaceTB/SmolLM2-135M-Instruct:latest"} <= listed
        request = {"model": "llama3.2", "prompt": "Hi", "n_predict": 2, "ignore_eos": True}
        assert server.call("/completion", request)[1]["tokens_predicted"] == 2
        answer = guide.run("ollama create").stdout.strip()
        assert "Paris" in answer
        assert guide.call("/api/generate")["response"] == answer


def test_from_llama_server(follow, network):
    with follow("guides/from-llama-server.md") as guide:
        guide.run("lathe convert")
        server = guide.serve("-fa on")
        assert server.call("/props")[1]["default_generation_settings"]["n_ctx"] == 8192
        request = guide.skip("/completion")
        first, second = (json.loads(guide.shell(request).stdout) for _ in range(2))
        assert "Paris" in first["content"] and second["content"] == first["content"]
        assert first["timings"]["cache_n"] == 0 < second["timings"]["cache_n"]
        guide.run("--context-shift", status=2)


def test_glm_with_vision(follow, oracles, tmp_path, monkeypatch):
    shutil.copy(oracles / "glm5v/84x56.png", "photo.jpg")
    stand_ins = {
        "unsloth/GLM-5.2-GGUF": "org/repo",
        "baseten/GLM-5.2-Vision-NVFP4": oracles / "glm5v",
        "524288": 2048,
        "--runs 1": "--runs 1 -n 4",  # random weights would never end a reply
    }
    with MockHub() as hub, follow("guides/glm-with-vision.md", stand_ins) as guide:
        hub.publish(
            (part.name.replace("model", "UD-Q3_K_XL/GLM-5.2-UD-Q3_K_XL"), part.read_bytes())
            for part in (oracles / "glm-dsa/split").iterdir()
        )
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        assert "00001-of-00009.gguf" in guide.run("lathe pull").stdout
        assert re.search(r"placement .* resident", guide.run("lathe inspect").stdout)
        server = guide.serve("--mmproj")
        question = {"messages": [{"role": "user", "content": "What is in this picture?"}]}
        _, text_only = server.call("/v1/chat/completions", question | {"max_tokens": 1})
        added = guide.call("image_url")["usage"]["prompt_tokens"]
        added -= text_only["usage"]["prompt_tokens"]
        assert added == 3 * 2 + 2  # a row for each square of 28 pixels, and two delimiters
        guide.run("lathe eval vision")
        assert len(read_json("vision-report.json")["items"]) == 5
        assert Path("vision-report.html").read_text().count("<img") == 5
    assert any(Path("prefixes").iterdir())


def test_looped_models(follow, oracles):
    with follow("guides/looped-models.md", {"ByteDance/Ouro-1.4B": oracles / "ouro"}) as guide:
        reply = guide.run("lathe convert").stdout.removeprefix("ouro.gguf\n")
        assert reply.strip() and guide.run("--draft off").stdout == reply
        comparison = guide.run("lathe perplexity").stdout
        assert float(re.search(r"mean KL\D+([\d.]+)", comparison)[1]) > 0
        server = guide.serve("--loops 3")
        assert guide.call('"loops": 4')["timings"]["mean_loops"] == 4
        assert (
            server.call("/completion", {"prompt": "Hi", "n_predict": 2})[1]["timings"]["mean_loops"]
            == 3
        )


def write_queries(folder):
    """Takes the place of CLINC150, in its layout, with two intents that a tiny model can learn."""
    wordings = {"balance": "what is my balance", "pay": "pay a bill"}
    queries = [[f"{n} {words}", intent] for intent, words in wordings.items() for n in range(400)]
    random.Random(0).shuffle(queries)
    train = queries[200:] + [[words, intent] for intent, words in wordings.items()] * 50
    folder.mkdir(parents=True)
    splits = {"train": train, "val": [], "test": queries[:200]}
    (folder / "data_full.json").write_text(json.dumps(splits))
    (folder / "domains.json").write_text('{"banking": ["balance"], "credit_cards": ["pay"]}')
    shutil.copy(ROOT / "tests/data/real/text.txt", folder / "all_wiki_sents.txt")


def test_ternary_model(follow, oracles, monkeypatch):
    python = ROOT / ".venv-distill/bin/python"
    if not python.exists():
        pytest.skip("needs .venv-distill, which `make test-distill` makes")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "distill"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    os.symlink(ROOT / "examples", "examples")
    write_queries(Path("oos-eval/data"))
    settings = [f"model={oracles / 'llama'}", "warm_up.steps=2"]
    for stage in ("teacher", "distill"):
        settings += [f"{stage}.steps=60", f"{stage}.learning_rate=3e-3"]
    trainer = f"{python} -m lathe_distill intents.toml --set " + " --set ".join(settings)
    with follow("guides/ternary-model.md", {"lathe-distill intents.toml": trainer}) as guide:
        guide.skip("pip install")  # tests/install covers it
        assert json.loads(guide.run("intents.py").stdout).keys() == {"prompt", "answer"}
        assert "memory" in guide.run("--dry-run").stdout
        assert not Path("full/student.gguf").exists()
        assert "the gate accepted" in guide.run("intents.toml").stderr.splitlines()[-1]
        assert Path("full/gate-report.html").exists()
        assert guide.run("lathe run").stdout.strip() == "balance"


def test_publishing(follow, network):
    with follow("guides/publishing.md") as guide:
        assert guide.run("q4_0", status=3).stdout.splitlines()[-1].startswith("REJECT")
        guide.run("q8_0")
        assert Path("gate-report.html").exists()
        guide.run("lathe pack")
        (report,) = read_json("release/lathe-release.json")["reports"]
        assert report["verdict"] == "accept" and report["candidate_packed"]
        assert "license: apache-2.0" in Path("release/README.md").read_text()
        assert guide.run("lathe verify").stdout.startswith("release: OK")
