"""Which stages a config asks for, and what each reads and writes. Checks what it can up front."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .architecture import check_packable
from .config import Config, Stage
from .errors import DistillError
from .examples import Encoder, Example
from .folders import Folder, Storage, check_same_vocabulary


@dataclass(frozen=True)
class Data:
    source: str
    encoder: Encoder
    limit: int | None = None

    def examples(self) -> Iterator[Example]:
        return itertools.islice(self.encoder.read(self.source), self.limit)


@dataclass(frozen=True)
class Phase:
    name: str
    stage: Stage
    data: Data | None
    start: str  # the checkpoint that it starts from
    teacher: str | None
    result: Path
    storage: Storage

    @property
    def checkpoint(self) -> Path:
        return self.result.with_name(f"{self.name}.checkpoint.pt")


@dataclass(frozen=True)
class Plan:
    phases: list[Phase]
    source: Folder
    first_teacher: Folder
    base: str  # what the gate compares the student with


def make_plan(config: Config, processes: int) -> Plan:
    source = Folder(config.model)
    check_packable(source.name, source.net)
    first_teacher = source
    if config.teacher.model not in ("", config.model):
        first_teacher = Folder(config.teacher.model)
        check_same_vocabulary(source, first_teacher)
    # A ternary model has nothing to learn from itself.
    has_teacher = first_teacher is not source or not source.net.is_ternary

    output = Path(config.output)
    encoder = Encoder(source.tokenizer, config.max_length, config.raw)
    task = Data(config.data, encoder) if config.data else None
    start, teacher = source.name, first_teacher.name
    phases = []
    if has_teacher and config.teacher.steps:
        storage: Storage = "packed" if first_teacher.net.is_ternary else "floats"
        phases.append(
            Phase("teacher", config.teacher, task, teacher, None, output / "teacher", storage)
        )
        teacher = str(phases[-1].result)
        start = teacher if first_teacher is source else start
    if (warm_up := config.warm_up).steps:
        encoder = Encoder(source.tokenizer, warm_up.max_length, config.raw)
        text = Data(warm_up.data, encoder, warm_up.steps * warm_up.batch_size)
        phases.append(Phase("warm_up", warm_up, text, start, None, output / "warm_up", "masters"))
        start = str(phases[-1].result)
    distill = config.distill
    is_taught = has_teacher and (distill.logit_weight or distill.attention_weight)
    taught_by = teacher if is_taught else None
    phases.append(Phase("distill", distill, task, start, taught_by, output / "student", "packed"))

    for phase in phases:
        if phase.stage.steps and phase.stage.batch_size % processes:
            raise DistillError(
                f"{phase.name}.batch_size is {phase.stage.batch_size}; make it a multiple of the "
                f"{processes} processes"
            )
    return Plan(phases, source, first_teacher, teacher)
