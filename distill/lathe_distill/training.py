"""A stage's loop, with its progress bar and its checkpoints."""

import math
import pickle
import sys
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from .corpus import Corpus
from .curves import LossLog
from .errors import DistillError
from .files import atomically
from .plan import Phase
from .trainer import Trainer
from .workers import Workers

CHECKPOINT_VERSION = 1


def train(phase: Phase, trainer: Trainer, corpus: Corpus, workers: Workers, interval: int) -> None:
    stage = phase.stage
    first = saved = _resume(phase.checkpoint, trainer)
    log = LossLog(phase.result.parent, phase.name, first) if workers.is_first else None
    resuming = f", resuming after step {first}" if first else ""
    workers.say(f"{phase.name}: {stage.steps} steps, learning rate {trainer.peak_rate:g}{resuming}")
    bar = tqdm(
        desc=phase.name,
        total=stage.steps,
        initial=first,
        unit="step",
        mininterval=0.2 if sys.stderr.isatty() else 30,
        disable=not workers.is_first,
    )
    with bar:
        for step in range(first, stage.steps):
            figures = trainer.find_gradients(corpus.draw(step, stage.batch_size))
            _check_finite(phase, figures, step, saved)
            # Only now are the weights that the last step left known to be good.
            if step > saved and step % interval == 0:
                _save(phase.checkpoint, step, trainer.state(), log)
                saved = step
            rate = trainer.update(step)
            if log:
                log.add(step + 1, figures | {"learning_rate": rate})
            bar.set_postfix(figures, refresh=False)
            bar.update()
    if log:
        log.draw()


def _check_finite(phase: Phase, figures: dict[str, float], step: int, saved: int) -> None:
    if all(map(math.isfinite, figures.values())):
        return
    shown = ", ".join(f"{name} {value:.3g}" for name, value in figures.items())
    kept = f"{phase.checkpoint} holds step {saved}" if saved else "the stage has no checkpoint yet"
    raise DistillError(
        f"{phase.name}: step {step + 1} turned NaN or infinite ({shown}); {kept}; "
        f"lower {phase.name}.learning_rate and run again"
    )


def _save(path: Path, step: int, state: dict[str, Any], log: LossLog | None) -> None:
    if not log:
        return
    try:
        with atomically(path) as partial:
            torch.save({"version": CHECKPOINT_VERSION, "step": step, **state}, partial)
    except RuntimeError as error:
        raise DistillError(f"cannot write {path}; is the disk full? {error}") from None
    log.draw()


def _resume(path: Path, trainer: Trainer) -> int:
    if not path.exists():
        return 0
    remedy = "delete it to start the stage again"
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
        raise DistillError(f"{path} is damaged; {remedy}") from None
    if state.get("version") != CHECKPOINT_VERSION:
        raise DistillError(f"{path} is from another version of lathe-distill; {remedy}")
    trainer.restore(state)
    return int(state["step"])
