"""Drafting through the real binary: its flags, and draft models that fit and do not."""

import json
import shutil

import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import save_file

REPEATING = {"prompt": "Hello", "max_tokens": 33, "seed": 1, "logit_bias": {"100": 100}}
VARIED = {"prompt": "Hello", "max_tokens": 33, "seed": 1, "no_repeat_ngram_size": 1}


def complete(serving, model, request, flags):
    with serving(model, *flags) as server:
        status, reply = server.call("/v1/completions", request | {"ignore_eos": True})
    assert status == 200, reply
    return reply["choices"], reply["timings"]["draft_n_accepted"]


@pytest.fixture
def copy(oracles, tmp_path):
    folder = shutil.copytree(oracles / "llama", tmp_path / "draft")
    (folder / "model.gguf").unlink()
    return folder


@pytest.mark.parametrize(
    ("flags", "least", "most"),
    [
        ("", 10, 30),
        ("--draft 1", 5, 15),
        ("--draft 0", 0, 0),
        ("--draft ALWAYS --draft-max 1", 15, 15),
        ("--draft always --spec-draft-n-max 40 --draft-min 31", 0, 0),
    ],
)
def test_lookup_is_on_by_default_and_bounded_by_flags(serving, oracles, flags, least, most):
    expected, none = complete(serving, oracles / "llama", REPEATING, ["--draft", "off"])
    choices, accepted = complete(serving, oracles / "llama", REPEATING, flags.split())
    assert (choices, none) == (expected, 0)
    assert least <= accepted <= most


def test_a_draft_model_may_have_more_or_fewer_rows(serving, oracles, copy):
    tensors = {}
    for name, stored in deserialize((copy / "model.safetensors").read_bytes()):
        bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16  # of bf16
        tensors[name] = bits.view(np.float32).reshape(stored["shape"])
    config = json.loads((copy / "config.json").read_text())
    for name in tensors.keys() & {"model.embed_tokens.weight", "lm_head.weight"}:
        tensors[name] = np.pad(tensors[name], ((0, 64), (0, 0)))
    save_file(tensors, copy / "model.safetensors")
    (copy / "config.json").write_text(
        json.dumps(config | {"vocab_size": config["vocab_size"] + 64})
    )

    for model, draft in ((oracles / "llama", copy), (copy, oracles / "llama")):
        expected, _ = complete(serving, model, VARIED, ["--draft", "off", "-md", "absent.gguf"])
        choices, accepted = complete(serving, model, VARIED, ["--draft", "always", "-md", draft])
        assert choices == expected
        assert accepted > 20


def test_run_takes_a_draft_model(run, oracles):
    command = ["run", oracles / "llama", "--raw", "Hello", "-n", "20", "--seed", "1"]
    drafted = run(*command, "--model-draft", oracles / "llama/model.gguf", "--draft", "always")
    assert drafted.stdout == run(*command, "--draft", "off").stdout
    assert "the draft model adds" in drafted.stderr


def test_a_draft_model_that_cannot_serve_is_refused(run, oracles, copy):
    def refusal(draft):
        return run("run", oracles / "llama", "--raw", "Hello", "-md", draft, status=1).stderr

    tokenizer = json.loads((copy / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (copy / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert f"is 'b' in {copy} and 'a' in the model" in refusal(copy)
    assert "is a looped model" in refusal(oracles / "ouro")
    assert "absent.gguf" in refusal(copy / "absent.gguf")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--draft-min 17", "is above --draft-max"),
        ("--draft 257", "from 0 to 256"),
        ("--draft -1", "from 0 to 256"),
        ("--draft 4 --draft-max 5", "not both"),
        ("--draft maybe", "wavefront"),
    ],
)
def test_wrong_flags_are_refused(run, oracles, flags, words):
    assert words in run("run", oracles / "llama", "Hello", *flags.split(), status=2).stderr
