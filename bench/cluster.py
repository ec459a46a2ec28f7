"""Compares ranks of one thread each, all on this machine, with one process of one thread.

    cluster.py build/lathe llama-8b-q4_k_m.gguf

Both serve the same requests: a prompt, one reply, and then several replies at once. Times run from
sending a request to having its answer. Nothing is drafted or reused, and the answers must be equal.
"""

import argparse
import random
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from serving import post_completion, running

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]


@dataclass
class Figures:
    prefill: float
    decode: float
    concurrent: float
    peak_bytes: list[int]
    answers: list[Any]


def url_if_ready(log: str) -> str | None:
    found = re.search(r"serving .* on (http://\S+)\s", log)
    return found[1] if found else None


@contextmanager
def serving_on(ranks: int, options: argparse.Namespace) -> Iterator[tuple[str, list[int]]]:
    """Gives the URL, and each rank's process."""
    launcher = [*MPIRUN, "-np", str(ranks)] if ranks > 1 else []
    if ranks > 1 and options.tcp:
        launcher += ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
    context = options.prompt + options.streams * (options.tokens + 1)
    flags = ["--port", "0", "-t", "1", "-c", str(context), "--draft", "off"]
    with tempfile.TemporaryDirectory() as folder:
        note_pid = ["sh", "-c", 'echo $$ > "$0/pid$OMPI_COMM_WORLD_RANK"; exec "$@"', folder]
        command = [*launcher, *note_pid, options.lathe, "serve", "-m", options.model, *flags]
        with running(command, url_if_ready) as url:
            yield url, [int(path.read_text()) for path in sorted(Path(folder).iterdir())]


def peak_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def measure(ranks: int, options: argparse.Namespace) -> Figures:
    draw = random.Random(1)
    answers: list[Any] = []

    def seconds_for(streams: int, prompt_tokens: int, tokens: int) -> float:
        settings = {"temperature": 0, "logprobs": 1, "ignore_eos": True, "cache_prompt": False}
        prompts = [draw.choices(range(10, 300), k=prompt_tokens) for _ in range(streams)]
        requests = [{"prompt": prompt, "max_tokens": tokens, **settings} for prompt in prompts]
        start = time.perf_counter()
        with ThreadPoolExecutor(streams) as pool:
            replies = list(pool.map(lambda request: post_completion(url, request), requests))
        answers.extend(reply["choices"] for reply in replies)
        return time.perf_counter() - start

    with serving_on(ranks, options) as (url, pids):
        seconds_for(1, 4, 1)
        prefill = options.prompt / seconds_for(1, options.prompt, 1)
        decode = options.tokens / seconds_for(1, 1, options.tokens)
        few = max(options.tokens // 4, 1)
        concurrent = options.streams * few / seconds_for(options.streams, 1, few)
        return Figures(prefill, decode, concurrent, [peak_bytes(pid) for pid in pids], answers)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model")
    parser.add_argument("--ranks", type=int, default=2, help="at most the machine's cores")
    parser.add_argument("-p", "--prompt", type=int, default=2048)
    parser.add_argument("-n", "--tokens", type=int, default=48)
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--tcp", action="store_true", help="use loopback and not shared memory")
    options = parser.parse_args()

    alone = measure(1, options)
    spread = measure(options.ranks, options)
    if spread.answers != alone.answers:
        raise SystemExit("the ranks answered differently from one process")

    print(f"| | One process | {options.ranks} ranks | Ratio |")
    print("|---|--:|--:|--:|")
    for name, one, many in [
        (f"Prefill of {options.prompt} tokens, tokens/s", alone.prefill, spread.prefill),
        ("Decode of one stream, tokens/s", alone.decode, spread.decode),
        (f"Decode of {options.streams} streams, tokens/s", alone.concurrent, spread.concurrent),
        *[
            (f"Peak memory of rank {rank}, GB", alone.peak_bytes[0] / 1e9, peak / 1e9)
            for rank, peak in enumerate(spread.peak_bytes)
        ],
    ]:
        print(f"| {name} | {one:.2f} | {many:.2f} | {many / one:.2f} |")


if __name__ == "__main__":
    main()
