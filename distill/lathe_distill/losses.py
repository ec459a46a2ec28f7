"""The three terms of BitNet Distillation, each summed over its rows."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .model import pad

RELATION_GROUPS = 32


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits, targets, reduction="sum")


def logit_distillation(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    # Models of one family pad the same vocabulary to different sizes.
    shared = min(student.shape[1], teacher.shape[1])
    softened = (each[:, :shared] / temperature for each in (student, teacher))
    return _divergences(*softened).sum() * temperature**2


def relation_distillation(
    student: tuple[Tensor, ...], teacher: tuple[Tensor, ...], present: Tensor
) -> Tensor:
    """Compares how each token's query, key and value resemble those of its example's others.

    A token's loss is the mean over the three and over the groups that their heads are recut into.
    """
    total = torch.zeros((), device=present.device)
    for ours, theirs in zip(student, teacher, strict=True):
        groups = math.gcd(RELATION_GROUPS, ours[0].numel(), theirs[0].numel())
        rows = _divergences(_relations(ours, present, groups), _relations(theirs, present, groups))
        total = total + rows.mean(1)[present].sum()
    return total / len(student)


def _relations(states: Tensor, present: Tensor, groups: int) -> Tensor:
    unit = pad(
        functional.normalize(states.float().reshape(len(states), groups, -1), dim=-1), present
    )
    # Finite, because minus infinity would give padding 0 * NaN.
    return (unit @ unit.mT).masked_fill(~present[:, None, None, :], -1e4)


def _divergences(student: Tensor, teacher: Tensor) -> Tensor:
    """KL(teacher || student) of each row's softmax."""
    target = teacher.log_softmax(-1)
    return (target.exp() * (target - student.log_softmax(-1))).sum(-1)
