"""Fixtures for the tests that drive the real binary."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from e2e.scripted_model import write_scripted_model

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60  # seconds; only a failing test waits this long


@pytest.fixture(scope="session")
def lathe():
    """The binary under test: LATHE_BIN, or build/lathe."""
    path = Path(os.environ.get("LATHE_BIN", ROOT / "build/lathe")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist; run `make build` or set LATHE_BIN")
    return path


@pytest.fixture(scope="session")
def oracles():
    """The folder of tiny models."""
    return ROOT / "tests/data/oracles"


@pytest.fixture(scope="session")
def shared():
    """Reference files that are kept outside the repository."""
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip("needs ../shared")
    return path


@pytest.fixture
def emulated_cards(lathe, monkeypatch):
    """Gives the processes that a test starts three pretend cards."""
    module = lathe.with_name("lathe-cuda-emulated.so")
    if not module.exists():
        pytest.skip("needs a build with the tests")
    monkeypatch.setenv("LATHE_DEVICE_MODULE", str(module))
    monkeypatch.setenv("LATHE_EMULATED_GPUS", "3")


@pytest.fixture
def run(lathe):
    """Runs one command with empty input, checks its exit status and returns the process."""

    def call(*arguments, status=0, **options):
        command = list(map(str, [lathe, *arguments]))
        options.setdefault("input", "")
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, check=False, **options
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return call


@contextlib.contextmanager
def private_hub(home):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HF_HUB_CACHE", "HF_ENDPOINT", "HF_TOKEN"):
            patch.delenv(name, raising=False)
        patch.setenv("HF_HOME", str(home))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield home


@pytest.fixture(scope="session", autouse=True)
def _session_hub(tmp_path_factory):
    """Covers the fixtures that outlive one test."""
    with private_hub(tmp_path_factory.mktemp("hf-home")):
        yield


@pytest.fixture(autouse=True)
def hf_home(tmp_path_factory):
    """Keeps a test from the user's cache and from the network, unless it sets its own values."""
    with private_hub(tmp_path_factory.mktemp("hf-home")) as home:
        yield home


class Server:
    """A `lathe serve` process on a free loopback port."""

    def __init__(self, command, log_path):
        self._log_path = log_path
        self.port = None
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while True:
            exited = self.process.poll() is not None
            if match := re.search(pattern, self.log()):
                return match
            if exited or time.monotonic() > deadline:
                pytest.fail(f"the server never logged {pattern!r}:\n{self.log()}")
            time.sleep(0.01)

    def wait_until_ready(self):
        self.port = int(self.wait_for_log(r"serving .* on http://\S+:(\d+)\n")[1])

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def call(self, path, body=None, headers=None):
        """Returns the status and the JSON reply. Bytes are posted as they are, the rest as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())

    def metric(self, name, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET", "/metrics", headers=headers or {})
            text = connection.getresponse().read().decode()
        return float(re.search(rf"^llamacpp:{name} (\S+)$", text, re.MULTILINE)[1])

    def wait_for_metric(self, name, is_reached):
        deadline = time.monotonic() + PATIENCE
        while not is_reached(self.metric(name)):
            assert time.monotonic() < deadline, f"{name} stays at {self.metric(name)}"
            time.sleep(0.01)

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()


@pytest.fixture(scope="session")
def serving(lathe, tmp_path_factory):
    """`with serving(model, *flags) as server:` runs a ready server, which must stop cleanly.

    With None for a model, it serves all that it finds.
    """

    @contextlib.contextmanager
    def start(model, *flags):
        command = [lathe, "serve", *(["-m", model] if model else []), "--port", 0, *flags]
        server = Server(list(map(str, command)), tmp_path_factory.mktemp("server") / "log")
        try:
            server.wait_until_ready()
            yield server
        finally:
            status = server.stop()
        assert status == 0, server.log()

    return start


@pytest.fixture(scope="module")
def scripted_folder(request, oracles, tmp_path_factory):
    """A model that follows the `SCRIPTS` of the test's module."""
    folder = tmp_path_factory.mktemp("scripted") / "model"
    return write_scripted_model(folder, oracles, request.module.SCRIPTS)


@pytest.fixture(scope="module")
def scripted(serving, scripted_folder):
    with serving(scripted_folder, "-c", 32768) as server:
        yield server


@pytest.fixture
def score(serving):
    """`score(model, *flags)` gives the log-probabilities of the prompt in adapters.json."""
    prompt = json.loads((ROOT / "tests/data/adapters.json").read_text())[0]["prompt"]

    def call(model, *flags):
        with serving(model, *flags) as server:
            request = {"prompt": prompt, "max_tokens": 0, "echo": True, "logprobs": 0}
            _, reply = server.call("/v1/completions", request)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    return call
