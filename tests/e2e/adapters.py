"""Seeded LoRA adapters in PEFT's layout."""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

PREFIX = "base_model.model."


def seeded_tensor(name, shape):
    """A saved head gets the values of a saved embedding, since a base may tie the two."""
    seed = name.replace("base_layer.", "").replace("lm_head.weight", "model.embed_tokens.weight")
    # Unlike the newer generators, this one promises the same stream in every version of NumPy.
    values = np.random.RandomState(zlib.crc32(seed.encode())).uniform(-0.2, 0.2, shape)
    return (values + ("norm" in name)).astype(np.float32)


def write_peft(folder, config, shapes):
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps(config))
    tensors = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
    save_file(tensors, folder / "adapter_model.safetensors")
    return folder


def adapt_every_matrix(folder, base_tensors, rank=4, alpha=2):
    """An adapter on each matrix of a base but its embedding."""
    shapes, targets = {}, set()
    for name, values in base_tensors.items():
        if values.ndim == 2 and "embed_tokens" not in name:
            module = name.removesuffix(".weight")
            targets.add(module.rpartition(".")[2])
            shapes[f"{PREFIX}{module}.lora_A.weight"] = (rank, values.shape[1])
            shapes[f"{PREFIX}{module}.lora_B.weight"] = (values.shape[0], rank)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": alpha}
    return write_peft(folder, config | {"target_modules": sorted(targets)}, shapes)


def merged_tensors(base_tensors, rank=4, alpha=2):
    """The base with `adapt_every_matrix` added to it."""
    merged = dict(base_tensors)
    for name, values in base_tensors.items():
        if values.ndim == 2 and "embed_tokens" not in name:
            module = PREFIX + name.removesuffix(".weight")
            down = seeded_tensor(f"{module}.lora_A.weight", (rank, values.shape[1]))
            up = seeded_tensor(f"{module}.lora_B.weight", (values.shape[0], rank))
            merged[name] = values + np.float32(alpha / rank) * up @ down
    return merged
