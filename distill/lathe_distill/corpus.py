"""Tokenised examples on disk. A step's batch depends on its number alone, so runs can resume."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from .examples import Example
from .files import atomically
from .model import Batch

Ids = NDArray[np.int32]


def write_corpus(path: Path, examples: Iterable[Example]) -> None:
    with atomically(path) as partial:
        partial.mkdir()
        with (partial / "tokens").open("wb") as tokens, (partial / "bounds").open("wb") as bounds:
            end = 0
            bounds.write(np.int64(end).tobytes())
            for example in examples:
                end += len(example)
                tokens.write(np.array(example, np.int32).tobytes())
                bounds.write(np.int64(end).tobytes())


class Corpus:
    def __init__(self, path: Path, seed: int) -> None:
        self._tokens = np.memmap(path / "tokens", np.int32, "r")
        self._bounds = np.memmap(path / "bounds", np.int64, "r")
        self._seed = seed

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def draw(self, step: int, count: int) -> list[Ids]:
        """The step's examples. Each epoch has every example once, in an order of its own."""
        places = (divmod(drawn, len(self)) for drawn in range(step * count, (step + 1) * count))
        chosen = (_order(self._seed, epoch, len(self))[place] for epoch, place in places)
        return [self._tokens[self._bounds[index] : self._bounds[index + 1]] for index in chosen]


@functools.lru_cache(maxsize=1)
def _order(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)


def collate(examples: Sequence[Ids], device: torch.device) -> Batch:
    inputs = np.concatenate([example[:-1] for example in examples]).astype(np.int64)
    following = np.concatenate([example[1:] for example in examples]).astype(np.int64)
    lengths = np.array([len(example) - 1 for example in examples])
    scored = np.flatnonzero(following >= 0)
    present = np.arange(lengths.max()) < lengths[:, None]
    arrays = np.where(inputs < 0, ~inputs, inputs), present, scored, following[scored]
    return Batch(*(torch.from_numpy(each).to(device) for each in arrays))
