"""`pip install` of distill/. Its dependencies come from LATHE_DISTILL_VENV, or .venv-distill."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from e2e.conftest import ROOT
from installed import call


@pytest.fixture
def dependencies():
    venv = ROOT / os.environ.get("LATHE_DISTILL_VENV", ".venv-distill")
    folders = list(venv.glob("lib/python*/site-packages"))
    if not folders:
        pytest.fail(f"{venv} has no packages; run `make test-distill` or set LATHE_DISTILL_VENV")
    return folders[0]


@pytest.mark.parametrize("source", ["./distill", f"git+{ROOT.as_uri()}#subdirectory=distill"])
def test_the_installed_command_plans_a_job(source, dependencies, build, oracles, monkeypatch):
    # pip builds inside a folder that it is given.
    shutil.copytree(ROOT / "distill", "distill", ignore=shutil.ignore_patterns("build", ".*"))
    call(sys.executable, "-m", "venv", "--without-pip", "venv")
    monkeypatch.setenv("PYTHONPATH", str(dependencies))
    python = Path("venv/bin/python").absolute()
    call(python, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", source)
    # The tests' PyTorch lacks some CUDA packages, but this package must lack nothing.
    unmet = call(python, "-m", "pip", "check", status=1)
    assert not [line for line in unmet.splitlines() if line.startswith("lathe-distill")]
    shutil.rmtree("distill")

    [package] = Path("venv").glob("lib/python*/site-packages/lathe_distill")
    sources = (ROOT / "distill/lathe_distill").glob("*.*")
    assert {file.name for file in package.glob("*.*")} == {file.name for file in sources}
    lines = (json.dumps({"prompt": f"Say {i}.", "answer": str(i)}) for i in range(40))
    Path("train.jsonl").write_text("\n".join(lines))
    job = {"model": oracles / "llama", "data": "train.jsonl", "lathe": build / "lathe"}
    settings = [f"{key} = {json.dumps(str(value))}" for key, value in job.items()]
    Path("job.toml").write_text("\n".join([*settings, "gate.enabled = false"]))
    assert "distill" in call("venv/bin/lathe-distill", "job.toml", "--dry-run")
