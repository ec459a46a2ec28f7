"""What stops a run, what it says, and what it leaves."""

import json

import pytest
import torch
from job import copy_model
from lathe_distill.pipeline import holding


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "the architecture 'gpt2', which cannot be distilled"),
        ({"hidden_act": "gelu"}, "must be silu or relu2"),
        ({"intermediate_size": 100}, "multiples of 64"),
        ({"num_hidden_layers": 9}, "the files do not belong together"),
        ({"quantization_config": {"quant_method": "awq"}}, "start from the float model"),
    ],
)
def test_an_unsupported_model(job, oracles, capsys, changes, message):
    model = copy_model(oracles / "llama", job.folder / "model", **changes)
    assert message in job.refusal(capsys, f"model={model}")


def test_cut_weights(job, oracles, capsys):
    weights = copy_model(oracles / "llama", job.folder / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "cannot read model.safetensors" in job.refusal(capsys, "model=./model")


def test_a_teacher_with_another_vocabulary(job, oracles, capsys):
    path = copy_model(oracles / "llama", job.folder / "other") / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    path.write_text(json.dumps(tokenizer))
    assert "has another vocabulary" in job.refusal(capsys, "teacher.model=./other")
    assert not job.output.exists()


@pytest.mark.parametrize(
    ("content", "message"), [("", "train.jsonl is empty"), ('{"text": "a b"}\n{', "train.jsonl:2:")]
)
def test_bad_data_stops_the_run_before_training(job, capsys, content, message):
    job.data.write_text(content)
    assert message in job.refusal(capsys)
    assert [path.name for path in job.output.rglob("*") if path.is_file()] == [".lock"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data=absent.jsonl"], "absent.jsonl"),
        (["model=./absent"], "is no folder"),
        (["lathe=./absent"], "is not found"),
        (["lathe=/bin/true", "gate.enabled=true", "gate.tasks=absent.jsonl"], "is no file"),
    ],
)
def test_a_missing_file(job, capsys, settings, message):
    assert message in job.refusal(capsys, *settings)
    assert not (job.output / "teacher").exists()


def test_a_loss_that_turns_nan_leaves_a_checkpoint_that_a_lower_rate_continues(job, capsys):
    settings = "checkpoint_steps=1", "distill.steps=40", "distill.weight_decay=1"
    # At this rate, weight decay multiplies every matrix by about -1000 in each step.
    message = job.refusal(capsys, *settings, "distill.learning_rate=1000")
    assert "turned NaN or infinite" in message and "lower distill.learning_rate" in message
    state = torch.load(job.output / "distill.checkpoint.pt")
    assert f"holds step {state['step']};" in message
    assert all(each.isfinite().all() for each in state["model"].values())
    assert not (job.output / "student").exists()
    job.run(*settings, "distill.learning_rate=1e-4")
    assert f"resuming after step {state['step']}" in capsys.readouterr().err


def test_finished_work_is_reused_only_with_its_own_settings_and_data(job, capsys):
    job.run()
    job.run()
    assert capsys.readouterr().err.count("already finished") == 3
    assert "teacher.steps = 3, which is now 4" in job.refusal(capsys, "teacher.steps=4")
    job.data.write_text('{"text": "something else"}')
    assert "was made with other data" in job.refusal(capsys)


def test_a_damaged_checkpoint(job, capsys):
    job.run()
    (job.output / "student").rename(job.folder / "moved")
    (job.output / "distill.checkpoint.pt").write_bytes(b"PK\3\4 cut")
    assert "is damaged; delete it" in job.refusal(capsys)


def test_two_runs_cannot_share_an_output(job, capsys):
    with holding(job.output):
        assert "another run is using" in job.refusal(capsys)
