"""Decode speed of a looped model with and without drafting, as a function of acceptance.

    wavefront.py build/lathe looped.gguf 1 30 100 300

The model has random weights and is changed in a temporary copy: each number becomes the gain of its
final norm. A larger gain makes later loops a smaller correction, so that more drafts are right.
This measures the schedule, and says nothing of how often a trained model's drafts are right.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import gguf
from drafted import compare
from serving import serving


def set_final_gain(model: Path, gain: float) -> None:
    tensors = gguf.GGUFReader(model, "r+").tensors
    next(tensor for tensor in tensors if tensor.name == "output_norm.weight").data[:] = gain


def greedy_request(first_token: int, tokens: int) -> dict[str, Any]:
    # The penalty keeps random weights from repeating themselves, which would flatter the drafts.
    return {
        "prompt": list(range(first_token, first_token + 8)),
        "max_tokens": tokens,
        "temperature": 0,
        "repeat_penalty": 2,
        "ignore_eos": True,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model", type=Path)
    parser.add_argument("gains", type=float, nargs="+")
    parser.add_argument("-n", "--tokens", type=int, default=64)
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("-t", "--threads", default="2")
    options = parser.parse_args()

    print("| Gain | Drafts accepted | Plain | Drafting | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(shutil.copy(options.model, folder))
        flags = ["-t", options.threads, "--draft"]
        for gain in options.gains:
            set_final_gain(model, gain)
            with (
                serving(options.lathe, model, [*flags, "off"]) as plain,
                serving(options.lathe, model, [*flags, "auto"]) as drafting,
            ):
                starts = range(1000, 1000 * (options.rounds + 1), 1000)
                row = compare(plain, drafting, (greedy_request(i, options.tokens) for i in starts))
            print(f"| {gain:g} | {row} |", flush=True)


if __name__ == "__main__":
    main()
