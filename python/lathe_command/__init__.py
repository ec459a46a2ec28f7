"""The wheel's `lathe` command. It is outside the package, so that it does not import NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).parents[1] / "lathe"
    # Python ignores these, and a program that takes its place would too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(package / "bin/lathe", ["lathe", *sys.argv[1:]])
