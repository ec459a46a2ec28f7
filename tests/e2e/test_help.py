"""--version, and the --help of every command."""

import re
import shlex

import pytest
from conftest import ROOT

# No command has it, so parsing ends there, with all else checked and nothing done.
STRAY_FLAG = "-Z"


def help_pages(run, *command):
    text = run(*command, "--help").stdout
    yield command, text
    listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listing, re.MULTILINE):
        yield from help_pages(run, *command, name)


def arguments_in(example):
    """Those of lathe, within a pipeline or a substitution."""
    return shlex.split(re.search(r"\blathe ([^|)]*)", example)[1])


def test_the_version_is_the_projects(run):
    version = re.search(r"project\(lathe VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert run("--version").stdout == f"lathe {version}\n"


def test_every_command_has_examples_that_parse(run):
    pages = dict(help_pages(run))
    assert {(), ("serve",), ("eval", "vision")} <= pages.keys()
    for command, text in pages.items():
        assert max(map(len, text.splitlines())) <= 100, command
        examples = re.findall(r"^  ([^#].*)", text.partition("\nExamples:\n")[2], re.MULTILINE)
        assert examples, command
        for example in examples:
            arguments = [word for word in arguments_in(example) if word != "--help"]
            assert tuple(arguments[: len(command)]) == command
            complaint = run(*arguments, STRAY_FLAG, status=2).stderr
            assert f"argument was not expected: {STRAY_FLAG}\n" in complaint, example


def test_a_flag_shows_its_choices_and_default(run):
    text = " ".join(run("run", "--help").stdout.split())
    flag = "--cache-type-v WORD The type of the KV cache's values (-ctv)"
    assert f"{flag} [one of f16, q8_0; default f16]" in text


def test_without_a_known_command_it_says_which_there_are(run):
    assert run(status=2).stderr == run("--help").stdout
    assert "'serv' is not a command" in run("serv", "-m", "x", status=2).stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("serv", "serve"),
        ("rnu", "run"),
        ("eval visoin", "vision"),
        ("run x --tmep 0", "--temp"),
        ("run x --json-shema={}", "--json-schema"),
        ("serve --ctx 5", "--ctx-size"),
        ("convert x --outptu y", "--output"),
        ("frobnicate", None),
        ("run x --frobnicate", None),
    ],
)
def test_a_slip_gets_a_suggestion(run, typed, meant):
    suggested = re.search(r"did you mean (\S+)\?", run(*typed.split(), status=2).stderr)
    assert (suggested and suggested[1]) == meant
