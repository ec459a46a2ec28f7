"""What lathe suggests, and what Tab then does in real shells."""

import contextlib
import os
import re
import shlex
import shutil

import pytest
from terminal import Terminal

SHELLS = {
    "bash": ("--norc -i", 'eval "$(lathe completion bash)"'),
    "zsh": ("-f -i", 'autoload -U compinit; compinit -u -D; eval "$(lathe completion zsh)"'),
    "fish": ("--no-config -i", "lathe completion fish | source"),
}
# Shows the arguments that the shell ended up with.
STAND_IN = """#!/bin/sh
case $1 in completion | __complete) exec {lathe} "$@" ;; esac
printf 'got'; printf ' <%s>' "$@"; echo .
"""
COMPLETIONS = {
    "ser\t": ["serve"],
    "eval vi\t--resc\t": ["eval", "vision", "--rescore"],
    "serve -ctk q\t": ["serve", "-ctk", "q8_0"],
    "serve --isa=por\t": ["serve", "--isa=portable"],
    "run org/re\t": ["run", "org/repo:Q8_0"],
    "run org/repo:Q\t": ["run", "org/repo:Q8_0"],
    "run my\t": ["run", "my model.gguf"],
    "run --mmproj=my\t": ["run", "--mmproj=my model.gguf"],
    "run --system 'be brief' org/re\t": ["run", "--system", "be brief", "org/repo:Q8_0"],
    "run -c my\t": ["run", "-c", "my"],
}


@pytest.fixture(autouse=True)
def _cached_model(hf_home):
    snapshot = hf_home / "hub/models--org--repo/snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "repo-Q8_0.gguf").write_text("weights")


@pytest.fixture
def suggest(run):
    """What to offer from the disk, and the words, for a line whose last word is being typed."""

    def call(line):
        from_disk, *lines = run("__complete", *line.split(" ")).stdout.splitlines()
        return from_disk, [line.split("\t")[0] for line in lines]

    return call


def test_every_command_and_flag_in_the_help_is_suggested(run, suggest):
    listing = run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = suggest("")[1]
    assert commands == [line.split()[0] for line in listing.splitlines()]
    for command in [*commands, "eval vision"]:
        names = re.findall(r"^  (-\S+)", run(*command.split(), "--help").stdout, re.MULTILINE)
        assert sorted(suggest(f"{command} -")[1]) == sorted(",".join(names).split(","))


@pytest.mark.parametrize(
    ("line", "from_disk", "words"),
    [
        ("run ", "files", ["org/repo:Q8_0"]),
        ("run -t 2 --raw ", "files", ["org/repo:Q8_0"]),
        ("run model.gguf ", "nothing", []),
        ("run -m model.gguf ", "nothing", []),
        ("run model.gguf -- -", "nothing", []),
        ("run -n -", "nothing", []),
        ("serve --cache_type_v ", "nothing", ["f16", "q8_0"]),
        ("gate --tasks a b ", "files", []),
        ("eval vision --compare a ", "files", []),
        ("eval vision --compare a b ", "nothing", []),
        ("pack a b ", "files", []),
        ("verify ", "folders", []),
        ("completion ", "nothing", ["bash", "zsh", "fish"]),
        ("serve --unknown=", "nothing", []),
    ],
)
def test_a_value_is_suggested_by_its_place(suggest, line, from_disk, words):
    assert suggest(line) == (from_disk, words)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, lathe, tmp_path, monkeypatch):
    program = shutil.which(shell) or pytest.skip(f"needs {shell}")
    (tmp_path / "lathe").write_text(STAND_IN.format(lathe=shlex.quote(str(lathe))))
    (tmp_path / "lathe").chmod(0o755)
    (tmp_path / "my model.gguf").touch()
    # Without it, fish would start to read every manual page.
    (tmp_path / "fish/generated_completions").mkdir(parents=True)
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    flags, set_up = SHELLS[shell]
    with contextlib.closing(Terminal([program, *flags.split()])) as terminal:
        terminal.type(f"{set_up}\n")
        for keys, arguments in COMPLETIONS.items():
            terminal.type(f"lathe {keys}\n")
            assert re.findall("<(.*?)>", terminal.expect(r"got (<.*>)\.")[1]) == arguments
