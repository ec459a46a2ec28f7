"""Codex, with a model that follows a script."""

import json
import re
import shutil
from pathlib import Path

import pytest
from e2e.scripted_model import call_piece

DOCS = Path(__file__).resolve().parents[2] / "docs"
# With these, Codex connects to nothing but its provider.
OFFLINE = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.plugins = false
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
    with serving(scripted_folder, "--mmproj", projector, "-c", 65536) as server:
        yield server


@pytest.fixture
def env(server, environment, bundled, snippet):
    env = environment(bundled("codex_cli_bin/bin/codex"))
    settings = Path(env["HOME"], ".codex/config.toml")
    settings.parent.mkdir()
    settings.write_text(OFFLINE + snippet("Codex", server))
    return env


def test_a_round_trip_through_two_tools(server, env, client, assert_full_reuse, oracles, tmp_path):
    (tmp_path / "note.txt").write_text("Now look at the drawing.\n")
    shutil.copy(oracles / "glm5v/84x56.png", tmp_path / "drawing.png")
    command = ["codex", "exec", "--skip-git-repo-check", "Read the note"]
    assert client(command, env) == "I have looked."
    assert server.metric("images_encoded_total") == 1
    assert_full_reuse(server, requests=3)


def test_every_picture_of_the_vision_suite_arrives(server, env, run, tmp_path):
    command = re.search(r"--agent-command '(codex .*?)'", (DOCS / "vision-suite.md").read_text())[1]
    suite = ["eval", "vision", "--runs", 1, "--report"]
    run(*suite, tmp_path / "codex", "--agent-command", command, env=env)
    report = (tmp_path / "codex.json").read_text()
    pictures = len(json.loads(report)["items"])
    assert server.metric("images_encoded_total") == report.count("I have looked.") == pictures == 5
    # Sent directly, the same pictures are found in the cache, so Codex changed no pixel.
    run(*suite, tmp_path / "direct", "--url", server.url, "--model", "local")
    assert server.metric("images_encoded_total") == pictures
