"""Runs `lathe serve` and `llama-server` for the scripts in this folder."""

import contextlib
import json
import re
import shlex
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def failure(command: Sequence[str], what: str, log: str) -> SystemExit:
    return SystemExit("\n".join([f"{shlex.join(command)} {what}", *log.splitlines()[-10:]]))


@contextlib.contextmanager
def running(
    command: list[str], url_if_ready: Callable[[str], str | None], folder: str | None = None
) -> Iterator[str]:
    """Gives a server's URL, once `url_if_ready` finds one. That is shown the log so far."""
    # A file, since a pipe that nobody reads would fill up and stall the server.
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as server,
    ):
        try:
            while True:
                has_ended = server.poll() is not None
                text = Path(log.name).read_text(errors="replace")
                if has_ended:
                    raise failure(command, "did not start", text)
                if url := url_if_ready(text):
                    break
                time.sleep(0.02)
            yield url
        finally:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


def serving(lathe: str, model: Path, flags: list[str]) -> contextlib.AbstractContextManager[str]:
    def url_if_ready(log: str) -> str | None:
        found = re.search(r"serving .* on (http://\S+)\s", log)
        return found[1] if found else None

    return running([lathe, "serve", "-m", str(model), "--port", "0", *flags], url_if_ready)


@contextlib.contextmanager
def serving_peer(llama_server: Path, model: Path, flags: list[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def url_if_ready(_log: str) -> str | None:
        try:
            with OPENER.open(f"{url}/health", timeout=5):
                return url
        except OSError:
            return None

    address = ["--host", "127.0.0.1", "--port", str(port)]
    command = [str(llama_server.absolute()), "-m", str(model.absolute()), *address, *flags]
    # ik_llama.cpp leaves a log in the folder where it runs.
    with tempfile.TemporaryDirectory() as folder, running(command, url_if_ready, folder):
        yield url


def open_post(url: str, request: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    return OPENER.open(urllib.request.Request(url, json.dumps(request).encode(), headers))


def post(url: str, request: dict[str, Any]) -> Any:
    with open_post(url, request) as reply:
        return json.load(reply)


def post_completion(url: str, request: dict[str, Any]) -> Any:
    return post(f"{url}/v1/completions", request)
