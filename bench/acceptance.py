"""How often guesses are right on held-out text, and what a looped model's loops are worth.

    acceptance.py build/lathe corpus/ --looped small-ouro/ --with-head smollm2-with-head/

The scripts in `trained/` make the corpus and the models. A guess is judged on the model's own
continuation of a held-out passage, as it would be while serving.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

from serving import post, post_completion, serving

KINDS = ("prose", "code", "arithmetic")
PASSAGES, PROMPT_TOKENS, REPLY_TOKENS, DEEPEST = 16, 96, 48, 3
SAMPLINGS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "sampled": {"temperature": 0.8, "seed": 1},
}


def held_out(corpus: Path, kind: str) -> Path:
    return corpus / f"{kind}-held-out.txt"


def prompts_from(url: str, text: Path) -> list[list[int]]:
    tokens = post(f"{url}/tokenize", {"content": text.read_text()})["tokens"]
    stride = len(tokens) // PASSAGES
    return [tokens[stride * i :][:PROMPT_TOKENS] for i in range(PASSAGES)]


def continuation(url: str, prompt: list[int], count: int, settings: dict[str, Any]) -> Any:
    request = {"prompt": prompt, "n_predict": count, "return_tokens": True, "ignore_eos": True}
    return post(f"{url}/completion", request | settings)["tokens"]


def places(
    url: str, prompts: list[list[int]], settings: dict[str, Any]
) -> list[tuple[list[int], int]]:
    """Each text so far within the model's replies, with the token that it went on with."""
    found = []
    for prompt in prompts:
        reply = continuation(url, prompt, REPLY_TOKENS, settings)
        found += [(prompt + reply[:at], token) for at, token in enumerate(reply)]
    return found


def right_by_loop(
    url: str, prompts: list[list[int]], settings: dict[str, Any], loops: int
) -> list[str]:
    """How often each loop before the last chooses the reply's token."""
    found = places(url, prompts, settings)
    shares = (
        statistics.mean(
            continuation(url, text, 1, settings | {"loops": loop}) == [token]
            for text, token in found
        )
        for loop in range(1, loops)
    )
    return [f"{share:.0%}" for share in shares]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_acceptance_by_loop(lathe: str, model: Path, corpus: Path, loops: int) -> None:
    print_row("Text", *(f"Loop {loop} is right" for loop in range(1, loops)))
    with serving(lathe, model, ["-t", "1", "--draft", "off"]) as url:
        for kind in KINDS:
            for name, sampling in SAMPLINGS.items():
                prompts = prompts_from(url, held_out(corpus, kind))
                print_row(f"{kind}, {name}", *right_by_loop(url, prompts, sampling, loops))


def perplexity(lathe: str, model: Path, text: Path, *flags: str) -> float:
    command = [lathe, "perplexity", str(model), "-f", str(text), "-c", "256", "--chunks", "60"]
    output = subprocess.check_output([*command, "-t", "1", "-o", "json", *flags])
    return float(json.loads(output)["perplexity"])


def mean_loops(lathe: str, model: Path, corpus: Path, *flags: str) -> list[float]:
    request = {"max_tokens": REPLY_TOKENS, "ignore_eos": True, **SAMPLINGS["sampled"]}
    with serving(lathe, model, ["-t", "1", *flags]) as url:
        return [
            statistics.mean(
                post_completion(url, request | {"prompt": prompt})["timings"]["mean_loops"]
                for prompt in prompts_from(url, held_out(corpus, kind))
            )
            for kind in KINDS
        ]


def print_quality(lathe: str, model: Path, corpus: Path, loops: int) -> None:
    settings = [["--loops", str(loop)] for loop in (*range(1, loops + 1), 2 * loops)]
    for threshold in ("0.7", "0.4"):
        settings += [["--exit-threshold", threshold, *skip] for skip in ([], ["--exit-skip"])]
    print_row("Perplexity, and loops a token", *KINDS)
    for flags in settings:
        scores = (perplexity(lathe, model, held_out(corpus, kind), *flags) for kind in KINDS)
        cells = zip(scores, mean_loops(lathe, model, corpus, *flags), strict=True)
        print_row(" ".join(flags), *(f"{score:.2f} ({taken:.1f})" for score, taken in cells))


def is_right_to(depth: int, url: str, text: list[int], sampling: dict[str, Any]) -> bool:
    """A reply of this length has room for one token, one such draft, and the token after it."""
    request = {"prompt": text, "max_tokens": depth + 2, "ignore_eos": True, **sampling}
    timings = post_completion(url, request)["timings"]
    return bool(timings["draft_n"] == timings["draft_n_accepted"] == depth)


def print_acceptance_by_depth(lathe: str, model: Path, corpus: Path) -> None:
    """Only after a token that is new to the text, so that no guess comes from the context."""
    depths = range(1, DEEPEST + 1)
    print_row("Text", "Drafts", *(f"Right to depth {depth}" for depth in depths))
    with serving(lathe, model, ["-t", "1", "--draft", "always"]) as url:
        for kind in KINDS:
            for name, sampling in SAMPLINGS.items():
                found = places(url, prompts_from(url, held_out(corpus, kind)), sampling)
                texts = [text for text, token in found if token not in text][:150]
                right, shares = texts, []
                for depth in depths:
                    right = [text for text in right if is_right_to(depth, url, text, sampling)]
                    shares.append(f"{len(right) / max(len(texts), 1):.0%}")
                print_row(f"{kind}, {name}", str(len(texts)), *shares)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--looped", type=Path)
    parser.add_argument("--loops", type=int, default=4, help="that it was trained with")
    parser.add_argument("--with-head", type=Path)
    options = parser.parse_args()

    if options.looped:
        print_acceptance_by_loop(options.lathe, options.looped, options.corpus, options.loops)
        print_quality(options.lathe, options.looped, options.corpus, options.loops)
    if options.with_head:
        print_acceptance_by_depth(options.lathe, options.with_head, options.corpus)


if __name__ == "__main__":
    main()
