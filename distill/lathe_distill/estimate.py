"""The dry run: times shallow copies of the models on the real data, and scales to full depth.

The copies have random weights, so this needs neither the download nor the memory of the real run.
"""

import dataclasses
import itertools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from .architecture import Architecture
from .config import Config
from .corpus import Ids
from .model import Decoder
from .plan import Data, Phase, Plan
from .student import student_architecture
from .trainer import Trainer
from .workers import Workers

SAMPLE_EXAMPLES = 2000
PROBE_PARAMETERS = 40e6
PROBE_STEPS = 3
# An f32 weight, its gradient and AdamW's two moments. A checkpoint leaves out the gradient.
TRAINING_BYTES, CHECKPOINT_BYTES = 16, 12


class Cost(NamedTuple):
    pass_seconds: float  # forward and backward, for one micro-batch
    update_seconds: float
    activation_bytes: float


def print_estimate(config: Config, plan: Plan, workers: Workers) -> None:
    precision = "bf16" if workers.uses_bf16 else "f32"
    print(f"{workers.count} x {workers.device.type}, {precision}; memory is for each process")
    print(_row("stage", "steps", "tokens", "time", "memory", "checkpoint"))
    total = 0.0
    for phase in plan.phases:
        if phase.data and phase.stage.steps:
            total += _print_phase(config, plan, phase, _sample(phase.data), workers)
    print(_row("all", "", "", tqdm.format_interval(total), "", "").rstrip())
    print("Time leaves out tokenising, checkpoints, traffic between processes and the gate.")
    print("Memory counts tensors alone; allow up to twice as much.")


def _row(name: str, *cells: str) -> str:
    return f"{name:<8}" + "".join(f"{cell:>15}" for cell in cells)


def _sample(data: Data) -> list[Ids]:
    examples = itertools.islice(data.examples(), SAMPLE_EXAMPLES)
    return sorted((np.array(each, np.int32) for each in examples), key=len)


def _print_phase(
    config: Config, plan: Plan, phase: Phase, sample: Sequence[Ids], workers: Workers
) -> float:
    stage = phase.stage
    teacher = plan.first_teacher.net if phase.teacher else None
    student = student_architecture(plan.source.net, config.sub_norms)
    net = plan.first_teacher.net if phase.name == "teacher" else student
    share = stage.batch_size // workers.count
    size = min(share, stage.micro_batch_size)
    typical = [sample[(2 * index + 1) * len(sample) // (2 * size)] for index in range(size)]
    cost = _Probe(phase, typical, workers.alone(), config.recompute).at_full_depth(net, teacher)

    seconds = stage.steps * (cost.pass_seconds * share / size + cost.update_seconds)
    tokens = stage.steps * stage.batch_size * np.mean([len(each) - 1 for each in sample])
    parameters = count_parameters(net)
    memory = parameters * TRAINING_BYTES / (workers.count if workers.is_sharded else 1)
    memory += cost.activation_bytes
    if teacher:
        memory += count_parameters(teacher) * (2 if workers.freezes_to_bf16(teacher) else 4)
    sizes = (f"{each / 1e6:,.0f} MB" for each in (memory, parameters * CHECKPOINT_BYTES))
    counts = f"{stage.steps:,}", f"{tokens:,.0f}"
    print(_row(phase.name, *counts, tqdm.format_interval(seconds), *sizes), flush=True)
    return seconds


def count_parameters(net: Architecture) -> int:
    with torch.device("meta"):
        return sum(each.numel() for each in Decoder(net).parameters())


def _with_layers(net: Architecture, layers: int) -> Architecture:
    return dataclasses.replace(net, layers=layers)


def _probe_depth(net: Architecture) -> int:
    """Deep enough that the layers' cost stands out from the head's."""
    layer = count_parameters(_with_layers(net, 2)) - count_parameters(_with_layers(net, 1))
    return min(net.layers, max(2, int(PROBE_PARAMETERS / layer)))


@dataclasses.dataclass(frozen=True)
class _Probe:
    phase: Phase
    examples: Sequence[Ids]
    workers: Workers
    recomputes: bool

    def at_full_depth(self, net: Architecture, teacher: Architecture | None) -> Cost:
        thin, thin_teacher = _with_layers(net, 1), teacher and _with_layers(teacher, 1)
        base = np.array(self._measure(thin, thin_teacher))
        total = base.copy()
        if (depth := _probe_depth(net)) > 1:
            deeper = self._measure(_with_layers(net, depth), thin_teacher)
            total += (deeper - base).clip(0) * (net.layers - 1) / (depth - 1)
        if teacher and (depth := _probe_depth(teacher)) > 1:
            deeper = self._measure(thin, _with_layers(teacher, depth))
            total += (deeper - base).clip(0) * (teacher.layers - 1) / (depth - 1)
        return Cost(*total)

    def _measure(self, net: Architecture, teacher: Architecture | None) -> Cost:
        model = _random_model(net)
        model.recomputes = self.recomputes
        frozen = _random_model(teacher) if teacher else None
        trainer = Trainer(model, frozen, self.phase.stage, self.workers)
        kept = self._activation_bytes(trainer, model)
        passing = updating = math.inf
        for _ in range(PROBE_STEPS):
            start = self._now()
            trainer.find_gradients(self.examples)
            middle = self._now()
            trainer.update(0)
            passing, updating = min(passing, middle - start), min(updating, self._now() - middle)
        return Cost(passing, updating, kept)

    def _activation_bytes(self, trainer: Trainer, model: Decoder) -> int:
        """What the forward pass keeps for the backward one."""
        kept = {}

        def keep(tensor: Tensor) -> Tensor:
            storage = tensor.untyped_storage()
            kept[storage.data_ptr()] = storage.nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            trainer.find_gradients(self.examples)
        for each in model.parameters():
            kept.pop(each.untyped_storage().data_ptr(), None)
        return sum(kept.values())

    def _now(self) -> float:
        if self.workers.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


def _random_model(net: Architecture) -> Decoder:
    model = Decoder(net)
    # Tied to the default embedding, logits are so peaked that gradients go subnormal, and slow.
    torch.nn.init.normal_(model.model.embed_tokens.weight, std=0.02)
    return model
