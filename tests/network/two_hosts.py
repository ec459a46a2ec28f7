"""Two ranks that have only a TCP link between them. test_namespaces.py makes it, and runs these."""

import random
import subprocess
import time
from pathlib import Path

import pytest
from e2e.ranks import MPIRUN, SECONDS_TO_EXIT, scored_reply, serving_job

DEFAULT_RANK_TIMEOUT = 10
PROMPT = random.Random(1).choices(range(10, 300), k=200)

# In place of ssh.
AGENT = """#!/bin/sh
shift
exec ip netns exec far unshare --uts sh -c "hostname far; $*"
"""


def set_far_link(state):
    subprocess.run(["ip", "-n", "far", "link", "set", "far0", state], check=True)


def bytes_sent():
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split()[9]) for line in lines if "near0:" in line)


@pytest.fixture
def launcher(tmp_path):
    agent = tmp_path / "agent"
    agent.write_text(AGENT)
    agent.chmod(0o755)
    set_far_link("up")
    return [*MPIRUN, "--mca", "plm_rsh_agent", agent, "--host", "10.77.0.1,10.77.0.2", "-np", 2]


def test_they_answer_as_one_process(launcher, lathe, serving, oracles, tmp_path):
    model = oracles / "glm-dsa/model.gguf"
    with serving(model) as alone:
        expected = scored_reply(alone, PROMPT)
    with serving_job(launcher, lathe, ["-m", model], tmp_path) as job:
        before = bytes_sent()
        assert scored_reply(job, PROMPT) == expected
        assert bytes_sent() - before > len(PROMPT) * 64 * 4
        job.finish()
        assert "rank 1 on far, layers 2 to 3" in job.log()


def test_a_cut_fails_requests_and_ends_the_job(launcher, lathe, oracles, tmp_path):
    flags = ["-m", oracles / "llama/model.gguf", "-c", 1 << 20]
    with serving_job(launcher, lathe, flags, tmp_path) as job:
        reply = job.endless_reply(stream=True)
        set_far_link("down")
        start = time.monotonic()
        assert job.wait_for_end(DEFAULT_RANK_TIMEOUT + SECONDS_TO_EXIT) != 0
        print(f"mpirun and both ranks had exited {time.monotonic() - start:.1f} s after the cut")
        assert "has heard nothing from rank 1 on far" in reply.result()["error"]["message"]
