"""Writes the folders of the `gemma4`, `gemma4-moe` and `gemma4-unified` oracles.

Each `model.gguf` is then written by llama.cpp's `convert_hf_to_gguf.py FOLDER --outtype bf16`.
"""

import json

from hybrid_oracle import write_hybrid_oracle
from make_expert_oracles import ORACLES
from transformers import AutoModelForImageTextToText

KINDS = {"w": "sliding_attention", "g": "full_attention"}


def text_config(kinds, **particulars):
    return {
        "vocab_size": 400,
        "max_position_embeddings": 2048,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": len(kinds),
        "layer_types": [KINDS[kind] for kind in kinds],
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "global_head_dim": 32,
        "sliding_window": 12,
        "final_logit_softcapping": 4.0,
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
            "full_attention": {
                "rope_type": "proportional",
                "partial_rotary_factor": 0.25,
                "rope_theta": 500.0,
            },
        },
    } | particulars


def tune(model):
    """Scores have no scale of their own, so the queries' gains are small, as in trained models."""
    for name, tensor in model.state_dict().items():
        if name.endswith("q_norm.weight"):
            tensor.mul_(0.3)
        elif name.endswith("layer_scalar"):
            tensor.uniform_(0.5, 1.0)
        elif name.endswith("router.scale"):
            tensor.mul_(8)


def write_tokenizer(folder):
    """That of the `gemma3` oracle, with Gemma 4's markers, and like it no other added tokens."""
    text = (ORACLES / "gemma3/tokenizer.json").read_text()
    text = text.replace("<start_of_turn>", "<|turn>").replace("<end_of_turn>", "<turn|>")
    document = json.loads(text)
    added = document["added_tokens"]
    document["added_tokens"] = [token for token in added if token["special"] and token["id"] < 400]
    (folder / "tokenizer.json").write_text(json.dumps(document) + "\n")
    settings = {
        "tokenizer_class": "GemmaTokenizer",
        **{f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk", "mask")},
        "extra_special_tokens": {"sot_token": "<|turn>", "eot_token": "<turn|>"},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")


def write(name, config, **options):
    write_hybrid_oracle(name, config, tune=tune, **options)
    write_tokenizer(ORACLES / name)


def main():
    # As E2B: the last three layers read the caches of the two before them.
    small = text_config(
        "wgwgwwg",
        num_key_value_heads=1,
        num_kv_shared_layers=3,
        use_double_wide_mlp=True,
        hidden_size_per_layer_input=8,
        vocab_size_per_layer_input=400,
    )
    whole = {"kind": AutoModelForImageTextToText}
    write("gemma4", {"model_type": "gemma4", "text_config": small}, **whole)

    keys_as_values = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
    mixture = text_config(
        "wgwg",
        model_type="gemma4_text",
        hidden_size_per_layer_input=0,
        enable_moe_block=True,
        num_experts=4,
        top_k_experts=2,
        moe_intermediate_size=32,
        **keys_as_values,
    )
    write("gemma4-moe", mixture)
    dense = text_config("wgwg", **keys_as_values)
    write("gemma4-unified", {"model_type": "gemma4_unified", "text_config": dense}, **whole)


if __name__ == "__main__":
    main()
