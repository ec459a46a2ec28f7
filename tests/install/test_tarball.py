"""The tarball, on systems that have none of its libraries, or other versions of them."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

import pytest
from e2e.conftest import ROOT
from e2e.terminal import Terminal
from installed import call, check_page_and_vision_suite, inside, make_debian, needs_root, require
from lone_hub import NAME_SERVER, lone_hub

pytestmark = needs_root

PLACE = "opt/lathe: it's here"
# Fedora's, whose modules the bundled C library does not have.
NAME_SOURCES = (
    "hosts: files myhostname mdns4_minimal [NOTFOUND=return] resolve [!UNAVAIL=return] dns"
)


@pytest.fixture(scope="module")
def archive(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    return Path(call(ROOT / "packaging/tarball/make-tarball", build, folder).strip())


def unpack(archive, root):
    (root / PLACE).mkdir(parents=True)
    call("tar", "--extract", "--file", archive, "--strip-components=1", "--directory", root / PLACE)
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    (root / "usr/local/bin/lathe").symlink_to(f"/{PLACE}/bin/lathe")


@pytest.fixture(scope="module")
def bare(archive, tmp_path_factory):
    """A static BusyBox and the tarball: no C library, font, locale or certificate."""
    root = tmp_path_factory.mktemp("bare")
    for name in ("bin", "dev", "etc", "proc", "tmp"):
        (root / name).mkdir()
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    os.mknod(root / "dev/null", stat.S_IFCHR, os.makedev(1, 3))
    (root / "dev/null").chmod(0o666)
    shutil.copy(require("busybox"), root / "bin")
    for name in ("sh", "readlink", "env"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "etc/resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
    (root / "etc/nsswitch.conf").write_text(f"{NAME_SOURCES}\n")
    unpack(archive, root)
    return root


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with lone_hub(tmp_path_factory.mktemp("hub")) as url_and_certificate:
        yield url_and_certificate


def pull(root, url):
    return call(*inside(root), "env", f"HF_ENDPOINT={url}", "lathe", "pull", "org/repo", status=1)


def test_it_works_with_nothing_but_a_shell(bare):
    check_page_and_vision_suite([*inside(bare), "lathe"], bare)


def test_it_works_on_debian_13(archive, hub, tmp_path):
    root = tmp_path / "root"
    make_debian(root, "trixie", "--include=ca-certificates")
    unpack(archive, root)
    check_page_and_vision_suite([*inside(root), "lathe"], root)
    (root / "etc/resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
    (root / "etc/ssl/certs/ca-certificates.crt").write_text(hub[1])
    assert "HTTP 404" in pull(root, hub[0])
    shutil.rmtree(root)


@pytest.mark.parametrize(
    "place",
    [
        "etc/ssl/certs/ca-certificates.crt",
        "etc/pki/tls/certs/ca-bundle.crt",
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "etc/ssl/ca-bundle.pem",
        "etc/ssl/cert.pem",
    ],
)
def test_it_resolves_names_and_trusts_the_systems_certificates(bare, hub, place):
    url, certificate = hub
    assert "self-signed certificate" in pull(bare, url)
    (bare / place).parent.mkdir(parents=True, exist_ok=True)
    (bare / place).write_text(certificate)
    try:
        assert "HTTP 404" in pull(bare, url)
        suite = ["eval", "vision", "--url", url, "--runs", 1, "--report", "/tmp/report"]
        assert "HTTP 404" in call(*inside(bare), "lathe", *suite, status=1)
    finally:
        (bare / place).unlink()


def test_a_chat_edits_utf8_with_no_locale_on_the_system(bare, oracles):
    shutil.copytree(oracles / "llama", bare / "tmp/llama")
    command = [*inside(bare), "lathe", "run", "/tmp/llama", "-t", "1"]
    with contextlib.closing(Terminal([require("env"), *command])) as terminal:
        terminal.expect("> ")
        terminal.type("né")
        terminal.expect("né".encode().decode("latin-1"))
        assert Path(f"/proc/{terminal.process.pid}/comm").read_text() == "lathe\n"


def test_every_bundled_library_has_its_licence(bare):
    licences = bare / PLACE / "share/doc/lathe/licenses"
    listed = (licences / "README").read_text()
    libraries = list((bare / PLACE / "lib").glob("*.so*"))
    assert len(libraries) > 20
    owners = call("dpkg-query", "--search", *(f"*-linux-gnu/{each.name}" for each in libraries))
    for package in {line.partition(":")[0] for line in owners.splitlines()}:
        assert (licences / package).stat().st_size > 0
        assert f"\n{package} https://" in listed


def test_the_cuda_module_loads_on_the_bundled_libraries(bare, build):
    if not (build / "lathe-cuda.so").exists():
        pytest.skip("needs a build with nvcc")
    assert "NVIDIA's driver is missing" in call(*inside(bare), "lathe", "run", "--list-devices")
