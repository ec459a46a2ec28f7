"""Prediction heads through the real binary. tests/engine holds their logits to the reference's."""

import json

import gguf
import numpy as np
import pytest
from e2e.mock_hub import MockHub
from e2e.oracle_models import ORACLES, check_oracle
from e2e.ranks import LOCAL_MPIRUN, needs_mpi, serving_job
from safetensors import deserialize
from test_experts import floats
from test_gpt_oss import write_tensors
from test_models import copy_folder

HEADS = ORACLES.parent / "heads"
FAMILIES = ["qwen35-moe", "glm-dsa", "glm-flash", "qwen4-moe", "glm5-next"]
# One of each kind of cache: recurrent, plain, recurrent in the head too, and the model's own.
KINDS = ["qwen35-moe", "glm-dsa", "qwen4-moe", "gemma4"]
ALWAYS = ["--draft", "always", "--draft-max", 3]
# Guesses share the noise of the final choice, so at this temperature some are right. No token
# repeats, so the context offers none.
REQUEST = {
    "prompt": list(range(10, 80)),
    "max_tokens": 40,
    "seed": 1,
    "temperature": 3,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "no_repeat_ngram_size": 1,
    "logprobs": 1,
    "ignore_eos": True,
}


def complete(server):
    """The reply, and how many guesses were made and were right."""
    status, reply = server.call("/v1/completions", REQUEST)
    assert status == 200, reply
    return reply["choices"], reply["timings"]["draft_n"], reply["timings"]["draft_n_accepted"]


