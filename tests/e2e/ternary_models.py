"""Small ternary models in each published form, made from a seed."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np

ORACLE = Path(__file__).resolve().parents[1] / "data/oracles/bitnet"
MULTIPLY = {"quant_method": "bitnet", "linear_class": "autobitlinear"}
ONLINE = MULTIPLY | {"quantization_mode": "online"}
DIVIDE = {"quant_method": "bitnet"}
SUB_NORMS = {"sub_norm_eps": 0.05}
SHAPE = {
    "vocab_size": 320,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}
ODD_ROWS = {
    "hidden_size": 576,
    "intermediate_size": 8640,
    "num_hidden_layers": 1,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}

# Each has a model_type, a quantization_config, and other keys of config.json.
VARIANTS = {
    "llama-divide": ("llama", DIVIDE, {}),
    "qwen2-biases-divide": ("qwen2", DIVIDE, {}),
    "qwen2-biases-multiply": ("qwen2", MULTIPLY, {}),
    "online": ("bitnet", ONLINE, {"hidden_act": "relu2"}),
    "online-silu": ("bitnet", ONLINE, {"hidden_act": "silu"}),
    "float-module": ("llama", ONLINE | {"modules_to_not_convert": ["lm_head", "up_proj"]}, {}),
    "input-norms": ("qwen3", DIVIDE | {"use_rms_norm": True, "rms_norm_eps": 0.1}, {}),
    "qwen3-sub-norms": ("qwen3", MULTIPLY, SUB_NORMS),
    "odd-rows": ("llama", MULTIPLY, ODD_ROWS | SUB_NORMS),
}


def to_bf16(values):
    return (np.asarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def from_bf16(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


def pack(trits):
    quarters = (trits + 1).astype(np.uint8).reshape(4, -1, trits.shape[1])
    return quarters[0] | quarters[1] << 2 | quarters[2] << 4 | quarters[3] << 6


def gains(random, size):
    return to_bf16(random.uniform(0.5, 1.5, size))


def linear(random, name, shape, quantization):
    """Without a quantization_config, the floats themselves are ternary."""
    step = random.uniform(0.8, 1.6) / np.sqrt(shape[1])
    tensors = {}
    if quantization.get("use_rms_norm"):
        tensors[f"{name}.rms_norm.weight"] = gains(random, shape[1])
    if quantization.get("quantization_mode") == "online":
        return tensors | {f"{name}.weight": to_bf16(random.normal(0, step, shape))}
    trits = random.randint(-1, 2, shape, np.int8)
    if not quantization:
        return {f"{name}.weight": to_bf16(trits * step)}
    scale = step if "linear_class" in quantization else 1 / step
    return tensors | {f"{name}.weight": pack(trits), f"{name}.weight_scale": to_bf16([scale])}


def block(random, config):
    width, hidden, head = (config[key] for key in ("hidden_size", "intermediate_size", "head_dim"))
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    family = config["model_type"]
    norms = {"input_layernorm": width, "post_attention_layernorm": width}
    if family == "qwen3":
        norms |= {"self_attn.q_norm": head, "self_attn.k_norm": head}
    if family == "ouro":
        norms |= {"input_layernorm_2": width, "post_attention_layernorm_2": width}
    if family == "bitnet" or "sub_norm_eps" in config:
        norms |= {"self_attn.attn_sub_norm": queries, "mlp.ffn_sub_norm": hidden}
    tensors = {f"{name}.weight": gains(random, size) for name, size in norms.items()}
    for name, shape in {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }.items():
        tensors |= linear(random, name, shape, config.get("quantization_config", {}))
        if family == "qwen2" and name.endswith(("q_proj", "k_proj", "v_proj")):
            tensors[f"{name}.bias"] = to_bf16(random.normal(0, 1, shape[0]))
    return tensors


def make(model_type, quantization, patch):
    """Returns a config and its tensors, of which those in uint16 hold bf16."""
    config = SHAPE | {"model_type": model_type} | patch
    if quantization:
        config["quantization_config"] = quantization
    random = np.random.RandomState(0)  # its stream is frozen, unlike the newer generators'
    table = (config["vocab_size"], config["hidden_size"])
    tensors = {
        "model.embed_tokens.weight": to_bf16(random.normal(0, 1, table)),
        "lm_head.weight": to_bf16(random.normal(0, 2 / np.sqrt(table[1]), table)),
        "model.norm.weight": gains(random, table[1]),
    }
    for layer in range(config["num_hidden_layers"]):
        tensors |= {f"model.layers.{layer}.{k}": v for k, v in block(random, config).items()}
    return config, tensors


def save(folder, config, tensors):
    folder.mkdir(exist_ok=True)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(ORACLE / name, folder / name)
    (folder / "config.json").write_text(json.dumps(config))
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, values in tensors.items():
        header[name] = {
            "dtype": "U8" if values.dtype == np.uint8 else "BF16",
            "shape": values.shape,
            "data_offsets": [offset, offset := offset + values.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(values.tobytes() for values in tensors.values())
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return folder
