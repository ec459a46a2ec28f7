"""Writes Gemma 4 E4B's text model in Q4_K_M, with random weights, for timing. It takes 4.5 GB.

gemma4_e4b.py FILE.gguf
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from gguf import GGMLQuantizationType as Type
from random_gguf import (
    Tensor,
    add_counts,
    favoured_type,
    feed_forward,
    in_block,
    start_slice,
    write_tensors,
)

BLOCKS, SHARING, WIDTH, HIDDEN, VOCABULARY = 42, 18, 2560, 10240, 262144
HEADS, KV_HEADS, LOCAL_SIZE, GLOBAL_SIZE, INPUT = 8, 2, 256, 512, 256
SLIDES = [block % 6 != 5 for block in range(BLOCKS)]
HEAD_KEYS = ("attention.key_length", "attention.value_length", "rope.dimension_count")
COUNTS: dict[str, int | list[int]] = {
    "block_count": BLOCKS,
    "context_length": 131072,
    "embedding_length": WIDTH,
    "feed_forward_length": HIDDEN,
    "embedding_length_per_layer_input": INPUT,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.sliding_window": 512,
    "attention.shared_kv_layers": SHARING,
    **{key: GLOBAL_SIZE for key in HEAD_KEYS},
    **{f"{key}_swa": LOCAL_SIZE for key in HEAD_KEYS},
}
NUMBERS = {
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.freq_base": 1e6,
    "rope.freq_base_swa": 1e4,
    "final_logit_softcapping": 30.0,
}


def block_tensors(block: int) -> Iterator[Tensor]:
    size = LOCAL_SIZE if SLIDES[block] else GLOBAL_SIZE
    favoured = favoured_type(block, BLOCKS)
    for norm in ("attn", "post_attention", "ffn", "post_ffw", "post"):
        yield Tensor(f"{norm}_norm.weight", (WIDTH,))
    yield Tensor("attn_q.weight", (HEADS * size, WIDTH), Type.Q4_K)
    yield Tensor("attn_q_norm.weight", (size,))
    if block < BLOCKS - SHARING:
        yield Tensor("attn_k.weight", (KV_HEADS * size, WIDTH), Type.Q4_K)
        yield Tensor("attn_k_norm.weight", (size,))
        yield Tensor("attn_v.weight", (KV_HEADS * size, WIDTH), favoured)
    yield Tensor("attn_output.weight", (WIDTH, HEADS * size), Type.Q4_K)
    yield from feed_forward("", (HIDDEN, WIDTH), favoured)
    yield Tensor("inp_gate.weight", (INPUT, WIDTH), Type.Q4_K)
    yield Tensor("proj.weight", (WIDTH, INPUT), Type.Q4_K)
    yield Tensor("layer_output_scale.weight", (1,))


def all_tensors() -> Iterator[Tensor]:
    yield Tensor("rope_freqs.weight", (GLOBAL_SIZE // 2,))
    yield Tensor("token_embd.weight", (VOCABULARY, WIDTH), Type.Q6_K)
    yield Tensor("per_layer_token_embd.weight", (VOCABULARY, BLOCKS * INPUT), Type.Q4_K)
    yield Tensor("per_layer_model_proj.weight", (BLOCKS * INPUT, WIDTH), Type.F16)
    yield Tensor("per_layer_proj_norm.weight", (INPUT,))
    for block in range(BLOCKS):
        yield from in_block(block, block_tensors(block))
    yield Tensor("output_norm.weight", (WIDTH,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    writer = start_slice(path, "gemma4", VOCABULARY)
    add_counts(writer, COUNTS)
    for key, value in NUMBERS.items():
        writer.add_float32(f"gemma4.{key}", value)
    writer.add_array("gemma4.attention.sliding_window_pattern", SLIDES)
    write_tensors(writer, path, list(all_tensors()))


if __name__ == "__main__":
    main()
