"""Real clients against the server, set up by the snippets of docs/clients.md."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from e2e.conftest import ROOT, lathe, oracles, run, scripted_folder, serving
from real.conftest import pull

__all__ = ["lathe", "oracles", "pull", "run", "scripted_folder", "serving"]

DOCUMENTED_URL = "http://127.0.0.1:8080"


def programs_of(name):
    """The `bin` of a virtual environment that `make test-clients` makes."""
    folder = Path(os.environ.get(f"LATHE_{name.upper()}_VENV", ROOT / f".venv-{name}")) / "bin"
    if not folder.is_dir():
        pytest.skip(f"needs .venv-{name}; run `make test-clients`")
    return folder


@pytest.fixture(scope="session")
def clients():
    return programs_of("clients")


@pytest.fixture(scope="session")
def aider():
    return programs_of("aider")


@pytest.fixture(scope="session")
def bundled(clients):
    """`bundled(path)` is the folder of a program that a package holds."""
    return lambda path: next(clients.parent.glob(f"lib/*/site-packages/{path}")).parent


@pytest.fixture(scope="session")
def snippet():
    """`snippet(heading, server)` is the first block of code under that heading."""

    def read(heading, server):
        section = (ROOT / "docs/clients.md").read_text().partition(f"\n## {heading}\n")[2]
        code = re.search("```\\w+\n(.*?)```", section, re.DOTALL)[1]
        assert DOCUMENTED_URL in code
        return code.replace(DOCUMENTED_URL, server.url)

    return read


@pytest.fixture
def environment(tmp_path_factory):
    """`environment(*programs, **more)` holds none of the user's settings or credentials."""

    def make(*programs, **more):
        path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
        return {"PATH": path, "HOME": str(tmp_path_factory.mktemp("home")), **more}

    return make


@pytest.fixture
def client(tmp_path):
    """`client(command, env)` runs a client in the test's folder, and returns what it printed."""

    def call(command, env, timeout=600):
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=env,
            input="",
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return call


@pytest.fixture(scope="session")
def assert_full_reuse():
    def check(server, requests):
        """Each turn reuses the whole prompt of the last, but for the script's cue."""
        turns = re.findall(r"read (\d+) tokens \((\d+) cached", server.log())
        sizes, cached = ([int(turn[i]) for turn in turns] for i in range(2))
        assert len(turns) == requests, server.log()
        assert cached[1:] == [size - 1 for size in sizes[:-1]]

    return check
