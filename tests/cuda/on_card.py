"""Runs all that needs a real card, with the standard library alone. `make test-gpu` calls it.

    on_card.py BUILD [MODEL ...]

Every step runs, whatever became of those before. The models are timed with `lathe bench`.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from e2e.oracle_models import GPU_CASES, TESTS, run_oracle

AT_ONCE = min(os.cpu_count() or 1, 8)
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SANITIZER_SECONDS = 180


def passes(*command, timeout=None, **variables):
    """Prints the output only if it is a failure's, so that steps side by side stay apart."""
    try:
        done = subprocess.run(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | variables,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        print(f"{command[:3]} did not end within {timeout} s")
        return False
    if done.returncode != 0:
        print(done.stdout[-6000:])
    return done.returncode == 0


def all_pass(check, items):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        verdicts = list(pool.map(check, items))
    return all(verdicts)


def unit_tests(build, pattern):
    def run_shard(index):
        shard = {"GTEST_TOTAL_SHARDS": str(AT_ONCE), "GTEST_SHARD_INDEX": str(index)}
        program = build / "tests/cuda_tests"
        return passes(program, f"--gtest_filter={pattern}", "--gtest_brief=1", **shard)

    return all_pass(run_shard, range(AT_ONCE))


def oracles(build):
    def check(arguments):
        done = run_oracle(build / "lathe", *arguments, "--device", "CUDA0")
        if done.returncode != 0:
            print(done.stdout + done.stderr)
        return done.returncode == 0

    in_ram = [*GPU_CASES["glm5v in nine parts"], "--cpu-moe", "--stream-experts", "20"]
    return all_pass(check, [*GPU_CASES.values(), in_ram])


def sanitizers(build):
    """Starting a model tries every kernel once."""
    if not shutil.which("compute-sanitizer"):
        return None
    model = TESTS / "data/oracles/glm-dsa"
    run = [build / "lathe", "run", model, "hello", "-n", 3, "-dev", "CUDA0", "-ncmoe", 2]

    def check(tool):
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", 9]
        return passes(*sanitizer, *run, "--stream-experts", 2, timeout=SANITIZER_SECONDS)

    return all_pass(check, SANITIZERS)


def benchmarks(build, models):
    commands = [[build / "bench/cuda_bench"]]
    commands += [[build / "lathe", "bench", "-m", model, "-ngl", "all"] for model in models]
    statuses = [subprocess.run(command, check=False).returncode for command in commands]
    return not any(statuses)


def distillation():
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers", "pytest")):
        return None
    return passes(
        sys.executable, "-m", "pytest", TESTS / "distill/test_gpu.py", LATHE_NEEDS_GPU="1"
    )


def main(build, *models):
    build = Path(build).resolve()
    os.environ.setdefault("LATHE_DEVICE_MODULE", str(build / "lathe-cuda.so"))
    listed = subprocess.check_output([build / "lathe", "run", "--list-devices"], text=True)
    print(listed, flush=True)
    if "CUDA0:" not in listed:
        return 1
    steps = {
        "operations": lambda: unit_tests(build, "*OnCard*"),
        "oracles": lambda: oracles(build),
        "identity": lambda: unit_tests(build, "*CardIdentity*:CardPlacement*"),
        "compute-sanitizer": lambda: sanitizers(build),
        "benchmarks": lambda: benchmarks(build, models),
        "lathe-distill": distillation,
    }
    verdicts = []
    for name, step in steps.items():
        start = time.monotonic()
        verdicts.append(step())
        word = {True: "passed", False: "FAILED", None: "skipped, as it is not installed"}
        print(f"{name}: {word[verdicts[-1]]} ({time.monotonic() - start:.0f} s)", flush=True)
    return int(False in verdicts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
