"""Reading the config file."""

import re
from pathlib import Path

import pytest
from lathe_distill.config import read_config
from lathe_distill.errors import DistillError

LEAST = 'model = "org/name"\ndata = "train.jsonl"\n\n[gate]\ntasks = "test.jsonl"\n'


@pytest.fixture
def path(tmp_path):
    (tmp_path / "job.toml").write_text(LEAST)
    return tmp_path / "job.toml"


def test_paths_are_relative_to_the_file_and_hub_names_stay(path):
    config = read_config(path, ["distill.steps=7", "warm_up.data=hf:org/set@train"])
    assert (config.model, config.warm_up.data) == ("org/name", "hf:org/set@train")
    assert config.gate.tasks == (str(path.with_name("test.jsonl")),)
    assert config.output == str(path.with_name("distilled"))
    assert config.distill.steps == 7


def test_the_warm_up_needs_text_to_run(path):
    assert read_config(path).warm_up.steps == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_line_endings_and_case_change_nothing(path, encoding):
    clean = read_config(path)
    text = LEAST.replace("\n", "\r\n").replace("model", "Model").replace("gate", "GATE")
    path.write_bytes(('device = "AUTO"\r\n' + text).encode(encoding))
    assert read_config(path) == clean


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("distill.step=3", "distill.step is no setting; try distill.steps"),
        ("distill.steps=-1", "must be at least 0"),
        ("distill.steps=1.5", "must be a whole number"),
        ("distill.learning_rate=nan", "must be at least 0"),
        ("distill.batch_size=0", "must be at least 1"),
        ("distill=3", "must be a section"),
        ("raw=yes", "must be true or false"),
        ("parallel=ring", "must be ddp or fsdp"),
        ("version=2", "must be 1"),
        ("model=", "set model"),
        ("data=", "set data"),
        ("output=", "set output"),
        ("warm_up.steps=5", "set warm_up.data"),
        ("gate.tasks=[]", "the gate needs held-out evidence"),
        ("steps", "write KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(path, setting, message):
    with pytest.raises(DistillError, match=re.escape(message)):
        read_config(path, [setting])


@pytest.mark.parametrize(
    ("line", "message"), [("text = prose", "line 6"), ('Tasks = "b"', "tasks is set twice")]
)
def test_a_wrong_file_is_refused(path, line, message):
    path.write_text(f"{LEAST}{line}\n")
    with pytest.raises(DistillError, match=message):
        read_config(path)


def test_the_example_is_valid():
    config = read_config(Path(__file__).parents[2] / "examples/distill/intents.toml")
    assert all(stage.steps for stage in (config.teacher, config.warm_up, config.distill))
