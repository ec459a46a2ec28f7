"""Decode speed with and without a prediction head, at forced rates of acceptance.

    prediction_head.py build/lathe model.gguf 0.01 2 5

The model has random weights, and gets a head that is a copy of its last layer. A guess is sampled
with the noise of the final choice, so each number is a temperature, and a higher one makes more
guesses right. This measures the costs, and says nothing of how often a trained head is right.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import gguf
from drafted import compare
from gguf import GGMLQuantizationType as Type
from numpy.random import default_rng
from random_gguf import Tensor, in_block, random_data
from serving import post_completion, serving


def write_head(reader: gguf.GGUFReader, path: Path) -> None:
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture)
    keys = {key: field for key, field in reader.fields.items() if key.startswith(architecture)}
    layers = keys.pop(f"{architecture}.block_count").contents()
    width = keys[f"{architecture}.embedding_length"].contents()
    for key, field in keys.items():
        value = field.contents()
        is_by_layer = isinstance(value, list) and len(value) == layers
        writer.add_key_value(key, [*value, value[-1]] if is_by_layer else value, field.types[0])
    writer.add_block_count(layers + 1)
    writer.add_nextn_predict_layers(1)

    last = f"blk.{layers - 1}."
    for stored in reader.tensors:
        if stored.name.startswith(last) or stored.name == "token_embd.weight":
            name = stored.name.replace(last, f"blk.{layers}.")
            writer.add_tensor(name, stored.data, raw_dtype=stored.tensor_type)
    own = [
        Tensor(f"nextn.{norm}.weight", (width,)) for norm in ("enorm", "hnorm", "shared_head_norm")
    ]
    own.append(Tensor("nextn.eh_proj.weight", (width, 2 * width), Type.Q8_0))
    for tensor in in_block(layers, own):
        data = random_data(tensor, default_rng(0)).reshape(*tensor.shape[:-1], -1)
        writer.add_tensor(tensor.name, data, raw_dtype=tensor.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def sampled_request(seed: int, temperature: float, tokens: int, vocabulary: int) -> dict[str, Any]:
    """No pair of tokens repeats, so the context has no guesses."""
    # One in 40 lies beyond the vocabulary's first quarter, as in English under Qwen3.5's tokenizer.
    choices = [*range(500, 539), vocabulary // 2]
    return {
        "prompt": list(range(1000 + 8 * seed, 1008 + 8 * seed)),
        "max_tokens": tokens,
        "seed": seed,
        "temperature": temperature,
        "top_k": len(choices),
        "top_p": 1,
        "min_p": 0,
        "logit_bias": {str(token): 100 for token in choices},
        "no_repeat_ngram_size": 2,
        "ignore_eos": True,
    }


def share_right(url: str, requests: list[dict[str, Any]]) -> float:
    timings = [post_completion(url, request)["timings"] for request in requests]
    right, all_ = (sum(each[key] for each in timings) for key in ("draft_n_accepted", "draft_n"))
    return float(right / all_)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model", type=Path)
    parser.add_argument("temperatures", type=float, nargs="+")
    parser.add_argument("-n", "--tokens", type=int, default=96)
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("-t", "--threads", default="2")
    options = parser.parse_args()

    reader = gguf.GGUFReader(options.model)
    vocabulary = len(reader.fields["tokenizer.ggml.tokens"].data)
    print(
        "| Temperature | A guess is right | Accepted | Plain | Drafting | Ratio |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        head = Path(folder) / "mtp.gguf"
        write_head(reader, head)
        flags = ["-t", options.threads, "-c", "4096"]
        with_head = [*flags, "-md", str(head)]
        with (
            serving(options.lathe, options.model, [*flags, "--draft", "off"]) as plain,
            serving(options.lathe, options.model, with_head) as drafting,
            serving(
                options.lathe, options.model, [*with_head, "--draft", "always", "--draft-max", "1"]
            ) as guessing_once,
        ):
            for temperature in options.temperatures:
                requests = [
                    sampled_request(seed, temperature, options.tokens, vocabulary)
                    for seed in range(options.rounds)
                ]
                right = share_right(guessing_once, requests[:3])
                row = compare(plain, drafting, requests)
                print(f"| {temperature:g} | {right:.0%} | {row} |", flush=True)


if __name__ == "__main__":
    main()
