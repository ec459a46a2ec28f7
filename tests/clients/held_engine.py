"""Makes a prefill last as long as a test likes, at no cost in CPU time."""

import contextlib
import ctypes
import os
import sys
import time
from pathlib import Path

import pytest

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000  # __WALL


def busy_times(server):
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return {int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks}


def engine_thread(server):
    """The one that works hardest on a long prompt. The server must have `-t 1`."""
    before = busy_times(server)
    status, reply = server.call("/v1/completions", {"prompt": [10] * 20000, "max_tokens": 1})
    assert status == 200, reply
    time.sleep(1)  # until it has gone back to sleep, and so holds no lock
    after = busy_times(server)
    return max(after, key=lambda thread: after[thread] - before.get(thread, 0))


@contextlib.contextmanager
def held_engine(server):
    """Stops the engine's thread as a debugger would, while the server's other threads go on."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's ptrace")
    thread = engine_thread(server)
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(PTRACE_SEIZE, thread, None, None) != 0:
        pytest.skip(f"needs ptrace: {os.strerror(ctypes.get_errno())}")
    assert ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)
