"""Runs clang-tidy on every entry of a build's compile_commands.json."""

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

UNITY_INCLUDE = re.compile(r'^#include "(/.+\.cpp)"$', re.MULTILINE)
HIDDEN_WARNING_COUNT = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


def source_bytes(source: Path) -> int:
    """The size of a source, with those that it joins into a unity build."""
    parts = [source, *map(Path, UNITY_INCLUDE.findall(source.read_text()))]
    return sum(part.stat().st_size for part in parts)


def is_tidy(build: Path, source: Path) -> bool:
    result = subprocess.run(
        ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option", "-p", build, source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    passed = result.returncode == 0
    findings = HIDDEN_WARNING_COUNT.sub("", result.stdout)
    print(f"{'ok  ' if passed else 'FAIL'} {source}\n{findings}", end="", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    arguments = parser.parse_args()

    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    sources = {Path(entry["directory"], entry["file"]) for entry in entries}
    # Biggest first, so that no long job is left to run alone at the end.
    ordered = sorted(sources, key=source_bytes, reverse=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = list(pool.map(lambda source: is_tidy(arguments.build, source), ordered))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
