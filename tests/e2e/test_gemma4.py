"""The containers and the tokenizer of Gemma 4, and the containers of Muse Glimmer."""

import json
import random

import numpy as np
import pytest
import tokenizers
from e2e.oracle_models import check_model, check_oracle
from safetensors.numpy import save_file
from test_convert import keys_of, tensors_of, values_of
from test_gemma import FRAGMENTS, widen
from test_models import copy_folder


@pytest.fixture
def converted(run, oracles, tmp_path):
    def call(oracle):
        run("convert", oracles / oracle, "-o", tmp_path / "converted.gguf", "--type", "f32")
        return tmp_path / "converted.gguf"

    return call


@pytest.mark.parametrize("model", ["gemma4-unified", "gemma4-unified/model.gguf"])
def test_the_unified_model_matches_its_reference(lathe, model):
    check_model(lathe, model)


@pytest.mark.parametrize("oracle", ["gemma4", "gemma4-moe", "gemma4-unified", "muse-glimmer"])
def test_converting_gives_the_reference_gguf(lathe, oracles, converted, oracle):
    file, reference = converted(oracle), oracles / oracle / "model.gguf"
    check_oracle(lathe, oracle, "-m", file)
    ours = tensors_of(file)
    for name, tensor in tensors_of(reference).items():
        # lathe stores those apart, which llama.cpp reads too.
        if "gate_up_exps" not in name:
            np.testing.assert_array_equal(values_of(ours[name]), values_of(tensor), name)
    keys, theirs = keys_of(file), keys_of(reference)
    assert keys["tokenizer.ggml.model"] == theirs["tokenizer.ggml.model"]
    for key, value in theirs.items():
        # Some counts may be stated once, or for each layer.
        if key.startswith(theirs["general.architecture"]):
            assert np.all(np.array(keys[key]) == np.array(value)), key


def test_a_request_gets_its_references_ids_from_every_form(run, oracles, converted):
    folder = oracles / "gemma4"
    text = "".join(random.Random(0).choices(FRAGMENTS, k=1000))
    expected = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    for model in (folder, folder / "model.gguf", converted("gemma4")):
        ids = run("tokenize", model, "--no-parse-special", input=text).stdout.split()
        assert list(map(int, ids)) == expected, model


def test_a_folder_as_published_runs_as_its_text_half(lathe, oracles, tmp_path):
    """Those have the older keys, weights that no layer uses, and encoders of images and sound."""
    folder = copy_folder(oracles / "gemma4", tmp_path / "gemma4")
    tensors = widen(folder)
    for name in ("k_proj", "v_proj", "k_norm"):
        tensors[f"model.language_model.layers.5.self_attn.{name}.weight"] = np.ones(4, np.float32)
    for name in ("audio_tower.input_max", "embed_audio.w", "embed_vision.w", "vision_tower.w"):
        tensors[f"model.{name}"] = np.array(1, np.float32)
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    del config["text_config"]["per_layer_config"]
    # The second counts only where keys serve as values.
    config["text_config"] |= {"global_head_dim": 32, "num_global_key_value_heads": 2}
    (folder / "config.json").write_text(json.dumps(config))
    check_oracle(lathe, "gemma4", "-m", folder)
