"""Writes tests/data/ternary_variants.json: what transformers gives for each ternary variant.

Needs PyTorch, transformers and accelerate, which the tests themselves do not.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "e2e"))

import ternary_models


def insert_sub_norms(model, tensors, epsilon):
    """Only transformers' BitNet class has them of its own."""
    for index, layer in enumerate(model.model.layers):
        for owner, last, name in (
            (layer.self_attn, "o_proj", "self_attn.attn_sub_norm"),
            (layer.mlp, "down_proj", "mlp.ffn_sub_norm"),
        ):
            gain = ternary_models.from_bf16(tensors[f"model.layers.{index}.{name}.weight"])
            norm = torch.nn.RMSNorm(len(gain), epsilon)
            norm.weight.data = torch.from_numpy(gain)
            setattr(owner, last, torch.nn.Sequential(norm, getattr(owner, last)))


def prompt_logprobs(variant, prompt):
    config, tensors = ternary_models.make(*variant)
    with tempfile.TemporaryDirectory() as folder:
        ternary_models.save(Path(folder), config, tensors)
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        torch.nn.Module.float(model)  # a quantised model keeps some of its stored types
        if "sub_norm_eps" in config:
            insert_sub_norms(model, tensors, config["sub_norm_eps"])
        with torch.no_grad():
            logprobs = model(torch.tensor([prompt])).logits[0].log_softmax(-1)
    return [round(logprobs[i, token].item(), 4) for i, token in enumerate(prompt[1:])]


def main():
    torch.compiler.set_stance("force_eager")
    prompt = random.Random(0).choices(range(10, 320), k=48)
    results = {"prompt": prompt} | {
        name: prompt_logprobs(variant, prompt) for name, variant in ternary_models.VARIANTS.items()
    }
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in results.items()]
    (TESTS / "data/ternary_variants.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
