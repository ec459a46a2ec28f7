"""Follows a page of the manual as its reader would, in an empty folder."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from e2e.conftest import ROOT, Server, lathe, oracles, run
from huggingface_hub.constants import HF_HUB_CACHE
from markdown_it import MarkdownIt
from real.conftest import reason_not_to_download

__all__ = ["lathe", "oracles", "run"]

PATIENCE = 900  # seconds; only a failing test waits this long


class Guide:
    """Runs a page's `sh` blocks in order. A `text` block quotes what the one before it prints.

    Each call names a part of the block that it expects, so that a test reads like its page.
    """

    def __init__(self, page, stand_ins):
        text = (ROOT / "docs" / page).read_text()
        for published, stand_in in stand_ins.items():
            assert published in text
            text = text.replace(published, str(stand_in))
        self.blocks = [each for each in MarkdownIt().parse(text) if each.type == "fence"]
        self.server = self._written_address = None

    def skip(self, part):
        """Returns the next block without running it."""
        block = self.blocks.pop(0)
        assert block.info == "sh" and part in block.content, block.content
        return block.content

    def run(self, part, status=0):
        return self.shell(self.skip(part), status)

    def call(self, part):
        """The JSON that a request gets."""
        return json.loads(self.run(part).stdout)

    def shell(self, commands, status=0):
        for address in re.findall(r"127\.0\.0\.1:\d+", commands):
            assert address == self._written_address
            commands = commands.replace(address, f"127.0.0.1:{self.server.port}")
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands],
            input="",
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        print(commands, done.stdout, done.stderr)  # pytest shows it if the test fails
        assert done.returncode == status
        self._check_quote(done.stdout + done.stderr)
        return done

    def serve(self, part):
        """Leaves the block's last command running, on a free port in place of the page's."""
        commands = self.skip(part).replace("lathe serve", "exec lathe serve")
        port = re.search(r"--port (\d+)", commands)
        self._written_address = f"127.0.0.1:{port[1] if port else 8080}"
        commands = re.sub(r"--port \d+", "--port 0", commands)
        self.server = Server(["bash", "-e", "-c", commands], Path("server.log"))
        self.server.wait_until_ready()
        self._check_quote(self.server.log())
        return self.server

    def _check_quote(self, output):
        if self.blocks and self.blocks[0].info == "text":
            assert self.blocks.pop(0).content in output


@pytest.fixture
def follow(lathe, tmp_path, monkeypatch):
    """`with follow(page) as guide:` fails unless the test takes every step of the page."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(lathe.parent), prepend=os.pathsep)
    monkeypatch.setenv("LLAMA_ARG_PORT", "0")
    # Downloads are shared with the user's own, but converted and created models are not.
    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))

    @contextlib.contextmanager
    def start(page, stand_ins=None):
        guide = Guide(page, stand_ins or {})
        try:
            yield guide
        finally:
            status = guide.server.stop() if guide.server else 0
        assert status == 0, guide.server.log()
        assert [block.content for block in guide.blocks] == []

    return start


@pytest.fixture(scope="session")
def network():
    if reason := reason_not_to_download("HuggingFaceTB/SmolLM2-135M-Instruct"):
        pytest.skip(f"needs a network, to download small models: {reason}")
