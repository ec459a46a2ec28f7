"""`cmake --install`. These are quick, and need no root."""

import os
import re
import shlex

import pytest
from e2e.conftest import Server
from installed import call, check_c_example, check_page_and_vision_suite, require

UNIT = "lib/systemd/system/lathe.service"


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """It has been moved since, so nothing may depend on where it was."""
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "the prefix")


def test_it_serves_the_page_and_runs_the_vision_suite(prefix):
    check_page_and_vision_suite([prefix / "bin/lathe"])


def test_the_c_example_builds_against_it(prefix):
    check_c_example(prefix)


@pytest.mark.parametrize(
    ("shell", "file"),
    [
        ("bash", "bash-completion/completions/lathe"),
        ("zsh", "zsh/site-functions/_lathe"),
        ("fish", "fish/vendor_completions.d/lathe.fish"),
    ],
)
def test_each_shell_gets_its_script(prefix, shell, file):
    assert (prefix / "share" / file).read_text() == call(prefix / "bin/lathe", "completion", shell)


def test_ranks_find_the_module(prefix, build, oracles):
    if not (build / "lathe-mpi.so").exists():
        pytest.skip("needs a build with Open MPI")
    mpirun = [require("mpirun"), "--allow-run-as-root", "--oversubscribe", "-np", 2]
    run = [prefix / "bin/lathe", "run", oracles / "llama", "Hello", "-n", 2, "-t", 1]
    assert "wrote 2" in call(*mpirun, "--mca", "btl", "self,vader", *run, timeout=120)


def test_systemd_takes_the_unit_and_finds_it_confined(prefix, tmp_path):
    analyze = require("systemd-analyze")
    unit = tmp_path / "lathe.service"
    text = (prefix / UNIT).read_text()
    unit.write_text(text.replace("ExecStart=lathe", f'ExecStart="{prefix}/bin/lathe"'))
    assert call(analyze, "verify", unit) == ""
    report = call(analyze, "security", "--offline=true", unit)
    assert float(re.search(r"exposure level for lathe.service: (\S+)", report)[1]) <= 1.5


def test_the_units_command_takes_every_setting_in_its_file(prefix, oracles, tmp_path):
    text = (prefix / "share/lathe/lathe.env").read_text()
    settings = dict(re.findall(r"^#?([A-Z_]+)=(.*)", text, re.MULTILINE))
    changes = {
        "LLAMA_ARG_MODEL": oracles / "llama",
        "LLAMA_ARG_HOST": "127.0.0.1",
        "LLAMA_ARG_PORT": 0,
        "LLAMA_API_KEY": "secret",
        "LATHE_FLAGS": "-t 1 --alias served",
    }
    assert changes.keys() <= settings.keys()
    settings |= changes | {"PATH": f"{prefix}/bin:{os.defpath}"}
    command = re.search(r"^ExecStart=(.*)", (prefix / UNIT).read_text(), re.MULTILINE)[1]
    words = shlex.split(command.replace("$LATHE_FLAGS", settings["LATHE_FLAGS"]))
    variables = [f"{name}={value}" for name, value in settings.items()]
    server = Server(["env", *variables, *words], tmp_path / "log")
    try:
        server.wait_until_ready()
        assert server.call("/v1/models")[0] == 401
        models = server.call("/v1/models", headers={"X-Api-Key": "secret"})[1]
        assert models["data"][0]["id"] == "served"
    finally:
        status = server.stop()
    assert status == 0
    assert "ignored" not in server.log()
