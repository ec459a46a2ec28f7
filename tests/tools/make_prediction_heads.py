"""Writes a prediction head for each of some oracles, and the guesses that transformers gives.

    make_prediction_heads.py SCRATCH [ORACLE...]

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
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.modeling_layers import MtpLayer, MtpLayerHC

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
    "e_proj": "mtp.fc_embedding",
    "h_proj": "mtp.fc_hidden",
}


class PlainResidual(torch.nn.Module):
    """In place of a hyper-connection of GLM-5.3, it keeps all streams equal."""

    def forward(self, streams):
        return torch.ones(streams.shape[:-1]), torch.eye(streams.shape[-2]), streams[..., 0, :]


class Skipped(torch.nn.Module):
    def __init__(self, *_, **__):
        super().__init__()

    def forward(self, rows, **_):
        return rows


def load(folder):
    has_vision = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
    kind = AutoModelForImageTextToText if has_vision else AutoModelForCausalLM
    return kind.from_pretrained(folder, dtype=torch.float32)


def has_streams(model):
    return hasattr(model.get_decoder(), "hyper_connection_mixer")


def one_layer_model(model):
    """Its layer attends, and has experts if the model has any."""
    whole = copy.deepcopy(model.config)
    config = whole.get_text_config()
    config.num_hidden_layers, config.first_k_dense_replace, config.ple_layer_ids = 1, 0, []
    for key, kind in LAYER_LISTS.items():
        if kinds := getattr(config, key, None):
            setattr(config, key, [kind or next(k for k in kinds if k != "linear_attention")])
    block = type(model)._from_config(whole).float().eval()
    layer = block.get_decoder().layers[0]
    if hasattr(layer, "attn_hc"):
        layer.attn_hc = layer.ffn_hc = PlainResidual()
    return block


def new_joiner(block):
    decoder, config = block.get_decoder(), block.config.get_text_config()
    if has_streams(block):
        return MtpLayerHC(config, Skipped, type(decoder.hyper_connection_mixer.hc_norm), Skipped, 0)
    return MtpLayer(config, Skipped, type(decoder.norm), 0, use_post_norm=False)


def published_tensors(name, model, block, joiner):
    with tempfile.TemporaryDirectory() as folder:
        block.save_pretrained(folder)
        saved = load_file(Path(folder) / "model.safetensors")
    start = next(key for key in saved if "layers.0.self_attn" in key).split("layers.0.")[0]
    layer = f"{start}layers.{model.config.get_text_config().num_hidden_layers}."
    names = {part: layer + part for part in QWEN_NAMES} | {"post_norm": layer + "shared_head.norm"}
    if name.startswith("qwen"):
        layer, names = "mtp.layers.0.", QWEN_NAMES
    moves = {
        f"{start}layers.0.": layer,
        f"{start}norm.": names["post_norm"] + ".",
        f"{start}hyper_connection_mixer.": "mtp.hyper_connection_mixer.",
    }
    tensors = {
        new + key.removeprefix(old): value
        for old, new in moves.items()
        for key, value in saved.items()
        if key.startswith(old)
    }
    for key, value in joiner.named_parameters():
        tensors[names[key.removesuffix(".weight")] + ".weight"] = value
    return {key: value.bfloat16() for key, value in tensors.items()}


def run(model, joined=None, **inputs):
    """The last hidden states, and those that a head takes: with streams, before their last mix."""
    decoder, streams = model.get_decoder(), []
    if not has_streams(model):
        last = decoder(inputs_embeds=joined, use_cache=False, **inputs).last_hidden_state
        return last, last
    mixer = decoder.hyper_connection_mixer
    hooks = [mixer.register_forward_pre_hook(lambda _, given: streams.append(given[0]))]
    if joined is not None:
        hooks.append(decoder.layers[0].register_forward_pre_hook(lambda *_: (joined,)))
        inputs["input_ids"] = torch.zeros(joined.shape[:2], dtype=torch.long)
    last = decoder(use_cache=False, **inputs).last_hidden_state
    for hook in hooks:
        hook.remove()
    return last, streams[0]


def guesses(model, block, joiner, length):
    """As in llama.cpp, the first position has a row too, whose hidden state is zero."""
    tokens = torch.tensor([TOKENS[: length + DEPTH - 1]])
    states = run(model, input_ids=tokens[:, : length - 1])[1]
    states = torch.cat([torch.zeros_like(states[:, :1]), states], dim=1)
    for _ in range(DEPTH):
        embedded = model.get_input_embeddings()(tokens[:, : states.shape[1]])
        last, state = run(block, joiner(embedded, states, None, None, None, None))
        states = torch.cat([states, state[:, -1:]], dim=1)
        yield [round(logit, 4) for logit in model.lm_head(last)[0, -1, :16].tolist()]


@torch.no_grad()
def write_head(name, scratch):
    torch.manual_seed(1)
    model = load(ORACLES / name)
    block = one_layer_model(model)
    joiner = new_joiner(block)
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
    weights = load_file(ORACLES / name / "model.safetensors")
    weights = {key: value for key, value in weights.items() if "mtp." not in key} | tensors
    save_file(weights, whole / "model.safetensors", {"format": "pt"})
    config = json.loads((whole / "config.json").read_text())
    key = "mtp_num_hidden_layers" if name.startswith("qwen") else "num_nextn_predict_layers"
    config.get("text_config", config)[key] = 1
    (whole / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    for oracle in sys.argv[2:] or ("qwen35-moe", "qwen4-moe", "glm-dsa", "glm-flash", "glm5-next"):
        write_head(oracle, Path(sys.argv[1]))
