"""Runs the stages that are not finished yet."""

import contextlib
import fcntl
import hashlib
from collections.abc import Iterator
from pathlib import Path

import torch
from tqdm import tqdm

from .config import DATA_SET_PREFIX, Config
from .corpus import Corpus, collate, write_corpus
from .errors import DistillError
from .files import remove
from .folders import Folder
from .ledger import check_and_record
from .model import Decoder
from .plan import Data, Phase, Plan
from .student import load_student
from .trainer import Trainer
from .training import train
from .workers import Workers

SAMPLE_EXAMPLES = 8


@contextlib.contextmanager
def holding(output: Path) -> Iterator[None]:
    output.mkdir(parents=True, exist_ok=True)
    with (output / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DistillError(f"another run is using {output}; choose another output") from None
        yield


def run_stages(config: Config, plan: Plan, workers: Workers) -> None:
    corpora = {
        phase.name: _corpus_path(config, phase.data)
        for phase in plan.phases
        if phase.data and phase.stage.steps
    }
    workers.on_first(lambda: _prepare(config, plan, corpora))
    for phase in plan.phases:
        if phase.result.exists():
            workers.say(f"{phase.name}: already finished in {phase.result}")
        else:
            corpus = Corpus(corpora[phase.name], config.seed) if phase.name in corpora else None
            _run_phase(config, phase, corpus, workers)


def _corpus_path(config: Config, data: Data) -> Path:
    """Named after all that decides its content, so that a later run can reuse it."""
    key = [config.model, data.source, data.limit, data.encoder.max_length, data.encoder.is_raw]
    if not data.source.startswith(DATA_SET_PREFIX):
        status = Path(data.source).stat()
        key += [status.st_size, status.st_mtime_ns]
    return Path(config.output) / "tokens" / hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def _prepare(config: Config, plan: Plan, corpora: dict[str, Path]) -> None:
    digests = {}
    for phase in plan.phases:
        if phase.data and (path := corpora.get(phase.name)):
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                examples = phase.data.examples()
                with tqdm(examples, "tokenising", phase.data.limit, delay=5, mininterval=5) as bar:
                    write_corpus(path, bar)
            with (path / "tokens").open("rb") as tokens:
                digests[phase.name] = hashlib.file_digest(tokens, "sha256").hexdigest()
    check_and_record(config, plan.phases, digests)


def _run_phase(config: Config, phase: Phase, corpus: Corpus | None, workers: Workers) -> None:
    start = Folder(phase.start)
    model = _load(config, phase, start, corpus)
    weights = model.state_dict() if corpus is None else {}
    if corpus is not None:
        model.recomputes = config.recompute
        teacher = Folder(phase.teacher).load() if phase.teacher else None
        trainer = Trainer(model, teacher, phase.stage, workers)
        train(phase, trainer, corpus, workers, config.checkpoint_steps)
        weights = trainer.weights()

    def finish() -> None:
        start.save_trained(phase.result, model.net, weights, phase.storage)
        remove(phase.checkpoint)

    workers.on_first(finish)


def _load(config: Config, phase: Phase, start: Folder, corpus: Corpus | None) -> Decoder:
    if phase.name == "teacher":
        return start.load()
    sample = collate(corpus.draw(0, SAMPLE_EXAMPLES), torch.device("cpu")) if corpus else None
    return load_student(start, config.sub_norms, sample)
