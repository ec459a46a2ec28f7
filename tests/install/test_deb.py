"""The Debian packages, on a system that has only what they ask for."""

import shutil

import pytest
from installed import (
    call,
    check_c_example,
    check_page_and_vision_suite,
    inside,
    installing,
    make_debian,
    needs_root,
)


def related(package, field):
    entries = call("dpkg-deb", "--field", package, field).split(",")
    return {entry.split()[0] for entry in entries}


def test_only_the_modules_package_needs_mpi(packages, build):
    needs = related(packages["lathe"], "Depends")
    assert {"ca-certificates", "fonts-dejavu-core", "libc6", "libcurl4"} <= needs
    assert not [name for name in needs if "mpi" in name]
    if not (build / "lathe-mpi.so").exists():
        pytest.skip("needs a build with Open MPI")
    assert related(packages["lathe"], "Suggests") == {"lathe-mpi"}
    assert {"lathe", "libopenmpi3", "openmpi-bin"} <= related(packages["lathe-mpi"], "Depends")
    assert "./usr/lib/lathe/lathe-mpi.so" in call("dpkg-deb", "--contents", packages["lathe-mpi"])


def test_it_carries_the_cuda_module_and_needs_nothing_for_it(packages, build):
    if not (build / "lathe-cuda.so").exists():
        pytest.skip("needs a build with nvcc")
    contents = call("dpkg-deb", "--contents", packages["lathe"])
    assert "./usr/lib/lathe/lathe-cuda.so" in contents and "emulated" not in contents
    assert not [name for name in related(packages["lathe"], "Depends") if "cuda" in name]


def test_the_c_example_builds_against_it(packages, tmp_path):
    call("dpkg-deb", "--extract", packages["lathe"], "unpacked")
    check_c_example(tmp_path / "unpacked/usr")


@needs_root
def test_it_works_on_a_minimal_debian_and_leaves_nothing_behind(packages, tmp_path):
    root = tmp_path / "root"
    make_debian(root, "bookworm", *installing(packages["lathe"]))
    check_page_and_vision_suite([*inside(root), "lathe"], root)
    assert (root / "etc/ssl/certs/ca-certificates.crt").stat().st_size > 0
    assert (root / "usr/share/zsh/vendor-completions/_lathe").is_file()
    call(*inside(root, user=0), "dpkg", "--purge", "lathe")
    assert not list(root.rglob("*lathe*"))
    shutil.rmtree(root)
