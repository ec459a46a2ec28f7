"""What a checkpoint's config.json says about its network, and whether it can be distilled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from .errors import DistillError

# Each family, and the class of transformers that supplies the defaults of its config.
FAMILIES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "bitnet": "bitnet",
    "ouro": "llama",
}
ROW_MULTIPLE = 64


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    feed_forward: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    epsilon: float
    activation: str
    frequencies: Tensor
    rotation_gain: float
    is_tied: bool
    has_qkv_bias: bool
    has_output_bias: bool
    has_mlp_bias: bool
    has_qk_norms: bool
    is_looped: bool
    loops: int
    is_ternary: bool
    sub_norm_epsilon: float | None
    input_norm_epsilon: float | None


def read_architecture(name: str, stated: Mapping[str, Any]) -> Architecture:
    family = stated.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise DistillError(
            f"{name} has the architecture {family!r}, which cannot be distilled; "
            f"use one of {', '.join(FAMILIES)}"
        )
    try:
        return _interpret(family, stated)
    except Exception as error:  # transformers' validators share no narrower base
        raise DistillError(f"{name}: config.json: {' '.join(str(error).split())}") from error


def _interpret(family: str, stated: Mapping[str, Any]) -> Architecture:
    ignored = ("model_type", "auto_map", "layer_types", "quantization_config")
    config = AutoConfig.for_model(
        FAMILIES[family], **{key: value for key, value in stated.items() if key not in ignored}
    )
    quantization = stated.get("quantization_config") or {}
    _check_supported(config, quantization)
    head_size = (
        getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    )
    frequencies, rotation_gain = _read_rope(config, head_size)
    has_bias = getattr(config, "attention_bias", False)
    own_sub_norms = config.rms_norm_eps if family == "bitnet" else None
    return Architecture(
        vocabulary=config.vocab_size,
        width=config.hidden_size,
        feed_forward=config.intermediate_size,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_size=head_size,
        epsilon=config.rms_norm_eps,
        activation=config.hidden_act,
        frequencies=frequencies,
        rotation_gain=rotation_gain,
        is_tied=config.tie_word_embeddings,
        has_qkv_bias=has_bias or family == "qwen2",
        has_output_bias=has_bias,
        has_mlp_bias=getattr(config, "mlp_bias", False),
        has_qk_norms=family == "qwen3",
        is_looped=family == "ouro",
        loops=stated.get("total_ut_steps", 4) if family == "ouro" else 1,
        is_ternary=bool(quantization),
        sub_norm_epsilon=stated.get("sub_norm_eps", own_sub_norms),
        input_norm_epsilon=(
            quantization.get("rms_norm_eps", 1e-6) if quantization.get("use_rms_norm") else None
        ),
    )


def _check_supported(config: Any, quantization: Mapping[str, Any]) -> None:
    if quantization and quantization.get("quant_method") != "bitnet":
        method = quantization.get("quant_method")
        raise ValueError(f"the weights are quantised with {method}; start from the float model")
    if set(quantization.get("modules_to_not_convert") or ()) - {"lm_head"}:
        raise ValueError("modules_to_not_convert may name only lm_head")
    if config.hidden_act not in ("silu", "relu2"):
        raise ValueError(f"hidden_act is {config.hidden_act}, but must be silu or relu2")
    if getattr(config, "use_sliding_window", False):
        raise ValueError("a GGUF cannot express use_sliding_window; set it to false")
    if getattr(config, "skip_loop_final_norm", False):
        raise ValueError("skip_loop_final_norm is not supported")


def _read_rope(config: Any, head_size: int) -> tuple[Tensor, float]:
    kind = config.rope_parameters["rope_type"]
    if kind == "default":
        exponents = torch.arange(0, head_size, 2) / head_size
        return 1 / config.rope_parameters["rope_theta"] ** exponents, 1.0
    if kind not in ("linear", "llama3", "yarn"):
        raise ValueError(f"the RoPE scaling is {kind}, but must be linear, llama3 or yarn")
    frequencies, gain = ROPE_INIT_FUNCTIONS[kind](config)
    return frequencies, gain


def check_packable(name: str, architecture: Architecture) -> None:
    """Refuses a model that lathe could not store as trits once it was trained."""
    rows = {
        "hidden_size": architecture.width,
        "intermediate_size": architecture.feed_forward,
        "num_attention_heads * head_dim": architecture.heads * architecture.head_size,
    }
    for key, width in rows.items():
        if width % ROW_MULTIPLE:
            raise DistillError(
                f"{name}: {key} is {width}, but lathe's ternary rows are multiples of "
                f"{ROW_MULTIPLE}; choose another model, or lathe convert --type q4_k_m"
            )
