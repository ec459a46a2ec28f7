"""A folder with a config and data, on which the tests run lathe-distill."""

import itertools
import json
import os
import random
import shutil
import sys
from pathlib import Path

import lathe_distill
from lathe_distill.cli import main
from safetensors.torch import load_file

PATIENCE = 240  # seconds; only a failing test waits this long
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(lathe_distill.__file__).parents[1])}

CONFIG = """\
model = "{model}"
data = "train.jsonl"
raw = true
precision = "f32"
device = "cpu"
lathe = ""
checkpoint_steps = 2
teacher = {{ steps = 3, batch_size = 4 }}
warm_up = {{ steps = 3, batch_size = 4, max_length = 16, data = "prose.txt" }}
distill = {{ steps = 6, batch_size = 8, micro_batch_size = 3 }}
gate.enabled = false
"""


def reversals():
    """Every string of four digits with its reverse, shuffled."""
    strings = ["".join(digits) for digits in itertools.product("0123456789", repeat=4)]
    random.Random(0).shuffle(strings)
    return [{"prompt": f"{each}=", "answer": each[::-1]} for each in strings]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def copy_model(source, target, **changes):
    shutil.copytree(source, target)
    config = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(config | changes))
    return target


class Job:
    def __init__(self, folder, model):
        self.folder, self.output = folder, folder / "distilled"
        self.config = folder / "job.toml"
        self.config.write_text(CONFIG.format(model=model))
        # Lengths differ, so that padding and each process's share of the tokens matter.
        records = [{"prompt": "7" * n + "=", "answer": "ab" * (1 + n % 4)} for n in range(1, 14)]
        self.data = write_lines(folder / "train.jsonl", records)
        (folder / "prose.txt").write_text("A lathe turns the work against the tool.\n" * 20)

    def arguments(self, settings):
        return [str(self.config), *(f"--set={each}" for each in settings)]

    def run(self, *settings, status=0, flags=()):
        assert main([*self.arguments(settings), *flags]) == status

    def refusal(self, capsys, *settings):
        self.run(*settings, status=1)
        return capsys.readouterr().err.splitlines()[-1]

    def process(self, *settings, launcher=()):
        """The arguments of subprocess.run or Popen."""
        command = [sys.executable, *launcher, "-m", "lathe_distill", *self.arguments(settings)]
        return {"args": command, "env": os.environ | ENVIRONMENT}

    def weights(self, folder="distilled/student"):
        return load_file(self.folder / folder / "model.safetensors")

    def losses(self, output="distilled"):
        lines = (self.folder / output / "losses.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]
