"""Points the package, here and in child processes, at the library beside LATHE_BIN."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def use_built_library():
    program = Path(os.environ.get("LATHE_BIN", ROOT / "build/lathe")).resolve()
    os.environ["LATHE_LIBRARY"] = str(program.with_name("liblathe.so"))


def child_environment(**variables):
    return {**os.environ, "PYTHONPATH": str(ROOT / "python"), **variables}
