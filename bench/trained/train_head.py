"""Trains a prediction head on a frozen Llama model, and writes both as one Hugging Face folder.

    train_head.py corpus/ smollm2-with-head/

The head starts as a copy of the model's last layer. It learns to give the model's own next hidden
state, and the model's distribution over the commonest tokens.
"""

import argparse
import copy
import json
import shutil
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from training import Windows, train
from transformers import AutoModelForCausalLM

WINDOWS, LENGTH, BATCH, TOKENS_COMPARED = 2400, 128, 4, 4096


class Head(nn.Module):
    def __init__(self, model: nn.Module, width: int, epsilon: float) -> None:
        super().__init__()
        self.enorm, self.hnorm = nn.RMSNorm(width, epsilon), nn.RMSNorm(width, epsilon)
        self.eh_proj = nn.Linear(2 * width, width, bias=False)
        self.block = copy.deepcopy(model).float().requires_grad_()
        layers = self.block.get_submodule("layers")
        self.block.register_module("layers", nn.ModuleList(list(layers.children())[-1:]))
        self.block.register_module("embed_tokens", None)

    def forward(self, embedded: Tensor, states: Tensor) -> Tensor:
        joined = self.eh_proj(torch.cat([self.enorm(embedded), self.hnorm(states)], -1))
        guessed: Tensor = self.block(inputs_embeds=joined.float(), use_cache=False)[0]
        return guessed

    def as_layer(self, number: int) -> dict[str, Tensor]:
        """Its tensors, under the names that DeepSeek V3 gives them."""
        return {
            f"model.layers.{number}."
            + name.removeprefix("block.layers.0.").replace("block.", "shared_head."): tensor
            for name, tensor in self.state_dict().items()
        }


def save(source: Path, head: Head, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in source.glob("*.json"):
        shutil.copyfile(file, folder / file.name)
    config = json.loads((source / "config.json").read_text()) | {"num_nextn_predict_layers": 1}
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    weights = load_file(source / "model.safetensors") | head.as_layer(config["num_hidden_layers"])
    save_file(weights, folder / "model.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--minutes", type=float, default=8, help="of one core")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    source = Path(snapshot_download(options.model, allow_patterns=["*.json", "model.safetensors"]))
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16).requires_grad_(False)
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    tokens = Windows(options.corpus, tokenizer, most_characters=4_000_000).draw(WINDOWS, LENGTH)
    states = torch.cat([model.model(part, use_cache=False)[0] for part in tokens.split(8)])
    earlier = functional.pad(states, (0, 0, 1, -1))  # the first position has a state of zero
    commonest = tokens.flatten().bincount().topk(TOKENS_COMPARED).indices
    output = model.lm_head.weight[commonest]
    head = Head(model.model, model.config.hidden_size, model.config.rms_norm_eps)

    def loss_of_batch() -> Tensor:
        chosen = torch.randint(WINDOWS, (BATCH,))
        guessed = head(model.model.embed_tokens(tokens[chosen]).float(), earlier[chosen].float())
        logits, wanted = ((each @ output.T).flatten(0, 1) for each in (guessed, states[chosen]))
        return functional.cross_entropy(logits, wanted.softmax(-1)) + functional.smooth_l1_loss(
            guessed, states[chosen].float()
        )

    steps = train(head, loss_of_batch, options.minutes)
    save(source, head, options.folder)
    print(f"{steps * BATCH / WINDOWS:.1f} times through {WINDOWS * LENGTH:,} tokens")


if __name__ == "__main__":
    main()
