"""Writes the folders of the `inkling` oracles, with what transformers gives.

Needs PyTorch and transformers. `inkling/model.gguf` is then written by llama.cpp's converter, as
bf16.
"""

import json

import torch
from hybrid_oracle import COMMON, ORACLES, VOCABULARY, write_hybrid_oracle
from transformers import AutoModelForImageTextToText

WINDOW, GLOBAL = "hybrid_sliding", "hybrid"
LOOP = {"core_start": 2, "core_end": 6, "num_passes": 3, "gate_rank": 8, "is_varloop": False}
# Each limit and cap is low enough to act, and each kind of layer begins and ends a block.
TEXT = COMMON | {
    "vocab_size": VOCABULARY + 32,
    "unpadded_vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 7,
    "layer_types": [WINDOW, GLOBAL, WINDOW, GLOBAL, GLOBAL, WINDOW, WINDOW],
    "n_layers_per_attn_res_block": 2,
    "loop_config": LOOP,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "swa_num_attention_heads": 3,
    "swa_num_key_value_heads": 1,
    "swa_head_dim": 8,
    "sliding_window_size": 12,
    "d_rel": 4,
    "rel_extent": 40,
    "log_scaling_n_floor": 16,
    "log_scaling_alpha": 0.2,
    "qk_l2_clip_threshold": 3.5,
    "rel_l2_clip_threshold": 2.0,
    "moe_intermediate_size": 16,
    "n_routed_experts": 4,
    "num_experts_per_tok": 3,
    "route_scale": 2.0,
    "mlp_gate_softcap": 1.5,
    "mlp_up_softcap": 2.5,
    "final_logit_softcapping": 6.0,
}
# NVFP4 needs rows of 64.
PACKED = {
    "hidden_size": 64,
    "moe_intermediate_size": 64,
    "num_hidden_layers": 3,
    "layer_types": [WINDOW, GLOBAL, WINDOW],
    "n_layers_per_attn_res_block": 1,
    "loop_config": LOOP | {"core_start": 1, "core_end": 2, "num_passes": 2},
    "n_routed_experts": 3,
}
VISION = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "patch_size": 2,
    "posemb_grid_size": 2,
    "projection_hidden_dim": 8,
}


def tune(model):
    """With larger gates and taps, transformers itself moves by 0.02 nats if its cache is f16."""
    for name, tensor in model.named_parameters():
        if name.endswith("norm.scale"):
            tensor.normal_(1, 0.4)
        elif name.endswith(".query"):
            tensor.normal_(0, 0.5)
        elif name.endswith(("static_weight", "bias.proj")):
            tensor.normal_(0, 0.7)
        elif "message_gate" in name:
            tensor.mul_(0.3)
        elif "weight_proj" in name:
            tensor.mul_(0.4)
    for name, tensor in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            tensor.normal_(0, 0.3)


def random_bytes(low, high, shape):
    return torch.randint(low, high, shape, dtype=torch.uint8)


def pack_experts(tensors):
    """Gives the middle layer's experts MXFP8, and the others NVFP4, as the publisher stores them."""
    for name in [name for name in tensors if name.endswith(("w13_weight", "w2_weight"))]:
        count, rows, columns = shape = tensors[name].shape
        if ".1." in name:
            signs = 128 * random_bytes(0, 2, shape)
            tensors[name] = (random_bytes(0, 127, shape) + signs).view(torch.float8_e4m3fn)
            tensors[name + "_scale"] = random_bytes(116, 119, (count, rows, columns // 32))
            continue
        tensors[name] = random_bytes(0, 256, (count, rows, columns // 2))
        scales = random_bytes(48, 64, (count, rows, columns // 16))
        tensors[name + "_scale"] = scales.view(torch.float8_e4m3fn)
        tensors[name + "_amax"] = torch.rand(count) + 1
        tensors[name + "_outer_scale_denominator"] = torch.tensor([36.0])


def write(name, text, republish=None):
    vision = VISION | {"text_hidden_size": text["hidden_size"]}
    config = {"model_type": "inkling2_loop", "text_config": text, "vision_config": vision}
    config["tie_word_embeddings"] = False
    write_hybrid_oracle(name, config, AutoModelForImageTextToText, tune, republish)
    # The publisher's config has the loop only in `loop_config`.
    path = ORACLES / name / "config.json"
    saved = json.loads(path.read_text())
    for key in ("layer_index_start", "layer_index_end", "num_passes", "gate_rank"):
        del saved["text_config"]["loop_" + key]
    path.write_text(json.dumps(saved, indent=2) + "\n")


if __name__ == "__main__":
    write("inkling", TEXT)
    write("inkling-packed", TEXT | PACKED, pack_experts)
