"""Which stages run, what they log, and the dry run."""

import json
from xml.etree import ElementTree

import pytest
import torch
from lathe_distill import ternary
from lathe_distill.folders import Folder
from safetensors.torch import load_file

UP = "model.layers.0.mlp.up_proj.weight"


def test_each_term_is_logged_and_drawn(job):
    job.run("distill.logit_weight=2", "distill.attention_weight=3")
    rows = job.losses()
    assert [row["stage"] for row in rows] == ["teacher"] * 3 + ["warm_up"] * 3 + ["distill"] * 6
    for row in rows[6:]:
        assert row["logits"] > 0 and row["attention"] > 0
        total = row["cross_entropy"] + 2 * row["logits"] + 3 * row["attention"]
        assert row["loss"] == pytest.approx(total, rel=1e-5)
    assert len(ElementTree.parse(job.output / "losses.svg").findall(".//{*}polyline")) == 8


def test_stages_and_terms_can_be_switched_off(job):
    stages = "teacher.steps=0", "warm_up.steps=0", "sub_norms=false"
    job.run(*stages, "distill.logit_weight=0", "distill.attention_weight=0")
    assert all(row["loss"] == row["cross_entropy"] for row in job.losses())
    assert {row["stage"] for row in job.losses()} == {"distill"}
    assert not any("sub_norm" in name for name in job.weights())


def test_no_steps_at_all_is_plain_rounding(job, oracles):
    job.run("teacher.steps=0", "warm_up.steps=0", "distill.steps=0")
    trits, _ = ternary.to_trits(load_file(oracles / "llama/model.safetensors")[UP].float())
    assert torch.equal(ternary.unpack(job.weights()[UP]), trits)


def test_a_ternary_checkpoint_is_fine_tuned_without_a_teacher(job, oracles):
    settings = "warm_up.steps=0", "distill.steps=30", "distill.learning_rate=3e-3"
    job.run(f"model={oracles / 'bitnet'}", *settings)
    rows = job.losses()
    assert all(row["stage"] == "distill" and "logits" not in row for row in rows)
    assert rows[-1]["loss"] < rows[0]["loss"] / 2


def test_a_teacher_may_be_of_another_family_and_width(job, oracles):
    job.run(f"teacher.model={oracles / 'bitnet'}")
    assert job.losses()[-1]["attention"] > 0
    assert json.loads((job.output / "student/config.json").read_text())["model_type"] == "llama"


def test_bf16_follows_f32(job):
    job.run()
    job.run("precision=bf16", "output=half")
    exact, half = ([row["loss"] for row in job.losses(name)] for name in ("distilled", "half"))
    assert half == pytest.approx(exact, rel=0.05)
    assert half != exact


def test_a_dry_run_counts_the_work_and_writes_nothing(job, oracles, capsys):
    job.run("warm_up.steps=1_000_000", flags=["--dry-run"])
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    steps, tokens, time, *_ = rows["warm_up"]
    assert steps == "1,000,000"
    assert int(tokens.replace(",", "")) == pytest.approx(1e6 * 4 * 15, rel=0.05)
    assert time != "00:00"
    weights = sum(each.numel() for each in Folder(oracles / "llama").load().parameters())
    assert rows["teacher"][-2:] == [f"{12 * weights / 1e6:.0f}", "MB"]
    assert not job.output.exists()
