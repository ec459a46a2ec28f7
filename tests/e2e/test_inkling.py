"""Inkling-2-Mini: its repeated layers, its padded vocabulary, and the publisher's packed experts."""

import shutil

import gguf
import pytest
from e2e.oracle_models import check_oracle
from safetensors import deserialize
from test_gpt_oss import write_tensors
from test_models import copy_folder

DOWN = "model.llm.layers.0.mlp.experts.w2_weight"


def test_convert_writes_the_keys_of_llama_cpp(run, oracles, tmp_path):
    out, theirs = tmp_path / "out.gguf", oracles / "inkling/model.gguf"
    run("convert", oracles / "inkling", "-o", out, "--type", "bf16")
    own = gguf.GGUFReader(out).fields
    for key, field in gguf.GGUFReader(theirs).fields.items():
        if key.startswith("inkling2_loop.") or key == "tokenizer.ggml.tokens":
            assert own[key].contents() == field.contents(), key


def test_containers_give_the_same_bits(score, oracles):
    folder, file = oracles / "inkling", oracles / "inkling/model.gguf"
    assert score(folder) == score(file) == score(file, "--weights-budget", 0)


def test_inspect_names_the_repeated_layers(run, oracles):
    report = run("inspect", oracles / "inkling").stdout
    assert "3 through layers 2 to 5" in report
    assert "vocabulary 320" in report


def test_the_number_of_loops_can_be_overridden(run, score, oracles):
    folder, file = oracles / "inkling", oracles / "inkling/model.gguf"
    assert "loop.count" in run("run", file, "Hi", "--loops", 2, status=2).stderr
    fewer = score(file, "--override-kv", "inkling2_loop.loop.count=int:2")
    assert fewer == score(folder, "--override-kv", "loop_config.num_passes=int:2") != score(file)


# As floats, their activations are not rounded, so the limits for int8 must not be needed.
def test_packed_experts_decode_to_the_references_weights(lathe, run, oracles, tmp_path):
    out = tmp_path / "out.gguf"
    run("convert", oracles / "inkling-packed", "-o", out, "--type", "f32")
    floats = tmp_path / "inkling-floats"
    floats.mkdir()
    shutil.copy(oracles / "inkling-packed/expected.json", floats)
    check_oracle(lathe, floats, "-m", out)


@pytest.mark.parametrize("lost", ["_scale", "_amax", "_outer_scale_denominator"])
def test_an_incomplete_set_of_packed_tensors_is_refused(run, oracles, tmp_path, lost):
    folder = copy_folder(oracles / "inkling-packed", tmp_path / "model")
    tensors = dict(deserialize((folder / "model.safetensors").read_bytes()))
    del tensors[DOWN + lost]
    write_tensors(folder / "model.safetensors", tensors)
    done = run("inspect", folder, status=1)
    assert "w2_weight" in done.stderr and "not part of a matching set" in done.stderr
