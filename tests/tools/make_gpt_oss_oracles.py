"""Writes the folders of the `gpt-oss` oracles, with what transformers gives.

Needs PyTorch and transformers. Each `model.gguf` is then written by llama.cpp's converter, as bf16.
"""

import json

import torch
from hybrid_oracle import COMMON, ORACLES, write_hybrid_oracle
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

# YaRN's ramp runs from 0.9 to 3.2 pairs, so rounding it would show.
CONFIG = COMMON | {
    "model_type": "gpt_oss",
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "sliding_window": 12,
    "num_local_experts": 5,
    "num_experts_per_tok": 3,
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 150000.0,
        "factor": 4.0,
        "original_max_position_embeddings": 768,
        "truncate": False,
    },
    "max_position_embeddings": 3072,
}
# The exponents of each tensor's blocks. Gates and ups then often pass the limit of 7.
EXPONENTS = {"gate_up_proj": (123, 126), "down_proj": (117, 120)}


def write(name, settings, keeps_blocks):
    stored = {}

    def tune(model):
        for key, tensor in model.named_parameters():
            if key.endswith("sinks"):
                tensor.normal_(2, 1)
            elif key.endswith("router.weight"):
                tensor.mul_(2)
            elif exponents := EXPONENTS.get(key.rsplit(".")[-1]):
                experts, inputs, outputs = tensor.shape
                shape = (experts, outputs, inputs // 32)
                blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
                scales = torch.randint(*exponents, shape, dtype=torch.uint8)
                tensor.copy_(convert_moe_packed_tensors(blocks, scales))
                stored[key] = {f"{key}_blocks": blocks, f"{key}_scales": scales}

    write_hybrid_oracle(name, CONFIG | settings, tune=tune)
    if not keeps_blocks:
        return
    weights, config = ORACLES / name / "model.safetensors", ORACLES / name / "config.json"
    tensors = {}
    for key, tensor in load_file(weights).items():
        tensors |= stored.get(key, {key: tensor.clone()})
    save_file(tensors, weights, {"format": "pt"})
    quantization = {"quantization_config": {"quant_method": "mxfp4"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantization, indent=2) + "\n")


if __name__ == "__main__":
    write("gpt-oss", {}, keeps_blocks=False)
    write("gpt-oss-mxfp4", {"intermediate_size": 96}, keeps_blocks=True)
