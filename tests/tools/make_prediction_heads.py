"""Writes a prediction head for each of some oracles, and the guesses that transformers gives.

    make_prediction_heads.py SCRATCH

Needs PyTorch and transformers. Each `mtp.gguf` is then written by llama.cpp's converter from the
oracle with its head, which is left in SCRATCH: `convert_hf_to_gguf.py FOLDER --mtp --outtype bf16`.
"""

import copy
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import torch
from hybrid_oracle import ORACLES, VOCABULARY, randomise
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM
from transformers.modeling_layers import MtpLayer

HEADS = ORACLES.parent / "heads"
TOKENS = random.Random(1).choices(range(10, VOCABULARY), k=160)
# The guesses after each of these lengths are made as if the next tokens had been guessed.
LENGTHS, DEPTH = (2, 20, 30, 40, 52, 64, 67, 80, 150), 3
LAYER_LISTS = {
    "layer_types": None,
    "mlp_layer_types": "sparse",
    "indexer_types": "full",
}
QWEN_NAMES = {
    "enorm": "mtp.pre_fc_norm_embedding",
    "hnorm": "mtp.pre_fc_norm_hidden",
    "eh_proj": "mtp.fc",
    "post_norm": "mtp.norm",
}


def one_layer_model(model):
    """Its layer attends, and has experts if the model has any."""
    config = copy.deepcopy(model.config)
    config.num_hidden_layers, config.first_k_dense_replace = 1, 0
    for key, kind in LAYER_LISTS.items():
        if kinds := getattr(config, key, None):
            setattr(config, key, [kind or next(k for k in kinds if k != "linear_attention")])
    return AutoModelForCausalLM.from_config(config).float()


def published_tensors(name, model, block, joiner):
    with tempfile.TemporaryDirectory() as folder:
        block.save_pretrained(folder)
        saved = load_file(Path(folder) / "model.safetensors")
    layer = f"model.layers.{model.config.num_hidden_layers}."
    names = {part: layer + part for part in QWEN_NAMES} | {"post_norm": layer + "shared_head.norm"}
    if name.startswith("qwen"):
        layer, names = "mtp.layers.0.", QWEN_NAMES
    tensors = {
        layer + key.split("layers.0.")[1]: value for key, value in saved.items() if "layers" in key
    }
    for part, key in names.items():
        tensors[key + ".weight"] = (
            block.model.norm if part == "post_norm" else getattr(joiner, part)
        ).weight
    return {key: value.bfloat16() for key, value in tensors.items()}


def guesses(model, block, joiner, length):
    """As in llama.cpp, the first position has a row too, whose hidden state is zero."""
    tokens = torch.tensor([TOKENS[: length + DEPTH - 1]])
    states = model.model(tokens[:, : length - 1]).last_hidden_state
    states = torch.cat([torch.zeros_like(states[:, :1]), states], dim=1)
    for _ in range(DEPTH):
        embedded = model.model.embed_tokens(tokens[:, : states.shape[1]])
        joined = joiner.eh_proj(torch.cat([joiner.enorm(embedded), joiner.hnorm(states)], dim=-1))
        last = block.model(inputs_embeds=joined).last_hidden_state[:, -1:]
        states = torch.cat([states, last], dim=1)
        yield [round(logit, 4) for logit in model.lm_head(last)[0, 0, :16].tolist()]


@torch.no_grad()
def write_head(name, scratch):
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_pretrained(ORACLES / name, dtype=torch.float32)
    block = one_layer_model(model)
    joiner = MtpLayer(block.config, lambda *_: torch.nn.Identity(), type(block.model.norm), 0)
    for part in (block, joiner):
        randomise(part)
        part.bfloat16().float()
    folder = HEADS / name
    folder.mkdir(parents=True, exist_ok=True)
    tensors = published_tensors(name, model, block, joiner)
    save_file(tensors, folder / "head.safetensors", {"format": "pt"})
    logits = {length: list(guesses(model, block, joiner, length)) for length in LENGTHS}
    (folder / "expected.json").write_text(json.dumps({"tokens": TOKENS, "logits": logits}) + "\n")

    whole = Path(shutil.copytree(ORACLES / name, scratch / name, dirs_exist_ok=True))
    weights = load_file(ORACLES / name / "model.safetensors") | tensors
    save_file(weights, whole / "model.safetensors", {"format": "pt"})
    config = json.loads((whole / "config.json").read_text())
    key = "mtp_num_hidden_layers" if name.startswith("qwen") else "num_nextn_predict_layers"
    config.get("text_config", config)[key] = 1
    (whole / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    for oracle in ("qwen35-moe", "glm-dsa", "glm-flash"):
        write_head(oracle, Path(sys.argv[1]))
