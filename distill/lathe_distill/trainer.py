"""One model under training: its step, and the state that a checkpoint holds."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.checkpoint import state_dict as states

from . import losses
from .config import Distill, Stage
from .corpus import Ids, collate
from .model import Batch, Decoder
from .workers import Workers

LARGEST_GRADIENT = 1.0
# Trits flip only when a weight moves by its matrix's mean size, which differs tenfold by model.
FLOAT_RATE_PER_SIZE, TERNARY_RATE_PER_SIZE = 1e-3, 5e-3
WHOLE = states.StateDictOptions(full_state_dict=True, cpu_offload=True)


class Trainer:
    def __init__(
        self, model: Decoder, teacher: Decoder | None, stage: Stage, workers: Workers
    ) -> None:
        self._stage, self._workers = stage, workers
        self.peak_rate = stage.learning_rate or _usual_rate(model)
        self._teacher = teacher and workers.freeze(teacher)
        self._model = workers.spread(model)
        parameters = list(self._model.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [each for each in parameters if each.dim() > 1]},
            {"params": [each for each in parameters if each.dim() == 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups, betas=(0.9, 0.95), weight_decay=stage.weight_decay, fused=True
        )

    def find_gradients(self, examples: Sequence[Ids]) -> dict[str, float]:
        """Takes the whole batch, works on this process's share, and returns the batch's losses."""
        workers, size = self._workers, self._stage.micro_batch_size
        # Dividing by the whole batch's counts makes the result independent of how it is shared.
        tokens = sum(len(example) - 1 for example in examples)
        targets = sum(int((example[1:] >= 0).sum()) for example in examples)
        share = examples[workers.rank :: workers.count]
        totals: dict[str, Tensor] = {}
        self._optimizer.zero_grad()
        for start in range(0, len(share), size):
            with self._syncing(start + size >= len(share)):
                terms = self._losses(
                    collate(share[start : start + size], workers.device), tokens, targets
                )
                (terms["loss"] * workers.count).backward()
            totals = {name: term.detach() + totals.get(name, 0) for name, term in terms.items()}
        sums = workers.sum(torch.stack(list(totals.values()))).tolist()
        norm = nn.utils.clip_grad_norm_(self._model.parameters(), LARGEST_GRADIENT)
        return dict(zip(totals, sums, strict=True)) | {"gradient_norm": float(norm)}

    def update(self, step: int) -> float:
        """Returns the learning rate, which rises in a line and falls along a cosine."""
        steps = self._stage.steps
        rising = (step + 1) / max(1, self._stage.ramp * steps)
        rate = self.peak_rate * min(rising, (1 + math.cos(math.pi * step / steps)) / 2)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._optimizer.step()
        return rate

    def weights(self) -> dict[str, Any]:
        """Every process must call this or `state`, and the first gets the result."""
        return states.get_model_state_dict(self._model, options=WHOLE)

    def state(self) -> dict[str, Any]:
        optimizer = states.get_optimizer_state_dict(self._model, self._optimizer, options=WHOLE)
        return {"model": self.weights(), "optimizer": optimizer}

    def restore(self, state: dict[str, Any]) -> None:
        states.set_state_dict(
            self._model,
            self._optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
            options=states.StateDictOptions(full_state_dict=True),
        )

    def _losses(self, batch: Batch, tokens: int, targets: int) -> dict[str, Tensor]:
        stage = self._stage
        depth = stage.attention_depth if isinstance(stage, Distill) else 1.0
        with self._workers.autocast():
            ours = self._model(batch, depth)
            theirs = self._teacher and self._teacher(batch, depth)
        loss = losses.cross_entropy(ours.logits, batch.targets) / targets
        terms = {"cross_entropy": loss}
        if theirs and isinstance(stage, Distill):
            if stage.logit_weight:
                term = losses.logit_distillation(ours.logits, theirs.logits, stage.temperature)
                terms["logits"] = term / targets
                loss = loss + stage.logit_weight * terms["logits"]
            if stage.attention_weight:
                term = losses.relation_distillation(ours.states, theirs.states, batch.present)
                terms["attention"] = term / tokens
                loss = loss + stage.attention_weight * terms["attention"]
        return {"loss": loss} | terms

    def _syncing(self, is_last: bool) -> contextlib.AbstractContextManager[Any]:
        if is_last or not isinstance(self._model, nn.parallel.DistributedDataParallel):
            return contextlib.nullcontext()
        return self._model.no_sync()


def _usual_rate(model: Decoder) -> float:
    sizes = [float(each.weight.detach().abs().mean()) for each in model.projections().values()]
    per_size = TERNARY_RATE_PER_SIZE if model.net.is_ternary else FLOAT_RATE_PER_SIZE
    return float(f"{per_size * sum(sizes) / max(1, len(sizes)):.2g}")
