"""Fixtures for the tests of lathe-distill, which train the tiny oracle models."""

import pytest
import torch
from e2e.conftest import _session_hub, lathe, oracles, run, serving  # noqa: F401
from job import Job

# The models are too small for threads to pay, and sums must not depend on their number.
torch.set_num_threads(1)


@pytest.fixture
def job(tmp_path, oracles):  # noqa: F811
    return Job(tmp_path, oracles / "llama")
