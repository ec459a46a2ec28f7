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
from serving import serving

CHOICES = 40  # tokens that a reply keeps to


def write_head(model: Path, path: Path) -> None:
    reader = gguf.GGUFReader(model)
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


def sampled_request(seed: int, temperature: float, tokens: int) -> dict[str, Any]:
    """No pair of tokens repeats, so the context has no guesses."""
    return {
        "prompt": list(range(1000 * seed, 1000 * seed + 8)),
        "max_tokens": tokens,
        "seed": seed,
        "temperature": temperature,
        "top_k": CHOICES,
        "top_p": 1,
        "min_p": 0,
        "logit_bias": {str(500 + token): 100 for token in range(CHOICES)},
        "no_repeat_ngram_size": 2,
        "ignore_eos": True,
    }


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

    print("| Temperature | Guesses right | Plain | Drafting | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        head = Path(folder) / "mtp.gguf"
        write_head(options.model, head)
        flags = ["-t", options.threads, "-c", "4096"]
        with (
            serving(options.lathe, options.model, [*flags, "--draft", "off"]) as plain,
            serving(options.lathe, options.model, [*flags, "-md", str(head)]) as drafting,
        ):
            for temperature in options.temperatures:
                seeds = range(1, options.rounds + 1)
                requests = (sampled_request(seed, temperature, options.tokens) for seed in seeds)
                print(f"| {temperature:g} | {compare(plain, drafting, requests)} |", flush=True)


if __name__ == "__main__":
    main()
