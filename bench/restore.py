"""How much faster a restarted server restores a prompt from --cache-dir than it computed it.

    restore.py build/lathe model.gguf --tokens 8000

Each time runs from sending the request to having its first token. The saved files are dropped from
the system's cache in between, so restoring reads the disk that --folder is on.
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path
from typing import Any

from serving import post_completion, serving


def timed_reply(lathe: str, model: Path, flags: list[str], prompt: list[int]) -> tuple[float, Any]:
    request = {"prompt": prompt, "max_tokens": 1, "temperature": 0, "logprobs": 5}
    with serving(lathe, model, flags) as url:
        start = time.perf_counter()
        reply = post_completion(url, request)
        return time.perf_counter() - start, reply


def drop_from_memory(file: Path) -> None:
    with file.open("rb") as stream:
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model", type=Path)
    parser.add_argument("-n", "--tokens", type=int, default=8000)
    parser.add_argument("-t", "--threads", default="2")
    parser.add_argument("--folder", type=Path, help="where to put the temporary cache")
    options = parser.parse_args()

    prompt = random.Random(1).choices(range(10, 300), k=options.tokens)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        flags = ["-t", options.threads, "-c", str(options.tokens + 1), "--cache-dir", folder]
        computing, expected = timed_reply(options.lathe, options.model, flags, prompt)
        files = list(Path(folder).rglob("*.page"))
        megabytes = sum(file.stat().st_size for file in files) / 1e6
        for file in files:
            drop_from_memory(file)
        restoring, reply = timed_reply(options.lathe, options.model, flags, prompt)

    if reply["choices"] != expected["choices"]:
        raise SystemExit("restoring changed the reply")
    print("| Tokens restored | Saved, MB | Computing, s | Restoring, s | Ratio |")
    print("|---|---|---|---|---|")
    print(
        f"| {reply['timings']['cache_n']} of {options.tokens} | {megabytes:.0f} | {computing:.2f} "
        f"| {restoring:.3f} | {computing / restoring:.0f} |"
    )


if __name__ == "__main__":
    main()
