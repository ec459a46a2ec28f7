"""Makes a float checkpoint into a ternary student."""

import dataclasses

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .folders import Folder
from .model import Batch, Decoder, Norm

SUB_NORM_EPSILON = 1e-8


def student_architecture(net: Architecture, wants_sub_norms: bool) -> Architecture:
    """A ternary model stays as it is."""
    if wants_sub_norms and not net.is_ternary and net.sub_norm_epsilon is None:
        net = dataclasses.replace(net, sub_norm_epsilon=SUB_NORM_EPSILON)
    return dataclasses.replace(net, is_ternary=True)


def load_student(source: Folder, wants_sub_norms: bool, sample: Batch | None) -> Decoder:
    """Without a sample there will be no training either, so this is plain rounding."""
    net = student_architecture(source.net, wants_sub_norms and sample is not None)
    student = source.load(net)
    if sample and net.sub_norm_epsilon != source.net.sub_norm_epsilon:
        _fit_sub_norms(student, source.load(), sample)
    return student


@torch.no_grad()
def _fit_sub_norms(student: Decoder, original: Decoder, sample: Batch) -> None:
    """Starts each gain at its input's usual size, so that a new norm changes little."""
    for name, norm in student.named_modules():
        if isinstance(norm, Norm) and name.endswith("_sub_norm"):

            def fit(_: nn.Module, inputs: tuple[Tensor, ...], gain: Tensor = norm.weight) -> None:
                gain.fill_(inputs[0].square().mean(-1).sqrt().median())

            original.get_submodule(name).register_forward_pre_hook(fit)
    original(sample)
