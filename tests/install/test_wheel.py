"""The Python package, from the wheel and from a git URL, in fresh virtual environments."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from e2e.conftest import ROOT
from installed import call, check_page_and_vision_suite, inside, make_debian, needs_root
from lone_hub import NAME_SERVER, lone_hub

USE = """
import asyncio, sys, lathe
with lathe.Model(sys.argv[1], quantize="q8_0") as model:
    options = {"max_tokens": 8, "seed": 1}
    text = model.chat("Hi", **options).text
    assert "".join(model.chat("Hi", stream=True, **options)) == text
    assert asyncio.run(model.achat("Hi", **options)).text == text
    print(model.chat("Hi", schema={"enum": [7]}).parsed, model.embed(["a", "b"]).shape)
"""


@pytest.fixture(scope="module")
def wheel(build, tmp_path_factory):
    tools = {**os.environ, "PATH": f"{ROOT / '.venv-wheel/bin'}:{os.environ['PATH']}"}
    made = call(ROOT / "packaging/wheel/make-wheel", build, tmp_path_factory.mktemp("w"), env=tools)
    return Path(made.splitlines()[-1])


def check_installation(python, source, oracles):
    call(python, "-m", "venv", "the venv")
    programs = Path("the venv/bin").absolute()
    call(programs / "python", "-m", "pip", "install", "--quiet", source)
    assert call(programs / "python", "-c", USE, oracles / "llama") == "7 (2, 64)\n"
    check_page_and_vision_suite([programs / "lathe"])
    return programs


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.13"])
def test_one_wheel_serves_each_python(wheel, oracles, version):
    python = shutil.which(f"python{version}")
    if not python or os.system(f"{python} -V >/dev/null 2>&1") != 0:
        pytest.skip(f"needs python{version}")
    check_installation(python, wheel, oracles)


def test_it_is_typed_and_has_the_licences_of_what_it_bundles(wheel):
    assert "-py3-none-manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "lathe/py.typed" in names
    libraries = [Path(name).name for name in names if name.startswith("lathe_llm.libs/lib")]
    assert len(libraries) > 20
    for library in libraries:
        stem = re.sub(r"-[0-9a-f]{8}\b", "", library).partition(".so")[0]
        owner = call("dpkg-query", "--search", f"*-linux-gnu/{stem}.so.*").partition(":")[0]
        assert f"lathe/share/doc/lathe/licenses/{owner}" in names


@needs_root
def test_it_works_on_a_debian_with_only_python(wheel, build, oracles, tmp_path):
    root = tmp_path / "root"
    make_debian(root, "bookworm", "--include=python3")
    call(*inside(root, user=0), "python3", "-m", "venv", "--without-pip", "/opt/venv")
    # The same versions, from outside, where the packages can be fetched.
    call(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--python-version", "3.11",
         "--only-binary=:all:", "--target", root / "opt/venv/lib/python3.11/site-packages", wheel)  # fmt: skip
    shutil.copytree(oracles / "llama", root / "opt/llama")
    python = [*inside(root), "/opt/venv/bin/python"]
    assert call(*python, "-c", USE, "/opt/llama") == "7 (2, 64)\n"
    lathe = [*python, "-c", "import lathe_command; lathe_command.main()"]
    check_page_and_vision_suite(lathe, root)
    if (build / "lathe-cuda.so").exists():
        on_card = "import lathe; lathe.Model('/opt/llama', device='CUDA0')"
        assert "NVIDIA's driver is missing" in call(*python, "-c", on_card, status=1)

    # It has no certificates, so the wheel's own count, until the system has some.
    (root / "etc/resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
    with lone_hub(tmp_path) as (url, certificate):
        pull = [*inside(root), "env", f"HF_ENDPOINT={url}", "/opt/venv/bin/python", "-c"]
        pull.append("import lathe; lathe.Model('org/repo')")
        assert "self-signed certificate" in call(*pull, status=1)
        (root / "etc/pki/tls/certs").mkdir(parents=True)
        (root / "etc/pki/tls/certs/ca-bundle.crt").write_text(certificate)
        assert "HTTP 404" in call(*pull, status=1)
    shutil.rmtree(root)


def test_a_git_url_builds_and_installs(oracles):
    check_installation(sys.executable, f"git+{ROOT.as_uri()}", oracles)
