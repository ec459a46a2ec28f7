"""How speed holds up with more threads than CPUs, and beside busy neighbours.

    crowding.py build/lathe model.gguf --threads 4,16,64 --neighbours 1,2,4 --copies 1

Everything runs on the first --cpus CPUs. A neighbour is a process that only spins; a copy is
another lathe that decodes. The fair share is what the system owes our threads if
it gives every busy thread the same time.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

SPINNER = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]


@dataclass(frozen=True)
class Crowd:
    threads: int
    neighbours: int = 0
    copies: int = 0

    def fair_share(self, cpus: int) -> float:
        return cpus / (cpus + self.neighbours + self.copies * cpus)

    def company(self) -> str:
        if self.copies:
            return f"{self.copies} more lathe"
        return f"{self.neighbours} spinning" if self.neighbours else "nothing"


@contextlib.contextmanager
def running(commands: list[list[str]]) -> Iterator[None]:
    """Enters once each command has written something, and so is busy."""
    with contextlib.ExitStack() as stack:
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            if process.stdout is None or not process.stdout.readline():
                raise SystemExit(f"{' '.join(command)} did not start")
        yield


def measure(options: argparse.Namespace, crowd: Crowd) -> list[list[float]]:
    """Tokens per second in each repetition: of prefill, and of decode."""
    bench = [options.lathe, "bench", "-m", options.model, "-t", str(crowd.threads)]
    endless = [*bench, "-p", "0", "-n", ",".join(["1"] + ["128"] * 1000), "-r", "1"]
    tests = ["-p", options.n_prompt, "-n", options.n_gen, "-r", options.repetitions]
    with running([endless] * crowd.copies + [SPINNER] * crowd.neighbours):
        done = subprocess.run(
            [*bench, *tests, "-o", "json"], capture_output=True, text=True, check=False
        )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return [result["samples_ts"] for result in json.loads(done.stdout)]


def describe(rates: list[float], alone: list[float]) -> str:
    median = statistics.median(rates)
    spread = f"{min(rates):.1f} to {max(rates):.1f}"
    return f"{median:.1f} ({spread}) | {median / statistics.median(alone):.0%}"


def counts(text: str) -> list[int]:
    return [int(word) for word in text.split(",") if word]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model")
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--threads", type=counts, default="4,16,64")
    parser.add_argument("--neighbours", type=counts, default="1,2,4")
    parser.add_argument("--copies", type=counts, default="1")
    parser.add_argument("-p", "--n-prompt", default="128")
    parser.add_argument("-n", "--n-gen", default="16")
    parser.add_argument("-r", "--repetitions", default="3")
    options = parser.parse_args()
    allowed = sorted(os.sched_getaffinity(0))
    if not 1 <= options.cpus <= len(allowed):
        parser.error(f"--cpus must be from 1 to {len(allowed)}")
    os.sched_setaffinity(0, allowed[: options.cpus])
    return options


def main() -> None:
    options = read_options()
    crowds = [Crowd(threads) for threads in (options.cpus, *options.threads)]
    crowds += [Crowd(options.cpus, neighbours=count) for count in options.neighbours]
    crowds += [Crowd(options.cpus, copies=count) for count in options.copies]
    print("| `-t` | Beside | Fair share | Prefill, tokens/s | Kept | Decode, tokens/s | Kept |")
    print("|---|---|---|---|---|---|---|")
    alone: list[list[float]] = []
    for crowd in crowds:
        results = measure(options, crowd)
        alone = alone or results
        figures = " | ".join(map(describe, results, alone))
        share = crowd.fair_share(options.cpus)
        print(f"| {crowd.threads} | {crowd.company()} | {share:.0%} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
