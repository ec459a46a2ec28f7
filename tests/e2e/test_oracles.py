"""Log-probabilities through the server against each family's reference, on each instruction set."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK_ORACLE = Path(__file__).resolve().parents[1] / "check_oracle.py"

CPU_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avxvnni": {"avx2", "fma", "f16c", "avx_vnni"},
    "avx512bw": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"},
}

MODELS = [
    "llama",
    "llama/model.gguf",
    "qwen2",
    "qwen2/model.gguf",
    "qwen3",
    "qwen3/model.gguf",
    "quants/model.gguf",
    "bitnet",
    "bitnet/model.gguf",
    "ouro",
    "keystone-plt",
    "loopcoder-v2",
    "glm-dsa",
    "glm-dsa/model.gguf",
    "glm-dsa/split/model-00001-of-00009.gguf",
    "glm-flash",
    "glm-flash/model.gguf",
    "qwen3-moe",
    "qwen3-moe/model.gguf",
]


def cpu_flags():
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()


@pytest.mark.parametrize("isa", CPU_FLAGS)
@pytest.mark.parametrize("model", MODELS)
def test_matches_the_reference(lathe, oracles, model, isa):
    if missing := CPU_FLAGS[isa] - cpu_flags():
        pytest.skip(f"this CPU lacks {', '.join(sorted(missing))}")
    folder = oracles / Path(model).parts[0]
    command = [sys.executable, CHECK_ORACLE, lathe, folder, "-m", oracles / model, "--isa", isa]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("ok")
