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
from acceptance import REPLY_TOKENS, right_by_loop
from drafted import compare
from serving import serving


def set_final_gain(model: Path, gain: float) -> None:
    tensors = gguf.GGUFReader(model, "r+").tensors
    next(tensor for tensor in tensors if tensor.name == "output_norm.weight").data[:] = gain


# The penalty keeps random weights from repeating themselves, which would flatter the drafts.
GREEDY: dict[str, Any] = {"temperature": 0, "repeat_penalty": 2, "ignore_eos": True}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model", type=Path)
    parser.add_argument("gains", type=float, nargs="+")
    parser.add_argument("-n", "--tokens", type=int, default=REPLY_TOKENS)
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("-t", "--threads", default="2")
    parser.add_argument("--loops", type=int, default=4, help="that the model has")
    options = parser.parse_args()

    print("| Gain | Right, by loop | Accepted | Plain | Drafting | Ratio |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(shutil.copy(options.model, folder))
        flags = ["-t", options.threads, "--draft"]
        for gain in options.gains:
            set_final_gain(model, gain)
            with (
                serving(options.lathe, model, [*flags, "off"]) as plain,
                serving(options.lathe, model, [*flags, "auto"]) as drafting,
            ):
                prompts = [
                    list(range(1000 * i, 1000 * i + 8)) for i in range(1, options.rounds + 1)
                ]
                requests = ({"prompt": each, "max_tokens": options.tokens} for each in prompts)
                row = compare(plain, drafting, (request | GREEDY for request in requests))
                right = right_by_loop(plain, prompts, GREEDY, options.loops)
            print(f"| {gain:g} | {', '.join(right)} | {row} |", flush=True)


if __name__ == "__main__":
    main()
