"""Keeps a run from continuing work that was done with other settings or data."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .config import Config
from .errors import DistillError
from .files import write_text
from .plan import Phase

VERSION = 1
# The remedies for a loss that went wrong, which may change while their stage is unfinished.
ADJUSTABLE = ("learning_rate", "logit_weight", "attention_weight")


def check_and_record(config: Config, phases: Sequence[Phase], digests: Mapping[str, str]) -> None:
    """`digests` identifies the tokens of each phase that has any."""
    path = Path(config.output) / "run.json"
    recorded = _read(path)
    settings: dict[str, Any] = {
        "model": config.model,
        "teacher.model": config.teacher.model,
        "seed": config.seed,
    }
    stages = {}
    for phase in phases:
        own = dataclasses.asdict(phase.stage) | {"data": digests.get(phase.name)}
        del own["micro_batch_size"]
        # A stage also depends on all that came before it.
        settings = settings | {f"{phase.name}.{key}": value for key, value in own.items()}
        if phase.name != "teacher":
            settings["sub_norms"] = config.sub_norms
        stages[phase.name] = settings
        _check_phase(phase, recorded.get(phase.name), settings)
    write_text(path, json.dumps({"version": VERSION, "stages": recorded | stages}, indent=2) + "\n")


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_bytes())
        if content["version"] == VERSION:
            return dict(content["stages"])
    except (ValueError, KeyError, TypeError):
        pass
    raise DistillError(f"{path} is not this version's record of a run; choose another output")


def _check_phase(phase: Phase, before: Mapping[str, Any] | None, now: Mapping[str, Any]) -> None:
    is_finished = phase.result.exists()
    work = phase.result if is_finished else phase.checkpoint
    if not work.exists():
        return
    if before is None:
        raise DistillError(f"{work} is not from this run; move it, or choose another output")
    free = set() if is_finished else {f"{phase.name}.{key}" for key in ADJUSTABLE}
    for key in sorted((before.keys() | now.keys()) - free):
        if before.get(key) != now.get(key):
            change = f"{key} = {before.get(key)!r}, which is now {now.get(key)!r}"
            raise DistillError(
                f"{work} was made with {'other data' if key.endswith('.data') else change}; "
                "undo the change, delete that, or choose another output"
            )
