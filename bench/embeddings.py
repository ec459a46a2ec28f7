"""Times how fast lathe and its peers turn 1,000 passages into embeddings, tokenizing included.

Needs sentence-transformers, whose float32 vectors are the reference, and onnxruntime for --onnx.
The servers get all passages in one request. The libraries get batches of similar length.
"""

import argparse
import base64
import contextlib
import functools
import math
import random
import shlex
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from serving import post, serving, serving_peer

WORDS = (Path(__file__).resolve().parents[1] / "tests/data/real/text.txt").read_text().split()
BATCHES = (1, 8, 32)

Embed = Callable[[list[str]], Any]


def passages(count: int) -> list[str]:
    """From 8 to 160 words, with as many in each doubling. Shuffled, so that none shares a prefix."""
    rng = random.Random(0)
    lengths = (round(math.exp(rng.uniform(math.log(8), math.log(160)))) for _ in range(count))
    return [" ".join(rng.choices(WORDS, k=length)) for length in lengths]


def served(url: str, texts: list[str]) -> Any:
    """In base64, as OpenAI's own client asks for them."""
    reply = post(f"{url}/v1/embeddings", {"input": texts, "encoding_format": "base64"})
    return [np.frombuffer(base64.b64decode(entry["embedding"]), "<f4") for entry in reply["data"]]


def onnx_embedder(file: str, tokenizer: Any, threads: int, batch: int) -> Embed:
    """For a model that pools by the mean."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)

    def embed(texts: list[str]) -> Any:
        ids = tokenizer(texts)["input_ids"]
        order = sorted(range(len(texts)), key=lambda index: len(ids[index]))
        vectors: dict[int, Any] = {}
        for first in range(0, len(order), batch):
            members = order[first : first + batch]
            padded = np.zeros((len(members), len(ids[members[-1]])), np.int64)
            mask = np.zeros_like(padded)
            for row, index in enumerate(members):
                padded[row, : len(ids[index])] = ids[index]
                mask[row, : len(ids[index])] = 1
            inputs = {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * mask}
            sums = (session.run(None, inputs)[0] * mask[..., None].astype(np.float32)).sum(1)
            vectors.update(zip(members, sums, strict=True))
        return [vectors[index] for index in range(len(texts))]

    return embed


def unit(vectors: Any) -> Any:
    rows = np.array(vectors, np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def contenders(
    arguments: argparse.Namespace, reference: Any, servers: contextlib.ExitStack
) -> dict[str, Embed]:
    found: dict[str, Embed] = {}
    threads = ["-t", str(arguments.threads)]
    for entry in arguments.lathe:
        file, *flags = shlex.split(entry)
        url = servers.enter_context(serving(arguments.lathe_program, Path(file), flags + threads))
        found[f"lathe {entry}"] = functools.partial(served, url)
    for entry in arguments.llama:
        file, *flags = shlex.split(entry)
        flags += ["--embeddings", *threads]
        url = servers.enter_context(serving_peer(arguments.llama_program, Path(file), flags))
        found[f"llama.cpp {entry}"] = functools.partial(served, url)
    halved = SentenceTransformer(
        arguments.model, device="cpu", model_kwargs={"dtype": torch.bfloat16}
    )
    for batch in arguments.batches:
        for name, model in (("f32", reference), ("bf16", halved)):
            found[f"sentence-transformers {name}, batch {batch}"] = functools.partial(
                model.encode, batch_size=batch
            )
        for file in arguments.onnx:
            found[f"ONNX Runtime {file}, batch {batch}"] = onnx_embedder(
                file, reference.tokenizer, arguments.threads, batch
            )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--lathe", action="append", default=[], metavar="'MODEL FLAGS'")
    parser.add_argument("--llama", action="append", default=[], metavar="'GGUF FLAGS'")
    parser.add_argument("--onnx", action="append", default=[], metavar="FILE")
    parser.add_argument("--lathe-program", default="build/lathe")
    parser.add_argument("--llama-program", type=Path, help="llama-server")
    parser.add_argument("--batches", type=int, nargs="*", default=BATCHES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--passages", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    texts = passages(arguments.passages)
    reference = SentenceTransformer(arguments.model, device="cpu")
    expected = unit(reference.encode(texts))
    tokens = sum(map(len, reference.tokenizer(texts)["input_ids"]))
    with contextlib.ExitStack() as servers:
        embedders = contenders(arguments, reference, servers)
        seconds: dict[str, list[float]] = {name: [] for name in embedders}
        cosines = {}
        for _ in range(arguments.rounds):
            for name, embed in embedders.items():
                embed(texts[:16])
                start = time.perf_counter()
                vectors = embed(texts)
                seconds[name].append(time.perf_counter() - start)
                cosines[name] = (unit(vectors) * expected).sum(1)

    print(f"{len(texts)} passages, {tokens} tokens, {arguments.threads} threads\n")
    print("| Engine | Passages/s, median | Range | Mean cosine | Least |\n|---|--:|--:|--:|--:|")
    for name, times in seconds.items():
        rates = [len(texts) / each for each in times]
        print(
            f"| {name} | {statistics.median(rates):.0f} | {min(rates):.0f}-{max(rates):.0f} "
            f"| {cosines[name].mean():.5f} | {cosines[name].min():.5f} |"
        )


if __name__ == "__main__":
    main()
