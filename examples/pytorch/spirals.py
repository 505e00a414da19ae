"""Two ways to train a PyTorch model on three generated spirals."""

import math

import numpy as np
import torch
from torch import nn

import seedswarm
from seedswarm.pytorch import TorchObjective

ARMS = 3
# Training samples lie below 2³¹, so this one is never trained on.
HELD_OUT = 1 << 31


def points(sample, count, model):
    """The same on every machine, and put wherever the volunteer keeps the model."""
    arms = np.arange(count) % ARMS
    along, jitter = seedswarm.normal(sample, 2 * count).reshape(2, count)
    radius = 1 + 0.3 * along
    angle = 2 * math.pi * arms / ARMS + 3 * radius + 0.2 * jitter
    x = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    weight = next(model.parameters())
    return torch.from_numpy(x).to(weight), torch.from_numpy(arms).to(weight.device)


def network():
    return nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, ARMS))


def cross_entropy(model, sample):
    x, y = points(sample, 96, model)
    return nn.functional.cross_entropy(model(x).float(), y)


def error_rate(model, sample, count=384):
    x, y = points(sample, count, model)
    return (model(x).argmax(dim=1) != y).float().mean()


def report(model):
    return {"accuracy": 1 - error_rate(model, HELD_OUT, 3000)}


class Spirals(TorchObjective):
    """Every weight, on the error rate itself, which has no gradient."""

    def __init__(self):
        super().__init__(network, error_rate, report)


class LowRank(nn.Module):
    """LoRA: a frozen layer plus a trained product of two thin matrices."""

    def __init__(self, base, rank):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


class Adapters(TorchObjective):
    """Only adapters on a frozen network in half precision, on a loss that autograd can follow."""

    def __init__(self, rank=2):
        def build():
            layers = [LowRank(layer, rank) if isinstance(layer, nn.Linear) else layer for layer in network()]
            return nn.Sequential(*layers).bfloat16()

        super().__init__(build, cross_entropy, report)
