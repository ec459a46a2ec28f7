"""Runs that are killed, and runs that torchrun spreads over two processes."""

import subprocess
import time
from pathlib import Path

import pytest
import torch
from job import PATIENCE
from lathe_distill.trainer import Trainer

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
TORCHRUN += [str(Path(__file__).with_name("watch_threads.py"))]


def interrupt(job, monkeypatch, updates, *settings):
    """Runs until Ctrl-C comes, after so many updates in all."""
    update, left = Trainer.update, iter(range(updates))

    def counted(trainer, step):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return update(trainer, step)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", counted)
        job.run(*settings, status=130)


def assert_same_run(job, other):
    torch.testing.assert_close(job.weights(), job.weights(f"{other}/student"), rtol=0, atol=0)
    assert job.losses() == job.losses(other)


def test_a_killed_run_resumes_to_the_same_weights(job, capsys):
    settings = "distill.steps=50", "checkpoint_steps=7"
    deadline = time.monotonic() + PATIENCE
    with subprocess.Popen(**job.process(*settings)) as process:
        try:
            while not (job.output / "distill.checkpoint.pt").exists():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.005)
        finally:
            process.kill()
    job.run(*settings)
    assert "resuming after step" in capsys.readouterr().err
    job.run(*settings, "output=unbroken")
    assert_same_run(job, "unbroken")


def test_a_run_resumes_in_every_stage(job, monkeypatch, capsys):
    for updates in (2, 3, 4):
        interrupt(job, monkeypatch, updates)
    job.run()
    assert capsys.readouterr().err.count("resuming after step 2") == 3
    job.run("output=unbroken")
    assert_same_run(job, "unbroken")


@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_processes_continue_a_run_as_one_would(job, oracles, monkeypatch, parallel):
    settings = f"model={oracles / 'qwen2'}", "teacher.steps=5", f"parallel={parallel}"
    interrupt(job, monkeypatch, 3, *settings)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run(**job.process(*settings, launcher=TORCHRUN), timeout=PATIENCE, check=True)
    job.run(*settings, "output=one")
    for two, one in zip(job.losses(), job.losses("one"), strict=True):
        stage = one.pop("stage")
        assert two.pop("stage") == stage
        # Sums differ in their last bits, and rounding can make that a trit or an int8 step.
        assert two == pytest.approx(one, rel=1e-5 if stage == "teacher" else 0.02)
    ours, theirs = job.weights("distilled/warm_up"), job.weights("one/warm_up")
    assert all((ours[name] - theirs[name]).abs().mean() < 1e-4 for name in theirs)
    ours, theirs = job.weights(), job.weights("one/student")
    packed = [name for name in theirs if name.endswith("_proj.weight")]
    assert (
        torch.cat([(ours[name] == theirs[name]).flatten() for name in packed]).float().mean() > 0.99
    )