def with_head(family, folder, change=lambda tensors: None):
    copy_folder(ORACLES / family, folder)
    tensors = dict(deserialize((folder / "model.safetensors").read_bytes()))
    tensors = {name: tensor for name, tensor in tensors.items() if "mtp." not in name}
    tensors |= dict(deserialize((HEADS / family / "head.safetensors").read_bytes()))
    change(tensors)
    write_tensors(folder / "model.safetensors", tensors)
    config = json.loads((folder / "config.json").read_text())
    if family.startswith("glm"):
        config["num_nextn_predict_layers"] = 1
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def model_and_head(family):
    return [ORACLES / family / "model.gguf", "-md", HEADS / family / "mtp.gguf"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_head_is_the_same_in_a_folder_converted_and_apart(run, serving, tmp_path, family):
    folder, converted = with_head(family, tmp_path / "model"), tmp_path / "model.gguf"
    run("convert", folder, "-o", converted, "--type", "bf16")
    ours = {tensor.name: tensor for tensor in gguf.GGUFReader(converted).tensors}
    for tensor in gguf.GGUFReader(HEADS / family / "mtp.gguf").tensors:
        if "down_inject" not in tensor.name:  # which lathe writes as two
            np.testing.assert_array_equal(floats(ours[tensor.name]), floats(tensor), tensor.name)

    results = []
    for model in ([folder], [converted], [converted, "-md", HEADS / family / "mtp.gguf"]):
        with serving(*model, *ALWAYS) as server:
            assert "the prediction head adds" in server.log()
            results.append(complete(server))
    assert results[1] == results[2]
    for model, (choices, drafted, accepted) in zip((folder, converted), results):
        assert 10 < accepted < drafted
        with serving(model, "--draft", "off") as server:
            assert "prediction head" not in server.log()
            assert complete(server) == (choices, 0, 0)
    assert "MTP head" in run("inspect", converted).stdout


@pytest.mark.parametrize("family", KINDS)
def test_a_saved_prefix_serves_with_and_without_a_head(serving, tmp_path, family):
    flags = ["--cache-dir", tmp_path / "cache"]
    with serving(ORACLES / family / "model.gguf", *flags, "--draft", "off") as server:
        expected = complete(server)[0]
    with serving(*model_and_head(family), *flags, *ALWAYS) as server:
        reply = server.call("/v1/completions", REQUEST)[1]
    assert reply["choices"] == expected
    assert reply["timings"]["cache_n"] > 60 and reply["timings"]["draft_n_accepted"] > 0


@pytest.mark.usefixtures("emulated_cards")
@pytest.mark.parametrize(
    ("family", "flags"),
    [("qwen4-moe", "-ngl 99"), ("glm-dsa", "-ngl 2"), ("gemma4", "-ngl 99 -sm none")],
)
def test_a_head_runs_on_the_main_card(serving, family, flags):
    with serving(ORACLES / family / "model.gguf", *flags.split(), "--draft", "off") as server:
        expected = complete(server)[0]
    with serving(*model_and_head(family), *flags.split(), *ALWAYS) as server:
        assert "the prediction head adds" in server.log()
        choices, _, accepted = complete(server)
    assert choices == expected and accepted > 10


@needs_mpi
@pytest.mark.parametrize("family", KINDS[:3])
def test_ranks_make_the_guesses_of_one_process(lathe, serving, tmp_path, family):
    with serving(*model_and_head(family), *ALWAYS) as server:
        expected = complete(server)
    flags = ["-m", *model_and_head(family), *ALWAYS]
    with serving_job([*LOCAL_MPIRUN, "-np", 2], lathe, flags, tmp_path) as job:
        assert complete(job) == expected
        job.finish()


def test_an_assistant_is_the_same_in_a_folder_and_a_gguf(serving):
    model = ORACLES / "gemma4/model.gguf"
    with serving(model, "--draft", "off") as server:
        expected = complete(server)[0]
    results = []
    for assistant in (HEADS / "gemma4", HEADS / "gemma4/mtp.gguf"):
        with serving(model, "-md", assistant, *ALWAYS) as server:
            results.append(complete(server))
    choices, drafted, accepted = results[0]
    assert results[1] == results[0] and choices == expected and 10 < accepted < drafted


@pytest.mark.usefixtures("emulated_cards")
def test_an_assistant_is_left_out_of_a_model_on_two_devices(run):
    log = run("run", *model_and_head("gemma4"), "-ngl", 2, "--raw", "Hi", "-n", 2, errors="replace")
    assert "on one device with all of the model's layers" in log.stderr


@pytest.mark.parametrize(
    ("family", "expected"),
    [("gemma4", "the prediction head adds"), ("glm-dsa", "going on without")],
)
def test_the_head_beside_a_model_on_the_hub_comes_along(
    run, hf_home, monkeypatch, family, expected
):
    files = {
        "M-BF16.gguf": (ORACLES / "gemma4/model.gguf").read_bytes(),
        "mtp-M-BF16.gguf": (HEADS / family / "mtp.gguf").read_bytes(),
    }
    with MockHub() as hub:
        hub.publish(files)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        run("pull", "org/repo")
    assert expected in run("run", "org/repo", "--raw", "Hi", "-n", 2, errors="replace").stderr
    assert ("MTP head" in run("inspect", "org/repo").stdout) == (family == "gemma4")
    run("rm", "org/repo:BF16")
    assert run("list").stdout == ""


def test_a_head_follows_a_prompt_through_its_images(lathe):
    projector = ["--mmproj", ORACLES / "glm5v/mmproj-glm5v.gguf"]
    check_oracle(lathe, "glm5v", "-m", *model_and_head("glm-dsa"), *projector, *map(str, ALWAYS))


def test_a_broken_head_leaves_its_model_running(run, tmp_path):
    folder = with_head("qwen35-moe", tmp_path / "model", lambda all: all.pop("mtp.norm.weight"))
    log = run("run", folder, "--raw", "Hello", "-n", 2, errors="replace").stderr
    assert "going on without the prediction head" in log and "mtp.norm.weight is missing" in log


def test_a_head_for_another_model_is_refused(run):
    def refusal(*arguments):
        return run("run", *arguments, "--raw", "Hello", status=1).stderr

    head = HEADS / "glm-flash/mtp.gguf"
    assert "its family is deepseek2, not glm-dsa" in refusal(ORACLES / "glm-dsa", "-md", head)
    assert "prediction head of another model" in refusal(ORACLES / "deepseek-v3", "-md", head)
    assert "is a prediction head, not a whole model" in refusal(head)
    assistant = HEADS / "gemma4/mtp.gguf"
    assert "its family is gemma4, not llama" in refusal(ORACLES / "llama", "-md", assistant)
    assert "number of KV heads is 1, not 2" in refusal(ORACLES / "gemma4-moe", "-md", assistant)
    assert "is a prediction head, not a whole model" in refusal(HEADS / "gemma4")
