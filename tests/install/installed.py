"""What every installed lathe must do, and the systems to install it on."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from e2e.conftest import ROOT, Server

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def call(*command, status=0, **options):
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def require(program):
    return shutil.which(program) or pytest.skip(f"needs {program}")


def make_debian(root, suite, *flags):
    """A system with no more than apt needs."""
    call(require("mmdebstrap"), "--variant=apt", *flags, suite, root)


def installing(package):
    """The flags with which `make_debian` installs it, and only what it depends on."""
    hooks = [
        f"upload {shlex.quote(str(package))} /tmp/package.deb",
        'chroot "$1" apt-get install --yes --no-install-recommends /tmp/package.deb',
    ]
    return [f"--customize-hook={hook}" for hook in hooks]


def inside(root, user=65534):
    """The start of a command that sees only `root`, as that user, with none of our variables."""
    return [
        *("env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME=/tmp"),
        *("unshare", f"--root={root}", "--mount-proc", f"--setuid={user}", f"--setgid={user}"),
    ]


def check_c_example(prefix):
    """Builds it against what is installed under `prefix`, in both ways, in the current folder."""
    example = ROOT / "examples/c"
    call("cmake", "-S", example, "-B", "by-cmake", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", "by-cmake")
    variables = {**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", "lathe", env=variables))
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
    call("cc", example / "chat.c", *strict, *flags, "-o", "by-pkg-config")
    model, question = ROOT / "tests/data/oracles/llama", 'Say "hi"\\\n'
    wanted = call(prefix / "bin/lathe", "run", model, question, "--temp", 0, "-n", 200, "-c", 1024)
    for program in ("by-cmake/chat", "./by-pkg-config"):
        answer = call(program, model, question).strip()
        assert answer and answer in wanted
        assert "error: " in call(program, "no-such.gguf", question, status=1)


def check_page_and_vision_suite(lathe, root=Path("/")):
    """`lathe` is the start of a command that sees `root` as /. The model has random weights."""
    with tempfile.TemporaryDirectory(dir=root / "tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        seen = "/" / folder.relative_to(root)
        shutil.copytree(ROOT / "tests/data/oracles/glm5v", folder / "model")
        serve = [*lathe, "serve", "-m", seen / "model", "--port", 0, "-t", 1, "-c", 2048]
        server = Server(list(map(str, [*serve, "--image-max-tokens", 16])), folder / "log")
        try:
            server.wait_until_ready()
            for path, file in [("/", "index.html"), ("/js/main.js", "js/main.js")]:
                with contextlib.closing(server.connect()) as connection:
                    connection.request("GET", path, headers={"Accept": "text/html"})
                    assert connection.getresponse().read() == (ROOT / "web" / file).read_bytes()
            suite = ["eval", "vision", "--url", server.url, "--runs", 1, "-n", 2]
            call(*lathe, *suite, "--report", seen / "report")
        finally:
            status = server.stop()
        assert status == 0, server.log()
        items = json.loads((folder / "report.json").read_text())["items"]
        assert [item["attempts"][0]["outcome"] for item in items] == ["answered"] * 5
