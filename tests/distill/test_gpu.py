"""Training on a card, which `make test-gpu` runs."""

import os

import pytest
import torch
from job import Job

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available() and not os.environ.get("LATHE_NEEDS_GPU"), reason="needs a GPU"
)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 0.01), ("bf16", 0.1)])
def test_each_stage_follows_the_cpus_losses(job, oracles, tmp_path, precision, tolerance):
    job.run()
    (tmp_path / "card").mkdir()
    on_card = Job(tmp_path / "card", oracles / "llama")
    on_card.run("device=cuda", f"precision={precision}")
    expected = [row["loss"] for row in job.losses()]
    assert [row["loss"] for row in on_card.losses()] == pytest.approx(expected, rel=tolerance)
    assert on_card.weights().keys() == job.weights().keys()
