"""Trains a small model of Ouro's architecture, and writes it as a Hugging Face folder.

    train_ouro.py corpus/ small-ouro/

The loss is that of the first stage in Ouro's paper (arXiv 2510.25741): each loop's cross-entropy,
weighted by the gate's chance of leaving there, less a share of that distribution's entropy.
"""

import argparse
import json
from pathlib import Path

import torch
from corpus import KINDS, path_of
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn import functional
from training import Windows, train

WIDTH, INNER, HEADS, LAYERS, LOOPS, VOCABULARY = 192, 512, 3, 3, 4, 2048
LENGTH, BATCH, ROPE_BASE, EPSILON, ENTROPY_WEIGHT = 256, 8, 10_000, 1e-6, 0.1
HEAD_WIDTH = WIDTH // HEADS
ANGLES = torch.outer(
    torch.arange(LENGTH), ROPE_BASE ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
)
COS, SIN = ANGLES.cos(), ANGLES.sin()


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def rotated(heads: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return torch.cat([first * COS - second * SIN, second * COS + first * SIN], -1)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn = nn.ModuleDict({f"{name}_proj": linear(WIDTH, WIDTH) for name in "qkvo"})
        self.mlp = nn.ModuleDict(
            {
                "gate_proj": linear(WIDTH, INNER),
                "up_proj": linear(WIDTH, INNER),
                "down_proj": linear(INNER, WIDTH),
            }
        )
        self.input_layernorm = nn.RMSNorm(WIDTH, EPSILON)
        self.input_layernorm_2 = nn.RMSNorm(WIDTH, EPSILON)
        self.post_attention_layernorm = nn.RMSNorm(WIDTH, EPSILON)
        self.post_attention_layernorm_2 = nn.RMSNorm(WIDTH, EPSILON)
        # At a gain of one, untrained branches would drown the embedding.
        nn.init.constant_(self.input_layernorm_2.weight, 0.3)
        nn.init.constant_(self.post_attention_layernorm_2.weight, 0.3)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.input_layernorm(x).bfloat16()
        queries, keys, values = (
            self.self_attn[f"{name}_proj"](normed).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for name in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(
            rotated(queries), rotated(keys), values, is_causal=True
        )
        attended = self.self_attn["o_proj"](mixed.transpose(1, 2).flatten(2))
        x = x + self.input_layernorm_2(attended.float())
        normed = self.post_attention_layernorm(x).bfloat16()
        gated = functional.silu(self.mlp["gate_proj"](normed)) * self.mlp["up_proj"](normed)
        return torch.add(x, self.post_attention_layernorm_2(self.mlp["down_proj"](gated).float()))


class Ouro(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.norm = nn.RMSNorm(WIDTH, EPSILON)
        self.early_exit_gate = nn.Linear(WIDTH, 1)
        self.lm_head = linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss."""
        x, targets = self.embed_tokens(tokens[:, :-1]), tokens[:, 1:].flatten()
        staying, loss = torch.ones(len(targets)), torch.zeros(len(targets))
        for loop in range(LOOPS):
            x = self.norm(self.layers(x))
            gate = self.early_exit_gate(x).flatten().float().sigmoid()
            leaving = staying * gate if loop < LOOPS - 1 else staying
            staying = staying - leaving
            errors = functional.cross_entropy(
                self.lm_head(x).flatten(0, 1), targets, reduction="none"
            )
            loss = loss + leaving * (errors + ENTROPY_WEIGHT * leaving.clamp_min(1e-9).log())
        return loss.mean()


def train_tokenizer(corpus: Path) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    samples = [path_of(corpus, kind, held_out=False).read_text()[:1_000_000] for kind in KINDS]
    tokenizer.train_from_iterator(samples, trainer)
    return tokenizer


def save(model: Ouro, tokenizer: Tokenizer, folder: Path) -> None:
    config = {
        "model_type": "ouro",
        "architectures": ["OuroForCausalLM"],
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "num_hidden_layers": LAYERS,
        "total_ut_steps": LOOPS,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": LENGTH,
        "rope_theta": ROPE_BASE,
        "rms_norm_eps": EPSILON,
        "hidden_act": "silu",
        "tie_word_embeddings": False,
        "eos_token_id": 0,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tokenizer.save(str(folder / "tokenizer.json"))
    weights = {
        name if name.startswith("lm_head") else f"model.{name}": tensor
        for name, tensor in model.state_dict().items()
    }
    save_file(weights, folder / "model.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=50, help="of one core")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    tokenizer = train_tokenizer(options.corpus)
    windows = Windows(options.corpus, tokenizer, most_characters=12_000_000)
    model = Ouro()
    compiled = torch.compile(model)
    steps = train(model, lambda: compiled(windows.draw(BATCH, LENGTH + 1)), options.minutes)
    save(model, tokenizer, options.folder)
    print(f"{steps * BATCH * LENGTH:,} tokens")


if __name__ == "__main__":
    main()
