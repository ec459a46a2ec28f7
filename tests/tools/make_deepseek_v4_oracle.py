"""Writes the folder of the `deepseek-v4` oracle, with what transformers gives.

    make_deepseek_v4_oracle.py PUBLISHED

Needs PyTorch and transformers. llama.cpp's converter reads only the publisher's layout, with experts
in FP4, so the same model is also written in that way to the folder PUBLISHED. `model.gguf` is then
converted from there, as bf16.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import torch
from hybrid_oracle import COMMON, ORACLES, write_hybrid_oracle
from safetensors.torch import load_file, save_file

CONFIG = COMMON | {
    "model_type": "deepseek_v4",
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "compress_ratios": [0, 4, 128],
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "qk_rope_head_dim": 8,
    "q_lora_rank": 32,
    "o_groups": 2,
    "o_lora_rank": 16,
    "sliding_window": 12,
    "index_n_heads": 12,
    "index_head_dim": 16,
    "index_topk": 6,
    "rope_theta": 50.0,
    "compress_rope_theta": 400.0,
    "rope_scaling": {"type": "yarn", "factor": 16.0, "original_max_position_embeddings": 128},
    "hc_mult": 3,
    "hc_eps": 1e-6,
    "hc_sinkhorn_iters": 20,
    "moe_intermediate_size": 32,
    "n_routed_experts": 5,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "num_hash_layers": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.5,
    "scoring_func": "sqrtsoftplus",
    "swiglu_limit": 1.5,
    "rms_norm_eps": 1e-6,
}
LEVELS = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# A smaller last matrix keeps the int8 inputs of FP4 experts within the limits for floats.
EXPONENTS = {"gate_up_proj": -4, "down_proj": -6}


def tune(model):
    for name, tensor in model.state_dict().items():
        if name.endswith("tid2eid"):
            tensor.random_(CONFIG["n_routed_experts"])  # unsorted, and some name one expert twice
        elif name.endswith("correction_bias"):
            tensor.normal_(0, 0.2)
        elif name.endswith("scale"):
            tensor.uniform_(0.5, 2.5)
        elif name.endswith(("sinks", "base")):
            tensor.normal_(0.5, 1)
        elif exponent := EXPONENTS.get(name.rsplit(".")[-1]):
            tensor.copy_(LEVELS[torch.randint(16, tensor.shape)] * 2.0**exponent)


def publish(source, folder):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    config = CONFIG | {"architectures": ["DeepseekV4ForCausalLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {}
    for name, tensor in load_file(source / "model.safetensors").items():
        name = re.sub(r"^model\.|^lm_|_tokens", "", name).replace("hc_head.hc_", "hc_head_")
        name = name.replace("attn.norm.", "attn.kv_norm.")
        if ".experts." not in name:
            tensors[name] = tensor
            continue
        exponent = EXPONENTS["down_proj" if ".w2." in name else "gate_up_proj"]
        codes = (tensor[..., None].float() / 2.0**exponent == LEVELS).byte().argmax(-1).byte()
        tensors[name] = (codes[:, 0::2] | codes[:, 1::2] << 4).view(torch.int8)
        scales = torch.full((len(codes), codes.shape[1] // 32), 127 + exponent, dtype=torch.uint8)
        tensors[name.replace(".weight", ".scale")] = scales
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


if __name__ == "__main__":
    write_hybrid_oracle("deepseek-v4", json.loads(json.dumps(CONFIG)), tune=tune)
    publish(ORACLES / "deepseek-v4", Path(sys.argv[1]))
