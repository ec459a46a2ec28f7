"""Times the Python library beside `lathe bench` and llama-cpp-python, on one GGUF.

The engines take turns in each round, each in a process of its own. Prompts are distinct, and
drafting is off. Times are the caller's: prefill lasts until the first token arrives, and decode from
there to the last.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

Speeds = tuple[float, float]


def speeds_of(options: argparse.Namespace, start: float, first: float, last: float) -> Speeds:
    return options.prompt / (first - start), options.tokens / (last - first)


def random_prompt(length: int) -> list[int]:
    return [random.randrange(1000, 20000) for _ in range(length)]


def time_library(options: argparse.Namespace) -> Speeds:
    import lathe

    size = options.prompt + options.tokens + 8
    model = lathe.Model(options.model, threads=options.threads, ctx_size=size, draft="off", temp=0)
    model.complete(random_prompt(32), max_tokens=4)
    start = time.perf_counter()
    # With `top_logprobs`, all logits of each token are computed, as in `lathe bench`.
    stream = model.complete(
        random_prompt(options.prompt),
        stream=True,
        max_tokens=options.tokens + 1,
        ignore_eos=True,
        top_logprobs=0,
    )
    next(stream)
    first = time.perf_counter()
    assert stream.reply.usage.completion_tokens == options.tokens + 1
    return speeds_of(options, start, first, time.perf_counter())


def time_peer(options: argparse.Namespace) -> Speeds:
    from llama_cpp import Llama

    model = Llama(
        str(options.model),
        n_ctx=options.prompt + options.tokens + 8,
        n_threads=options.threads,
        n_threads_batch=options.threads,
        flash_attn=options.engine == "peer-flash",
        verbose=False,
    )
    next(model.generate(random_prompt(32), temp=0))
    start = time.perf_counter()
    tokens = model.generate(random_prompt(options.prompt), temp=0)
    next(tokens)
    first = time.perf_counter()
    for _ in range(options.tokens):
        next(tokens)
    return speeds_of(options, start, first, time.perf_counter())


def time_bench(options: argparse.Namespace) -> Speeds:
    command = [options.lathe, "bench", options.model, "-t", options.threads, "-r", 1, "-o", "json"]
    command.append("--no-ceiling")

    def speed(*sizes: object) -> float:
        output = subprocess.check_output([*map(str, command), *map(str, sizes)], text=True)
        return float(json.loads(output)[0]["avg_ts"])

    prefill = speed("-p", options.prompt, "-n", 0)
    return prefill, speed("-p", 0, "-n", options.tokens, "-d", options.prompt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--lathe", default="lathe", help="the program")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    timers = {"bench": time_bench, "library": time_library, "peer": time_peer}
    timers["peer-flash"] = time_peer
    parser.add_argument("--engine", choices=timers, help="time only this one, once")
    options = parser.parse_args()
    if options.engine:
        print(json.dumps(timers[options.engine](options)))
        return

    rounds: dict[str, list[list[float]]] = {engine: [] for engine in timers}
    for _ in range(options.rounds):
        for engine, speeds in rounds.items():
            command = [sys.executable, *sys.argv, "--engine", engine]
            speeds.append(json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)))
    print("tokens per second, and the library's ratio to each: medians over the rounds")
    for engine, speeds in rounds.items():
        line = f"{engine:11}"
        for column, phase in enumerate(("prefill", "decode")):
            own = [each[column] for each in speeds]
            ratios = [ours[column] / it for ours, it in zip(rounds["library"], own, strict=True)]
            line += f" {phase} {statistics.median(own):7.1f} ({statistics.median(ratios):.2f},"
            line += f" {min(ratios):.2f} to {max(ratios):.2f})"
        print(line)


if __name__ == "__main__":
    main()
