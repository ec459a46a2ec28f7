"""The oracles on CPUs that qemu-user imitates. It faults on any instruction that a CPU lacks."""

import json
import subprocess

import pytest
from e2e.conftest import ROOT
from e2e.oracle_models import MODELS, ORACLES, check_model, write_launcher

ARM_BUILD = ROOT / "build-arm64"
QEMU_ARM = ["qemu-aarch64", "-L", ARM_BUILD / "sysroot"]

# The kernels that each must choose, and the next wider set, which it must refuse.
X86_CPUS = {"qemu64": ("portable", "avx2"), "Haswell": ("avx2", "avx512bw")}
ARM_CPUS = {"cortex-a53": ("portable", "neon"), "neoverse-n1": ("neon", "avx2")}
CPUS = X86_CPUS | ARM_CPUS


@pytest.fixture(params=CPUS)
def cpu(request):
    return request.param


@pytest.fixture
def program(cpu, lathe, tmp_path):
    if cpu in ARM_CPUS:
        command = [*QEMU_ARM, "-cpu", cpu, ARM_BUILD / "lathe"]
    else:
        command = ["qemu-x86_64", "-cpu", cpu, lathe]
    return write_launcher(tmp_path / "lathe", command)


def bench(program, *flags):
    command = [program, "bench", "-m", ORACLES / "llama", "-p", "0", "-n", "1", "-r", "1"]
    command += ["--no-ceiling", "-o", "json", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_chooses_the_widest_kernels_that_the_cpu_has(program, cpu):
    chosen, too_wide = CPUS[cpu]
    assert json.loads(bench(program).stdout)[0]["isa"] == chosen
    refused = bench(program, "--isa", too_wide)
    assert refused.returncode == 2
    assert f"cannot run --isa {too_wide}" in refused.stderr


@pytest.mark.parametrize("model", [*MODELS, "glm5v", "idefics3"])
def test_matches_the_reference(program, model):
    check_model(program, model, "-t", "1")


@pytest.mark.parametrize("tests", ["base_tests", "kernels_tests"])
def test_the_layers_that_differ_on_arm(tests):
    command = [*QEMU_ARM, "-cpu", "neoverse-n1", ARM_BUILD / "tests" / tests, "--gtest_brief=1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
