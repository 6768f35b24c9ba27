from itertools import pairwise

import numpy as np
import pytest

torch = pytest.importorskip("torch")
descent = pytest.importorskip("causalgcrl.learners.descent")
functional = torch.nn.functional


def problem(widths, rows=60, seed=0):
    rng = torch.Generator().manual_seed(seed)
    weights = [
        torch.randn(shape, generator=rng) / wide**0.5
        for wide, tall in pairwise(widths)
        for shape in ((tall, wide), (tall,))
    ]
    inputs = torch.randn(rows, widths[0], generator=rng)
    return weights, inputs, (inputs[:, 0] > inputs[:, 1] ** 2).long()


def forward(weights, x, masks=None):
    for layer in range(len(weights) // 2 - 1):
        x = functional.linear(x, *weights[2 * layer : 2 * layer + 2]).relu()
        x = x * masks[layer] if masks else x
    return functional.linear(x, *weights[-2:])


def descended(weights, inputs, targets, epochs=10):
    given = (
        [weight.clone() for weight in weights],
        inputs,
        targets,
        torch.Generator().manual_seed(1),
    )
    settings = {"dropout": 0, "rate": 0.003, "epochs": epochs, "batch_size": 16}
    return descent.descend(*given, loss=functional.cross_entropy, **settings)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.1)])
@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize("hidden", [(), (20,), (24, 17, 9)])
def test_the_gradient_is_autograds(hidden, dropout, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr(descent, "BFLOAT16", bfloat16)
    weights, inputs, targets = problem((3, *hidden, 2), rows=1000)
    slopes, loss = [torch.empty_like(weight) for weight in weights], functional.cross_entropy
    descent.backpropagate(weights, slopes, inputs, targets, loss, dropout, np.random.default_rng(0))

    rng, masks = np.random.default_rng(0), []
    for width in hidden:
        masks.append(descent._kept(torch.empty(len(inputs), width), dropout, rng) / (1 - dropout))
        assert masks[-1].mean() == pytest.approx(1, abs=0.1)
    outputs = forward([weight.requires_grad_() for weight in weights], inputs, masks)
    for slope, true in zip(
        slopes, torch.autograd.grad(loss(outputs, targets), weights), strict=True
    ):
        assert (slope - true).norm() < tolerance * true.norm()


def test_pruning_dead_units_leaves_the_steps_of_torchs_adam(monkeypatch):
    monkeypatch.setattr(descent, "BFLOAT16", False)
    weights, inputs, targets = problem((3, 80, 100, 2))
    weights[1][40:], weights[3][55:] = -100, -100
    learned = descended(weights, inputs, targets)
    assert [len(bias) for bias in learned[1::2]] == [64, 64, 2]

    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in weights], 0.003)
    rng = torch.Generator().manual_seed(1)
    for _ in range(10):
        for rows in torch.randperm(len(inputs), generator=rng).split(16):
            optimizer.zero_grad()
            functional.cross_entropy(forward(weights, inputs[rows]), targets[rows]).backward()
            optimizer.step()
    assert torch.allclose(forward(learned, inputs), forward(weights, inputs), atol=1e-3)


def test_units_that_fire_on_one_row_in_many_stay():
    weights, inputs, targets = problem((3, 64, 2), rows=1000)
    inputs[0, 2] = 100
    weights[0][:], weights[1][:] = torch.tensor([0, 0, 1]), -50
    assert len(descended(weights, inputs, targets, epochs=3)[1]) == 64
