"""The tiny models that have reference log-probabilities, and the check of one."""

import shlex
import subprocess
import sys
from pathlib import Path

from check_oracle import FLOAT_LIMITS, judge

TESTS = Path(__file__).resolve().parents[1]
ORACLES = TESTS / "data/oracles"

# For a short prompt, where the only rounding is that of the f16 cache.
CACHE_ROUNDING = (*FLOAT_LIMITS[:2], 0.02)

MODELS = [
    "llama",
    "llama/model.gguf",
    "mistral3",
    "mistral3/model.gguf",
    "smollm3",
    "smollm3/model.gguf",
    "qwen2",
    "qwen2/model.gguf",
    "qwen3",
    "qwen3/model.gguf",
    "gemma3",
    "gemma3/model.gguf",
    "gemma4",
    "gemma4/model.gguf",
    "gemma4-moe",
    "gemma4-moe/model.gguf",
    "muse-glimmer",
    "muse-glimmer/model.gguf",
    "lfm2",
    "lfm2/model.gguf",
    "lfm2-moe",
    "lfm2-moe/model.gguf",
    "quants/model.gguf",
    "bitnet",
    "bitnet/model.gguf",
    "ouro",
    "keystone-plt",
    "loopcoder-v2",
    "inkling",
    "inkling/model.gguf",
    "inkling-packed",
    "glm-dsa",
    "glm-dsa/model.gguf",
    "glm-dsa/split/model-00001-of-00009.gguf",
    "glm-flash",
    "glm-flash/model.gguf",
    "deepseek-v3",
    "deepseek-v3/model.gguf",
    "deepseek-v32",
    "deepseek-v32/model.gguf",
    "deepseek-v4",
    "deepseek-v4/model.gguf",
    "gpt-oss",
    "gpt-oss/model.gguf",
    "gpt-oss-mxfp4",
    "gpt-oss-mxfp4/model.gguf",
    "qwen3-moe",
    "qwen3-moe/model.gguf",
    "qwen3-next",
    "qwen3-next/model.gguf",
    "qwen35",
    "qwen35/model.gguf",
    "qwen35-moe",
    "qwen35-moe/model.gguf",
    "qwen4",
    "qwen4-moe",
    "qwen4-moe/model.gguf",
    "glm5-next",
    "glm5-next/model.gguf",
]

NINE_PARTS = ORACLES / "glm-dsa/split/model-00001-of-00009.gguf"
# The checker's arguments for each family, and for the files whose types differ from their folder's.
GPU_CASES = {model: [model, "-ngl", "all"] for model in MODELS if "/" not in model} | {
    "quants": ["quants", "-m", ORACLES / "quants/model.gguf", "-ngl", "all"],
    "bitnet as a GGUF": ["bitnet", "-m", ORACLES / "bitnet/model.gguf", "-ngl", "all"],
    "qwen35-vision": ["qwen35-vision", "-ngl", "all"],
    "gemma3-vision": ["gemma3-vision", "-ngl", "all"],
    "gemma4-vision": ["gemma4-vision", "-ngl", "all"],
    "gemma4-large-vision": ["gemma4-large-vision", "-ngl", "all"],
    "gemma4-unified-vision": ["gemma4-unified-vision", "-ngl", "all"],
    "glm5-next-vision": ["glm5-next-vision", "-ngl", "all"],
    "idefics3": ["idefics3", "-ngl", "all"],
    "glm5v in nine parts": [
        *("glm5v", "-m", NINE_PARTS, "-ngl", "all"),
        *("--mmproj", ORACLES / "glm5v/mmproj-glm5v.gguf"),
    ],
}


def run_oracle(program, oracle, *flags):
    """Returns the checker's process. The flags are the server's."""
    command = [sys.executable, TESTS / "check_oracle.py", program, ORACLES / oracle, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check_oracle(program, oracle, *flags):
    done = run_oracle(program, oracle, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("ok")


def check_model(program, model, *flags):
    check_oracle(program, Path(model).parts[0], "-m", ORACLES / model, *flags)


def assert_close(got, expected, limits=FLOAT_LIMITS):
    """Holds log-probabilities to limits on their median, 90th percentile and largest error."""
    passed, report = judge({"errors": (got, expected)}, limits)
    assert passed, report


def write_launcher(path, command):
    """A program that runs the command with its own arguments added."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path
