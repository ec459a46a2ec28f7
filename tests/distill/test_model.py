"""The PyTorch decoder against each family's reference, and the ternary arithmetic."""

import dataclasses
import json

import pytest
import torch
from check_oracle import INT8_LIMITS, judge
from lathe_distill import ternary
from lathe_distill.folders import Folder
from lathe_distill.student import load_student
from scoring import batch_of, log_probabilities


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "ouro", "bitnet"])
def test_matches_the_oracle(oracles, family):
    folder = Folder(oracles / family)
    cases = json.loads((folder.path / "expected.json").read_text())
    cases = [case for case in cases if case["args"][:1] in ([], ["--loops"])]
    assert cases
    for case in cases:
        loops = int(case["args"][1]) if case["args"] else folder.net.loops
        model = folder.load(dataclasses.replace(folder.net, loops=loops))
        got = log_probabilities(model, case["prompt"] + case["greedy"])
        expected = case["prompt_logprobs"] + case["greedy_logprobs"]
        if family == "bitnet":
            passed, report = judge({"all": (got, expected)}, INT8_LIMITS)
            assert passed, report
        else:
            assert got == pytest.approx(expected, abs=1e-3)


def test_examples_of_a_batch_do_not_see_each_other(oracles):
    model = Folder(oracles / "ouro").load()
    examples = [5, 6, 7], [8, 9, 10, 11, 12, 13], [14, 15]
    alone = torch.cat([model(batch_of(each)).logits for each in examples])
    torch.testing.assert_close(model(batch_of(*examples)).logits, alone, atol=1e-4, rtol=0)


def test_every_weight_of_a_student_learns_and_recomputing_changes_no_gradient(oracles):
    batch = batch_of(range(5, 20))
    model = load_student(Folder(oracles / "ouro"), True, batch)
    assert sum("sub_norm" in name for name in model.state_dict()) == 2 * model.net.layers
    gradients = []
    for model.recomputes in (False, True):
        gradients.append(
            torch.autograd.grad(model(batch).logits.square().sum(), model.parameters())
        )
    assert all(each.any() for each in gradients[0])
    torch.testing.assert_close(*gradients)


def test_rounding_follows_bitnet():
    weights = torch.tensor([[0.1, -0.3, 0.2, 1.4]])
    assert ternary.round_weights(weights).tolist() == [[0, -0.5, 0, 0.5]]
    tokens = torch.tensor([[127, 0.5, 1.5, -2.6], [254, 3.1, 0, -254]])
    assert ternary.round_activations(tokens).tolist() == [[127, 0, 2, -3], [254, 4, 0, -254]]


def test_gradients_pass_straight_through():
    weights = torch.tensor([0.1, -0.3, 1.4], requires_grad=True)
    ternary.straight_through(weights, ternary.round_weights).backward(torch.tensor([1.0, 2, 3]))
    assert weights.grad.tolist() == [1, 2, 3]


@pytest.mark.parametrize("seed", range(8))
def test_trits_survive_packing_and_becoming_master_weights(seed):
    generator = torch.Generator().manual_seed(seed)
    trits, scale = ternary.to_trits(torch.randn(4 + 4 * seed, 64, generator=generator) ** 3)
    again, same = ternary.to_trits(ternary.to_masters(ternary.unpack(ternary.pack(trits)), scale))
    assert torch.equal(again, trits)
    assert float(same) == pytest.approx(float(scale), rel=1e-5)
