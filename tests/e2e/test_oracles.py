"""Log-probabilities through the server against each family's reference, on each instruction set."""

from pathlib import Path

import pytest
from e2e.oracle_models import MODELS, check_model

CPU_FLAGS = {
    "portable": set(),
    "neon": {"asimddp"},
    "avx2": {"avx2", "fma", "f16c"},
    "avxvnni": {"avx2", "fma", "f16c", "avx_vnni"},
    "avx512bw": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"},
}


def cpu_flags():
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()


@pytest.mark.parametrize("isa", CPU_FLAGS)
@pytest.mark.parametrize("model", MODELS)
def test_matches_the_reference(lathe, model, isa):
    if missing := CPU_FLAGS[isa] - cpu_flags():
        pytest.skip(f"this CPU lacks {', '.join(sorted(missing))}")
    check_model(lathe, model, "--isa", isa)
