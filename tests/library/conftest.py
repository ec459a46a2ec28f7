"""These tests import the package from python/. The fixture `lathe` is still the program."""

import subprocess
import sys
import textwrap

import pytest
from e2e.conftest import (
    PATIENCE,
    _session_hub,
    hf_home,
    lathe,
    oracles,
    run,
    scripted_folder,
    serving,
)
from library.built import child_environment, use_built_library

__all__ = ["_session_hub", "hf_home", "lathe", "oracles", "run", "scripted_folder", "serving"]

use_built_library()


@pytest.fixture(scope="module")
def llama(oracles):
    from lathe import Model

    with Model(oracles / "llama", ctx_size=1024, threads=1) as model:
        yield model


@pytest.fixture
def python(oracles):
    """Runs a program in a process of its own, in which LLAMA is a model's path."""

    def call(source, **variables):
        opening = f"import lathe\nLLAMA = {str(oracles / 'llama')!r}\n"
        done = subprocess.run(
            [sys.executable, "-c", opening + textwrap.dedent(source)],
            env=child_environment(**variables),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return call
