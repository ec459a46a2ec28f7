"""Runs clang-tidy on every source in a build's compile_commands.json.

Most of its time goes into library headers, again for each translation unit. So src/ is checked as
one unit and the rest as another, apart from the kernels of each instruction set.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UNITY_INCLUDE = re.compile(r'^#include "(/.+\.cpp)"$', re.MULTILINE)
HIDDEN_WARNING_COUNT = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


@dataclass
class Unit:
    sources: list[Path] = field(default_factory=list)
    flags: dict[str, None] = field(default_factory=dict)  # a set, in order


def unit_name(source: Path) -> str:
    folders = source.resolve().relative_to(ROOT).parts[:-1]
    if "kernels" in folders[:-1] and folders[0] == "src":
        return source.stem
    return "src" if folders[0] == "src" else "tests"


def read_units(build: Path) -> dict[str, Unit]:
    units: dict[str, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["directory"], entry["file"])
        sources = [*map(Path, UNITY_INCLUDE.findall(file.read_text()))] or [file]
        unit = units.setdefault(unit_name(sources[0]), Unit())
        unit.sources += sources
        for flag in shlex.split(entry["command"].replace("-isystem ", "-isystem")):
            if flag.startswith(("-D", "-I", "-isystem", "-m", "-std", "-W")):
                unit.flags[flag] = None
    return units


def is_tidy(path: Path, unit: Unit) -> bool:
    # A global using-directive would leak into every source after it.
    sources = sorted(unit.sources, key=lambda source: b"\nusing namespace" in source.read_bytes())
    path.write_text(
        "".join(
            f'#define main main_{number}  // NOLINT\n#include "{source}"\n#undef main\n'
            for number, source in enumerate(sources)
        )
    )
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(path), "--"]
    result = subprocess.run(
        [*command, *unit.flags, "-Wno-unknown-warning-option"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    passed = result.returncode == 0
    findings = HIDDEN_WARNING_COUNT.sub("", result.stdout)
    print(f"{'ok  ' if passed else 'FAIL'} {path.stem}\n{findings}", end="", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    arguments = parser.parse_args()

    folder = arguments.build / "tidy"
    folder.mkdir(exist_ok=True)
    # Biggest first, so that no long job is left to run alone at the end.
    units = sorted(read_units(arguments.build).items(), key=lambda item: -len(item[1].sources))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = list(pool.map(lambda item: is_tidy(folder / f"{item[0]}.cpp", item[1]), units))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
