"""Writes GGUFs that have a real model's shapes and types, and random weights.

Speed depends on shapes and types alone, so such a file times an engine. Its answers mean nothing.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

# A block's f16 scales by their offsets, which give its weights a deviation of about 0.02.
SCALES = {
    Type.Q5_0: {0: 2.1e-3},
    Type.Q8_0: {0: 2.7e-4},
    Type.Q4_K: {0: 7.6e-5, 2: 5.7e-4},
    Type.Q6_K: {208: 1.5e-5},
}
GAINS = ("norm", "rope_freqs", "output_scale")  # tensors with these in their names are about 1
CHAT_TOKENS = {257: "<|im_start|>", 258: "<|im_end|>"}
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type: Type = Type.F32

    @property
    def size(self) -> int:
        weights, size = gguf.GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // weights * size


def in_block(block: int, tensors: Iterable[Tensor]) -> Iterator[Tensor]:
    return (tensor._replace(name=f"blk.{block}.{tensor.name}") for tensor in tensors)


def favoured_type(block: int, blocks: int) -> Type:
    """What Q4_K_M gives a block's values and down projections."""
    ends = block < blocks // 8 or block >= 7 * blocks // 8
    return Type.Q6_K if ends or (block - blocks // 8) % 3 == 2 else Type.Q4_K


def feed_forward(suffix: str, shape: tuple[int, ...], favoured: Type) -> Iterator[Tensor]:
    """The shape is that of the gate, or of a stack of gates."""
    *stack, hidden, width = shape
    yield from (Tensor(f"ffn_{role}{suffix}.weight", shape, Type.Q4_K) for role in ("gate", "up"))
    yield Tensor(f"ffn_down{suffix}.weight", (*stack, width, hidden), favoured)


def random_data(tensor: Tensor, random: np.random.Generator) -> NDArray[np.generic]:
    if tensor.type in (Type.F32, Type.F16):
        is_gain = tensor.name.endswith("weight") and any(word in tensor.name for word in GAINS)
        mean = -0.1 if tensor.name.endswith("ssm_a") else float(is_gain)
        values = mean + 0.01 * random.standard_normal(tensor.shape, np.float32)
        return values.astype(np.float32 if tensor.type == Type.F32 else np.float16)
    words = random.bit_generator.random_raw(math.ceil(tensor.size / 8))
    blocks = words.view(np.uint8)[: tensor.size].reshape(-1, gguf.GGML_QUANT_SIZES[tensor.type][1])
    for offset, scale in SCALES[tensor.type].items():
        blocks[:, offset : offset + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks


def add_counts(writer: gguf.GGUFWriter, counts: Mapping[str, int | list[int]]) -> None:
    """The keys go without their architecture."""
    for key, value in counts.items():
        if isinstance(value, list):
            writer.add_array(f"{writer.arch}.{key}", value)
        else:
            writer.add_uint32(f"{writer.arch}.{key}", value)


def add_vocabulary(writer: gguf.GGUFWriter, size: int, pre: str, special: dict[int, str]) -> None:
    """A token for each byte, one merge, and made-up words around the special tokens."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, printable), *(chr(256 + i) for i in range(256 - len(printable))), "ĠĠ"]
    tokens += [special.get(i, f"Ġw{i}") for i in range(len(tokens), size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([3 if i in special else 1 for i in range(size)])
    writer.add_token_merges(["Ġ Ġ"])


def start_slice(path: Path, architecture: str, vocabulary: int) -> gguf.GGUFWriter:
    """With a made-up tokenizer and a plain chat template."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_vocab_size(vocabulary)
    add_vocabulary(writer, vocabulary, "gpt-2", CHAT_TOKENS)
    writer.add_bos_token_id(min(CHAT_TOKENS))
    writer.add_eos_token_id(max(CHAT_TOKENS))
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE)
    return writer


def write_tensors(
    writer: gguf.GGUFWriter,
    path: Path,
    tensors: list[Tensor],
    holes: Iterable[Tensor] = (),
    seed: int = 0,
) -> None:
    """Finishes the file, one tensor at a time. The `holes` take no disk and read as zeros."""
    for tensor in tensors:
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype("f4"), tensor.size, tensor.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()

    random, skipped = np.random.default_rng(seed), set(holes)
    end = path.stat().st_size
    with path.open("r+b") as file:
        for tensor in tensors:
            end = file.seek(writer.ggml_pad(end, writer.data_alignment)) + tensor.size
            if tensor not in skipped:
                file.write(random_data(tensor, random).data)
        file.truncate(writer.ggml_pad(end, writer.data_alignment))
