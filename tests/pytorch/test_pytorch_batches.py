"""A module's candidates share one pass, and have the losses of the same candidates written out."""

import numpy as np
import pytest
import torch
from test_pytorch import Tied, next_token
from torch import nn

from seedswarm.objectives.loading import inspect_objective
from seedswarm.pytorch import TorchObjective, batching, perturbed
from seedswarm.pytorch.dispatch import DispatchMode
from support.batches import ROUND, evaluator_of, together_and_written

torch.set_num_threads(1)


def module_problem(build, loss):
    return inspect_objective(TorchObjective(build, loss), 1, [], {})


def fit(*shape):
    def loss(model, sample):
        output = model(torch.randn(5, *shape).to(next(model.parameters()).dtype))
        return ((output[0] if isinstance(output, tuple) else output).float() - 1).square().mean()

    return loss


def training(model, sample):
    return fit(3)(model.train(), sample)


def branching(model, sample):
    value = fit(3)(model, sample)
    return value if value > 0.1 else 2 * value


class Conv1D(nn.Module):
    """A linear layer whose rows are its inputs, as GPT-2 has them."""

    def __init__(self, outputs, inputs):
        super().__init__()
        self.weight, self.bias = (nn.Parameter(torch.randn(shape)) for shape in ((inputs, outputs), outputs))

    def forward(self, x):
        return torch.addmm(self.bias, x.flatten(0, -2), self.weight).unflatten(0, x.shape[:-1])


class OwnProducts(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 4)

    def forward(self, x):
        return x @ self.layer.weight.T + self.layer(x) * self.layer.weight.norm()


def stack(*middle):
    return nn.Sequential(nn.Linear(3, 8), *middle, nn.Tanh(), nn.Linear(8, 2))


MODULES = {
    "linear": (stack, fit(3), True),
    "conv1d of GPT-2": (lambda: nn.Sequential(Conv1D(8, 3), nn.GELU(), Conv1D(2, 8)), fit(2, 3), True),
    "tied embedding": (Tied, next_token, True),
    "convolution": (lambda: nn.Sequential(nn.Conv2d(2, 3, 2), nn.GroupNorm(1, 3)), fit(2, 4, 4), True),
    "attention": (lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), fit(3, 4), None),
    "own products": (OwnProducts, fit(3), True),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 4)), fit(3), True),
    "double": (lambda: stack().double(), fit(3), True),
    "dropout": (lambda: stack(nn.Dropout(0.5)), training, True),
    "batch norm": (lambda: stack(nn.BatchNorm1d(8)), training, None),
    "recurrent": (lambda: nn.LSTM(3, 4), fit(2, 3), None),
    "branching": (stack, branching, False),
    "a number": (stack, lambda model, sample: fit(3)(model, sample).item(), False),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_gives_the_losses_of_written_candidates(name, caplog):
    build, loss, in_one_pass = MODULES[name]
    np.testing.assert_allclose(*together_and_written(module_problem(build, loss)), rtol=2e-5)
    assert in_one_pass in (None, "one at a time" not in caplog.text)


def test_half_precision_is_as_near_as_it_rounds():
    np.testing.assert_allclose(
        *together_and_written(module_problem(lambda: stack().bfloat16(), fit(3))), 0.03
    )


def test_a_processor_without_half_precision_multiplies_in_float32(monkeypatch):
    def build():
        return stack(
            nn.Linear(8, 300), nn.Linear(300, 300).requires_grad_(False), nn.Linear(300, 8)
        ).bfloat16()

    multiplied = set()

    class Watching(DispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation.overloadpacket.__name__.endswith("mm"):
                multiplied.add(args[0].dtype)
            return operation(*args, **(kwargs or {}))

    usual = together_and_written(module_problem(build, fit(3)))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    problem = module_problem(build, fit(3))
    with Watching():
        np.testing.assert_allclose(together_and_written(problem), usual, 0.03)
    assert multiplied == {torch.float32}


def test_linear_layers_take_one_pass_and_no_copy_of_their_weights(monkeypatch):
    passes, written, usual = [], set(), perturbed._Candidate.written.func

    def loss(model, sample):
        passes.append(sample)
        return fit(3)(model, sample)

    def write(candidate):
        written.add(candidate.parent.ndim)
        return usual(candidate)

    monkeypatch.setattr(perturbed._Candidate, "written", property(write))
    evaluator, _ = evaluator_of(module_problem(lambda: stack(Conv1D(8, 8)), loss))
    # The very first candidate goes alone, to measure its memory.
    for expected in (2, 3):
        assert np.isfinite(evaluator.results(ROUND, 0, None)).all()
        assert len(passes) == expected
    assert written == {1}


def test_a_pass_is_as_large_as_memory_allows(monkeypatch):
    passes = []

    def loss(model, sample):
        passes.append(sample)
        return model(torch.ones(1000, 3)).mean()

    problem = module_problem(lambda: nn.Linear(3, 250), loss)
    evaluator, _ = evaluator_of(problem)
    whole = evaluator.results(ROUND, 0, None)
    # A candidate's outputs take a megabyte, and up to three such tensors are held at once.
    for room, expected in ((13e6, range(2, 4)), (1, [12])):
        monkeypatch.setattr(batching, "PASS_BYTES", room)
        passes.clear()
        np.testing.assert_allclose(evaluator.results(ROUND, 0, None), whole, rtol=1e-4, atol=1e-6)
        assert len(passes) in expected
