"""Writes tests/data/variants.json: what transformers gives for the oracles under other settings.

Needs PyTorch and transformers, which the tests themselves do not.
"""

import json
import random
import shutil
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

DATA = Path(__file__).resolve().parents[1] / "data"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}

# Each names an oracle and the keys of its config.json to replace.
VARIANTS = {
    "unscaled": ("llama", {"rope_scaling": None}),
    "linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 3.0}}),
    "yarn": ("qwen3", {"rope_scaling": YARN}),
    "yarn-tuned": (
        "qwen2",
        {"rope_scaling": YARN | {"beta_fast": 4, "beta_slow": 0.2, "attention_factor": 1.3}},
    ),
    "yarn-untruncated": (
        "llama",
        {"rope_scaling": YARN | {"truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5}},
    ),
    "rope-parameters": ("qwen3", {"rope_parameters": YARN | {"rope_theta": 300.0}}),
    "mistral-window": (
        "llama",
        {"model_type": "mistral", "rope_scaling": None, "sliding_window": 9},
    ),
    "qwen-window": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    ),
    "gemma-older-keys": (
        "gemma3",
        {
            "rope_parameters": None,
            "layer_types": None,
            "rope_scaling": {"rope_type": "linear", "factor": 2.0},
            "rope_local_base_freq": 100.0,
            "sliding_window_pattern": 2,
        },
    ),
    "gemma-scaled-and-capped": (
        "gemma3",
        {"query_pre_attn_scalar": 40, "final_logit_softcapping": 3.0},
    ),
}


def prompt_logprobs(oracle, patch, prompt):
    source = DATA / "oracles" / oracle
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(source / "model.safetensors", folder)
        config = json.loads((source / "config.json").read_text()) | patch
        (Path(folder) / "config.json").write_text(json.dumps(config))
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        with torch.no_grad():
            logprobs = model(torch.tensor([prompt])).logits[0].log_softmax(-1)
    return [round(logprobs[i, token].item(), 4) for i, token in enumerate(prompt[1:])]


def main():
    prompt = random.Random(0).choices(range(10, 320), k=100)
    lines = [
        json.dumps(
            {
                "name": name,
                "oracle": oracle,
                "patch": patch,
                "prompt": prompt,
                "logprobs": prompt_logprobs(oracle, patch, prompt),
            }
        )
        for name, (oracle, patch) in VARIANTS.items()
    ]
    (DATA / "variants.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
