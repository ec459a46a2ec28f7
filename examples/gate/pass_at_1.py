"""A checker for `lathe gate`: passes a reply whose Python code survives the item's "tests".

This RUNS code that a model wrote, with your rights, and is no sandbox. Put it in a container that
has no network unless you trust the model.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS = 10
CODE_BLOCK = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.DOTALL)


def code_of(reply: str) -> str:
    """The first fenced block, which the token limit may have left open, or else the whole reply."""
    block = CODE_BLOCK.search(reply)
    return block[1] if block else reply


def survives(code: str, tests: str) -> bool:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Code that calls exit(0) must not pass, so the last line leaves a mark.
        mark = Path(folder, "finished")
        program = Path(folder, "program.py")
        program.write_text(f"{code}\n\n{tests}\n\nopen({str(mark)!r}, 'w').close()\n", "utf-8")
        try:
            subprocess.run(
                [sys.executable, "-I", program],
                cwd=folder,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return False
        return mark.exists()


def main() -> None:
    case = json.load(sys.stdin.buffer)
    print("pass" if survives(code_of(case["reply"]), case["item"]["tests"]) else "fail")


if __name__ == "__main__":
    main()
