"""The real `ollama` program as a client. It is found through OLLAMA_BIN or PATH."""

import json
import os
import re
import shutil
import subprocess

import gguf
import pytest
from conftest import PATIENCE, ROOT
from scripted_model import write_scripted_model
from several_models import chat, copy_models, loaded, mock_hub, prompt_of
from test_lora import write_gguf_adapter

__all__ = ["mock_hub"]

PROGRAM = os.environ.get("OLLAMA_BIN") or shutil.which("ollama")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs the ollama program; set OLLAMA_BIN")

MODELFILE = '''FROM tiny
SYSTEM """You are Mario.
Say "hi" first."""
PARAMETER temperature 0.5
PARAMETER num_ctx 600
PARAMETER num_predict 3
PARAMETER num_gpu 99
PARAMETER stop "[INST]"
PARAMETER stop "-a\\b"
MESSAGE user Is it you?
MESSAGE assistant It is me.
LICENSE """MIT"""
'''


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_models(oracles, tmp_path / "models", tiny="llama")


@pytest.fixture
def server(request, serving, folder, mock_hub):
    flags = getattr(request, "param", ["--allow-manage"])
    with serving(None, "--models-dir", folder, "-t", 1, *flags) as server:
        yield server


@pytest.fixture
def ollama(server, tmp_path):
    """Runs one command, and returns its output or, if it is meant to fail, its message."""

    def call(*arguments, status=0):
        environment = {"HOME": str(tmp_path), "OLLAMA_HOST": server.url}
        done = subprocess.run(
            [PROGRAM, *arguments],
            env=environment,
            cwd=tmp_path,
            input="",
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status == 0 and arguments[0] != "pull" else done.stderr

    return call


def names_in(table):
    return [line.split()[0] for line in table.splitlines()[1:]]


def test_list_show_run_ps_and_stop(ollama, server, folder, oracles):
    write_scripted_model(folder / "Talker-1B", oracles, {"Hello": ["Good", " day."]})
    assert names_in(ollama("list")) == ["Talker-1B:latest", "tiny:latest"]
    reader = gguf.GGUFReader(folder / "tiny.gguf")
    count = sum(int(tensor.n_elements) for tensor in reader.tensors)
    shown = ollama("show", "tiny")
    for label, value in {
        "architecture": "llama",
        "parameters": f"{count / 1000:.0f}K",
        "context length": reader.fields["llama.context_length"].contents(),
        "embedding length": reader.fields["llama.embedding_length"].contents(),
        "quantization": max(reader.tensors, key=lambda each: each.n_elements).tensor_type.name,
    }.items():
        assert re.search(rf"{label} +{value} *\n", shown), shown
    assert names_in(ollama("ps")) == []

    assert ollama("run", "talker", "Hello").strip() == "Good day."
    assert re.search(r"Talker-1B:latest .* 100% CPU .* 4 minutes from now", ollama("ps"))
    ollama("stop", "talker")
    assert names_in(ollama("ps")) == []
    assert "this server has Talker-1B, tiny" in ollama("run", "llama3.3:70b", "Hi", status=1)
    assert loaded(server) == set()


def test_create_cp_and_rm(ollama, server, tmp_path):
    (tmp_path / "Modelfile").write_text(MODELFILE)
    ollama("create", "mario")
    ollama("cp", "mario", "me/luigi:v2")
    (tmp_path / "Modelfile").write_text(ollama("show", "mario", "--modelfile"))
    ollama("create", "again")
    ollama("rm", "mario")
    assert names_in(ollama("list")) == ["again:latest", "me/luigi:v2", "tiny:latest"]
    for name in ("luigi", "again"):
        assert ollama("show", name, "--system").strip() == 'You are Mario.\nSay "hi" first.'
        assert ollama("show", name, "--license").strip() == "MIT"
        assert re.search("(?s)Mario.*Is it you.*It is me.*Hello", prompt_of(server, name))
        settings = server.call(f"/props?model={name}")[1]["default_generation_settings"]
        assert (settings["n_ctx"], settings["params"]["temperature"]) == (600, 0.5)
        assert settings["params"]["stop"] == ["[INST]", "-a\\b"]
        assert chat(server, name, max_tokens=None)["usage"]["completion_tokens"] == 3


def test_create_from_files(ollama, server, serving, folder, tmp_path):
    case = json.loads((ROOT / "tests/data/adapters.json").read_text())[0]
    write_gguf_adapter(tmp_path / "adapter.gguf", case)
    (tmp_path / "Modelfile").write_text("FROM ./models/tiny.gguf\nADAPTER ./adapter.gguf\n")
    ollama("create", "tuned")
    with serving(folder / "tiny.gguf", "--lora", tmp_path / "adapter.gguf", "-t", 1) as alone:
        assert chat(server, "tuned")["choices"] == chat(alone, "any")["choices"]


def test_pull_shows_progress(ollama):
    assert re.search(r"(?s)pulling \w{12}: 100%.*success", ollama("pull", "hf.co/org/repo"))
    assert names_in(ollama("list")) == ["org/repo:Q8_0", "tiny:latest"]
    ollama("rm", "org/repo:Q8_0")
    assert names_in(ollama("list")) == ["tiny:latest"]


@pytest.mark.parametrize("server", [[]], indirect=True)
def test_without_leave_it_is_told_why(ollama, tmp_path):
    (tmp_path / "Modelfile").write_text("FROM ./models/tiny.gguf\n")
    for command in ("pull hf.co/org/repo", "create mine", "cp tiny mine", "rm tiny"):
        error = ollama(*command.split(), status=1)
        assert "start it with --allow-manage" in error and '{"error"' not in error
