"""BitNet b1.58's arithmetic, with straight-through gradients, and its packed storage."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

SMALLEST_SCALE = 1e-5
TRITS_PER_BYTE = 4


def to_trits(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Returns -1, 0 and 1 as floats, and the one scale that multiplies them."""
    scale = weight.abs().mean().clamp_(min=SMALLEST_SCALE)
    return (weight / scale).round_().clamp_(-1, 1), scale


def round_weights(weight: Tensor) -> Tensor:
    trits, scale = to_trits(weight)
    return trits.mul_(scale)


def round_activations(x: Tensor) -> Tensor:
    """To int8, with one scale for each token."""
    scale = 127 / x.abs().amax(-1, keepdim=True).clamp_(min=SMALLEST_SCALE)
    return (x * scale).round_().div_(scale)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rounding: Callable[[Tensor], Tensor]) -> Tensor:
        return rounding(x.float())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def straight_through(x: Tensor, rounding: Callable[[Tensor], Tensor]) -> Tensor:
    """`rounding(x)`, whose gradient is that of x."""
    rounded: Tensor = _StraightThrough.apply(x, rounding)
    return rounded


def pack(trits: Tensor) -> Tensor:
    """As transformers stores them: a byte holds one column of four rows, a quarter apart."""
    a, b, c, d = (trits + 1).to(torch.uint8).chunk(TRITS_PER_BYTE)
    return a | b << 2 | c << 4 | d << 6


def unpack(packed: Tensor) -> Tensor:
    return torch.cat([packed >> shift & 3 for shift in (0, 2, 4, 6)]).float() - 1


def to_masters(trits: Tensor, scale: Tensor) -> Tensor:
    """Weights for which `to_trits` gives these back. Zeros lower the mean, so the rest grow."""
    return trits * (scale / trits.abs().mean().clamp(min=SMALLEST_SCALE))
