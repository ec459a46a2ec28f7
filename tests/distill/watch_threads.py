"""watch_threads.py -m MODULE ARGUMENT...: runs it as one of torchrun's processes.

One that stops right after training fails if it would shut Python down beside Gloo's threads.
"""

import os
import runpy
import sys
from pathlib import Path

module = sys.argv[2]
del sys.argv[1:3]
try:
    runpy.run_module(module, run_name="__main__")
finally:
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    assert os.environ["RANK"] == "0" or not [name for name in names if "gloo" in name], names
