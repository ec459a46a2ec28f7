"""Decode speed as a streaming client sees it, against `lathe bench` on the same model.

    streaming.py build/lathe model.gguf

The server samples with its defaults and does not draft. The clock is the client's, from the first
chunk to the last, so the ratio is what sampling, text, JSON and the socket leave of the passes.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from drafted import spread
from serving import OPENER, serving


def bench_rate(lathe: str, model: Path, threads: str, tokens: int) -> float:
    flags = ["-t", threads, "-p", "0", "-n", str(tokens), "-r", "1", "-o", "json"]
    command = [lathe, "bench", "-m", str(model), *flags]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return float(json.loads(output)[0]["avg_ts"])


def streamed_rate(url: str, seed: int, tokens: int) -> float:
    request = {
        "prompt": [1000 + seed],
        "max_tokens": tokens + 1,  # the first comes of the prompt
        "seed": seed,
        "ignore_eos": True,
        "stream": True,
    }
    with OPENER.open(f"{url}/v1/completions", json.dumps(request).encode()) as reply:
        arrivals = [time.perf_counter() for line in reply if line.startswith(b"data: {")]
    if len(arrivals) < tokens:
        raise SystemExit(f"{tokens} tokens came in only {len(arrivals)} chunks")
    return tokens / (arrivals[-1] - arrivals[0])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model", type=Path)
    parser.add_argument("-n", "--tokens", type=int, default=64)
    parser.add_argument("-r", "--rounds", type=int, default=7)
    parser.add_argument("-t", "--threads", default="2")
    options = parser.parse_args()

    bare, served = [], []
    with serving(options.lathe, options.model, ["-t", options.threads, "--draft", "off"]) as url:
        for seed in range(options.rounds):
            bare.append(bench_rate(options.lathe, options.model, options.threads, options.tokens))
            served.append(streamed_rate(url, seed, options.tokens))
    ratios = [http / passes for passes, http in zip(bare, served, strict=True)]
    print("| `lathe bench` | Streamed | Ratio |\n|---|---|---|")
    print(f"| {spread(bare, 1)} | {spread(served, 1)} | {spread(ratios, 3)} |")


if __name__ == "__main__":
    main()
