"""DeepSeek V4: the publisher's layout, its tables of experts, and the variants that are refused."""

import json
import struct

import gguf
import numpy as np
import pytest
from e2e.oracle_models import check_oracle
from safetensors import deserialize
from test_experts import floats
from test_gpt_oss import write_tensors
from test_models import copy_folder

TABLE = "model.layers.0.ffn.gate.tid2eid"


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_folder(oracles / "deepseek-v4", tmp_path / "model")


@pytest.fixture
def tensors(folder):
    return dict(deserialize((folder / "model.safetensors").read_bytes()))


def patch_config(folder, patch):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | patch))


def contents(path):
    return {
        t.name: t.data if t.tensor_type.name == "I32" else floats(t)
        for t in gguf.GGUFReader(path).tensors
    }


@pytest.mark.parametrize("container", ["", "model.gguf"])
def test_converting_gives_llama_cpps_file(lathe, run, oracles, tmp_path, container):
    theirs, ours = oracles / "deepseek-v4/model.gguf", tmp_path / "out.gguf"
    run("convert", oracles / "deepseek-v4" / container, "-o", ours, "--type", "bf16")
    np.testing.assert_equal(contents(ours), contents(theirs))
    written = gguf.GGUFReader(ours).fields
    for key, field in gguf.GGUFReader(theirs).fields.items():
        if key.startswith("deepseek4.") and not key.endswith("embedding_length_out"):
            assert written[key].contents() == field.contents(), key
    check_oracle(lathe, "deepseek-v4", "-m", ours)


def test_the_publishers_names_and_config(score, folder, tensors):
    expected = score(folder)
    published = {"mtp.0.norm.weight": tensors["model.norm.weight"]}
    for name, tensor in tensors.items():
        name = name.removeprefix("model.").replace("_tokens", "").replace("head.hc_", "head_")
        published[name.replace("attn.norm.", "attn.kv_norm.")] = tensor
    write_tensors(folder / "model.safetensors", published)
    dropped = ["rope_parameters", "partial_rotary_factor", "layer_types", "mlp_layer_types"]
    scaling = {"type": "yarn", "factor": 16, "original_max_position_embeddings": 128}
    added = {"rope_scaling": scaling, "compress_ratios": [0, 4, 128, 0], "num_hash_layers": 1}
    patch_config(folder, dict.fromkeys(dropped) | added)
    assert score(folder) == expected


def test_mapped_weights_give_the_same_bits(score, oracles):
    file = oracles / "deepseek-v4/model.gguf"
    assert score(file, "--weights-budget", 0) == score(file)


@pytest.mark.parametrize("expert", [-1, 5])
def test_a_table_with_an_unknown_expert_is_named(run, folder, tensors, expert):
    tensors[TABLE]["data"] = struct.pack("<q", expert) + tensors[TABLE]["data"][8:]
    write_tensors(folder / "model.safetensors", tensors)
    message = run("run", folder, "a", "-n", 1, status=1).stderr
    assert f"{TABLE} names expert {expert}" in message


@pytest.mark.parametrize(
    ("patch", "named"),
    [
        ({"model_type": "deepseek_v41"}, "deepseek_v41"),
        ({"quantization_config": {"quant_method": "fp8"}, "expert_dtype": "fp4"}, "FP8"),
        ({"scoring_func": "sigmoid"}, "scoring_func"),
        ({"norm_topk_prob": False}, "norm_topk_prob"),
        ({"num_key_value_heads": 2}, "num_key_value_heads"),
        ({"o_groups": 3}, "o_groups"),
        ({"compress_rates": {"heavily_compressed_attention": 64}}, "compress_rates"),
        ({"layer_types": None, "compress_ratios": [0, 2, 1]}, "compress_ratios"),
        ({"mlp_layer_types": ["moe", "hash_moe", "moe"]}, "mlp_layer_types"),
    ],
)
def test_other_variants_are_refused_before_any_tensor_is_read(run, folder, tensors, patch, named):
    write_tensors(folder / "model.safetensors", {TABLE: tensors[TABLE]})
    patch_config(folder, patch)
    assert named in run("inspect", folder, status=1).stderr


@pytest.mark.usefixtures("emulated_cards")
def test_listed_experts_in_ram_beside_a_card(lathe):
    check_oracle(lathe, "deepseek-v4", "-ngl", "all", "--cpu-moe")
