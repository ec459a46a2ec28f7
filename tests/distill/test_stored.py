"""A run that version 1 left in its last stage, which must go on for good. See docs/formats.md."""

import json
import shutil

from e2e.conftest import ROOT

STORED = ROOT / "tests/data/stored/v1/distilled"


def test_a_stored_run_resumes_and_its_stages_are_served(job, oracles, run, capsys):
    shutil.copytree(STORED, job.output)
    ledger = job.output / "run.json"
    ledger.write_text(ledger.read_text().replace('"MODEL"', json.dumps(str(oracles / "llama"))))
    before = job.losses()
    job.run("teacher.steps=0")
    assert "resuming after step 2" in capsys.readouterr().err
    assert job.losses()[: len(before)] == before
    for stage in ("warm_up", "student"):
        assert (
            "wrote 2" in run("run", job.output / stage, "7=", "--raw", "-n", 2, "--temp", 0).stderr
        )
