"""Starts lathe under mpirun, and finds its ranks."""

import concurrent.futures
import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from e2e.conftest import PATIENCE, Server

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs openmpi-bin")

# docs/cluster.md promises an exit within this many seconds beyond --rank-timeout.
SECONDS_TO_EXIT = 5

# Open MPI never frees much of what it allocates.
MPIRUN = ["env", "LSAN_OPTIONS=detect_leaks=0", "mpirun", "--allow-run-as-root", "--oversubscribe"]
ON_LOOPBACK = ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"]
LOCAL_MPIRUN = [*MPIRUN, *ON_LOOPBACK, "--mca", "pml", "ob1"]


def words(*parts):
    return list(map(str, parts))


def launch(*arguments):
    """Runs mpirun on this machine, to its end."""
    return subprocess.run(
        words(*LOCAL_MPIRUN, *arguments),
        input="",
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


class Job(Server):
    """`lathe serve` on several ranks. `process` is mpirun, and `pids` are the ranks' in order."""

    def __init__(self, launcher, lathe, flags, folder):
        note_pid = f'echo $$ > "{folder}/pid$OMPI_COMM_WORLD_RANK"; exec "$@"'
        command = [*launcher, "sh", "-c", note_pid, "sh", lathe, "serve", "--port", 0, *flags]
        super().__init__(words(*command), folder / "log")
        self._folder = folder

    @property
    def pids(self):
        return [int(path.read_text()) for path in sorted(self._folder.glob("pid*"))]

    def wait_for_end(self, seconds):
        """Returns mpirun's status, once it and every rank have exited."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None or any(map(is_running, self.pids)):
            assert time.monotonic() < deadline, f"still running after {seconds} s:\n{self.log()}"
            time.sleep(0.02)
        return self.process.returncode

    def finish(self):
        """Stops the server as a signal to rank 0 alone does."""
        os.kill(self.pids[0], signal.SIGTERM)
        assert self.wait_for_end(PATIENCE) == 0, self.log()

    def endless_reply(self, stream):
        """The last event or the whole of a reply, as a future. It is under way on return."""
        request = {"prompt": [1, 2, 3], "max_tokens": 1 << 19, "ignore_eos": True, "stream": stream}

        def ask():
            with contextlib.closing(self.connect()) as connection:
                connection.request("POST", "/v1/completions", json.dumps(request))
                lines = connection.getresponse().read().decode().splitlines()
            last = [line for line in lines if "{" in line][-1]
            return json.loads(last.removeprefix("data: "))

        running = self.metric("requests_processing")
        future = concurrent.futures.ThreadPoolExecutor(1).submit(ask)
        self.wait_for_metric("requests_processing", lambda count: count > running)
        return future


@contextlib.contextmanager
def serving_job(launcher, lathe, flags, folder):
    folder.mkdir(exist_ok=True)
    job = Job(launcher, lathe, flags, folder)
    try:
        job.wait_until_ready()
        yield job
    finally:
        if job.process.poll() is None:
            for pid in filter(is_running, job.pids):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            job.stop()


def scored_reply(server, prompt):
    """What must be the same to the bit, and how much of the prompt was cached."""
    request = {"prompt": prompt, "max_tokens": 20, "seed": 1, "logprobs": 5, "ignore_eos": True}
    status, reply = server.call("/v1/completions", request)
    assert status == 200, reply
    return reply["choices"], reply["timings"]["cache_n"]
