"""What training a looped model and a prediction head on one core have in common."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from corpus import KINDS, path_of
from tokenizers import Tokenizer
from torch import Tensor, nn

SHARES = torch.tensor([0.45, 0.4, 0.15])  # of the batches, for each of KINDS


class Windows:
    """Draws stretches of the training text."""

    def __init__(self, corpus: Path, tokenizer: Tokenizer, most_characters: int) -> None:
        self.tokens = []
        for kind in KINDS:
            text = path_of(corpus, kind, held_out=False).read_text()[:most_characters]
            pieces = [text[at : at + 20_000] for at in range(0, len(text), 20_000)]
            encoded = tokenizer.encode_batch(pieces, add_special_tokens=False)
            self.tokens.append(torch.cat([torch.tensor(piece.ids) for piece in encoded]))

    def draw(self, count: int, length: int) -> Tensor:
        kinds = [self.tokens[kind] for kind in torch.multinomial(SHARES, count, replacement=True)]
        starts = [int(torch.randint(len(tokens) - length, ())) for tokens in kinds]
        return torch.stack([of[at : at + length] for of, at in zip(kinds, starts, strict=True)])


def train(model: nn.Module, loss_of_batch: Callable[[], Tensor], minutes: float) -> int:
    """Takes steps for so much processor time, and returns their number."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, weights in model.named_parameters():
        (matrices if "proj" in name else others).append(weights)
    optimizers = [
        torch.optim.Muon(matrices, lr=3e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, lr=3e-3, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    start, steps = time.process_time(), 0
    while (done := (time.process_time() - start) / (60 * minutes)) < 1:
        steps += 1
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_of_batch()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 3e-3 * min(steps / 30, 1, (1 - done) / 0.6)
            optimizer.step()
            optimizer.zero_grad()
        if steps % 20 == 0:
            print(f"{done:4.0%}  step {steps}  loss {loss.item():.3f}", flush=True)
    return steps
