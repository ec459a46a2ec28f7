"""Codex against the server, set up as docs/clients.md says. The model follows a script."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from scripted_model import call_piece

CODEX = shutil.which("codex")
pytestmark = pytest.mark.skipif(not CODEX, reason="needs codex on the PATH; conda-forge has it")

DOCS = Path(__file__).resolve().parents[2] / "docs"
# With these, Codex connects to nothing but its provider.
OFFLINE = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.exporter = "none"
otel.metrics_exporter = "none"
"""
# The second call comes only if the result of the first has reached the prompt.
SCRIPTS = {
    "Read the note": ["Reading.", call_piece("exec_command", {"cmd": "cat note.txt"})],
    "look at the drawing": [call_piece("view_image", {"path": "drawing.png"})],
    "": ["I have", " looked."],
}


@pytest.fixture
def server(serving, oracles, scripted_folder):
    projector = oracles / "glm5v/mmproj-glm5v.gguf"
    with serving(scripted_folder, "--mmproj", projector, "-c", 32768) as server:
        yield server


@pytest.fixture
def environment(server, tmp_path_factory):
    """Holds none of the user's settings or credentials."""
    home = tmp_path_factory.mktemp("codex-home")
    snippet = re.search("```toml\n(.*?)```", (DOCS / "clients.md").read_text(), re.DOTALL)[1]
    assert "http://127.0.0.1:8080" in snippet
    (home / "config.toml").write_text(
        OFFLINE + snippet.replace("http://127.0.0.1:8080", server.url)
    )
    return {"PATH": os.environ["PATH"], "HOME": str(home), "CODEX_HOME": str(home)}


def test_a_round_trip_through_two_tools(server, environment, oracles, tmp_path):
    (tmp_path / "note.txt").write_text("Now look at the drawing.\n")
    shutil.copy(oracles / "glm5v/84x56.png", tmp_path / "drawing.png")
    command = [CODEX, "exec", "--skip-git-repo-check", "Read the note"]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stdout.strip()) == (0, "I have looked."), done.stderr
    assert server.metric("images_encoded_total") == 1
    turns = re.findall(r"read (\d+) tokens \((\d+) cached", server.log())
    sizes, cached = ([int(turn[i]) for turn in turns] for i in range(2))
    assert len(turns) == 3
    # A turn reuses the whole prompt of the last, but for the script's cue.
    assert cached[1:] == [size - 1 for size in sizes[:-1]]


def test_every_picture_of_the_vision_suite_arrives(server, environment, run, tmp_path):
    command = re.search(r"\| Codex \| `'(.*?)'`", (DOCS / "vision-suite.md").read_text())[1]
    suite = ["eval", "vision", "--runs", 1, "--report"]
    run(*suite, tmp_path / "codex", "--agent-command", command, env=environment)
    report = (tmp_path / "codex.json").read_text()
    pictures = len(json.loads(report)["items"])
    assert server.metric("images_encoded_total") == report.count("I have looked.") == pictures == 5
    # Sent directly, the same pictures are found in the cache, so Codex changed no pixel.
    run(*suite, tmp_path / "direct", "--url", server.url, "--model", "local")
    assert server.metric("images_encoded_total") == pictures
