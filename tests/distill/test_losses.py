"""The distillation terms against slow, direct versions of their formulas."""

import pytest
import torch
from lathe_distill.losses import logit_distillation, relation_distillation


def divergence(teacher, student):
    p, q = teacher.double().softmax(0), student.double().softmax(0)
    return float((p * (p / q).log()).sum())


def test_logits_are_softened_and_a_longer_vocabulary_is_cut():
    torch.manual_seed(0)
    student, teacher = 4 * torch.randn(3, 10), 4 * torch.randn(3, 12)
    expected = 25 * sum(divergence(teacher[row, :10] / 5, student[row] / 5) for row in range(3))
    assert float(logit_distillation(student, teacher, 5)) == pytest.approx(expected, rel=1e-4)


def test_relations_stay_within_an_example_and_allow_another_width():
    torch.manual_seed(0)
    student = tuple(torch.randn(6, 4, 16) for _ in "qkv")
    teacher = tuple(torch.randn(6, 3, 32) for _ in "qkv")
    present = torch.tensor([[True, True, False, False], [True] * 4])

    def cosines(states, rows, row, group):
        vectors = states.reshape(6, 32, -1)[:, group]
        return torch.cosine_similarity(vectors[rows], vectors[row][None])

    expected = sum(
        divergence(cosines(theirs, rows, row, group), cosines(ours, rows, row, group)) / (3 * 32)
        for ours, theirs in zip(student, teacher, strict=True)
        for rows in ([0, 1], [2, 3, 4, 5])
        for row in rows
        for group in range(32)
    )
    got = relation_distillation(student, teacher, present)
    assert float(got) == pytest.approx(expected, rel=1e-4)
