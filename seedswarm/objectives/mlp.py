"""A multilayer perceptron whose weights are views of one flat vector."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arithmetic.noise.rank_one import Factors
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_PARAMETERS

# Activations take memory that the parameter count does not bound.
MAX_WIDTH = 1 << 14
MAX_HIDDEN_LAYERS = 16

Hidden = Annotated[list[Annotated[int, Field(ge=1, le=MAX_WIDTH)]], Field(max_length=MAX_HIDDEN_LAYERS)]
Layer = tuple[Floats, Floats | None]
# May overwrite its argument.
Activation = Callable[[Floats], Floats]


class Units(NamedTuple):
    """What a network's outputs stand for: offset + size × output."""

    offset: Floats
    size: Floats


class Network:
    """The shape of a multilayer perceptron, and its layout in one flat vector.

    Each layer has its weights, as rows of one output each, and then its biases.
    """

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, bias: bool = True) -> None:
        self.widths = (inputs, *hidden, outputs)
        self.bias = bias
        self.size = sum(fan_out * (fan_in + bias) for fan_in, fan_out in pairwise(self.widths))
        if self.size > MAX_PARAMETERS:
            raise UserError(
                f"hidden = {list(hidden)}: the network would have {self.size:,} parameters, "
                f"above the limit of {MAX_PARAMETERS:,}; use smaller layers"
            )

    def shapes(self) -> list[tuple[int, ...]]:
        shapes: list[tuple[int, ...]] = []
        for fan_in, fan_out in pairwise(self.widths):
            shapes += [(fan_out, fan_in), (fan_out,)] if self.bias else [(fan_out, fan_in)]
        return shapes

    def layers(self, params: Floats) -> list[Layer]:
        """Each layer's weights and biases, as views of one vector or of each row of a batch. Biases are columns."""
        stack = params.shape[:-1]
        layers: list[Layer] = []
        end = 0
        for fan_in, fan_out in pairwise(self.widths):
            start, middle = end, end + fan_out * fan_in
            end = middle + fan_out * self.bias
            weights = params[..., start:middle].reshape(*stack, fan_out, fan_in)
            layers.append((weights, params[..., middle:end, None] if self.bias else None))
        return layers

    def initial(self, seed: int, dtype: type[np.floating], hidden_gain: float, output_gain: float) -> Floats:
        """Make a start: zero biases, and portable normal weights whose variance is the gain over the layer's inputs."""
        params = np.zeros(self.size, dtype)
        gains = [hidden_gain] * (len(self.widths) - 2) + [output_gain]
        for stream, ((weights, _), gain) in enumerate(zip(self.layers(params), gains, strict=True)):
            if gain:
                deviation = math.sqrt(gain / weights.shape[1])
                weights[:] = deviation * normal(seed, weights.size, stream).reshape(weights.shape)
        return params

    def function(self, params: Floats, activation: Activation) -> Callable[[Floats], Floats]:
        """The network as a function of one input vector, for loops in which call overhead is the cost."""
        layers = [(w, None if b is None else b[:, 0]) for w, b in self.layers(params)]
        if len(layers) == 1 and not self.bias:
            return layers[0][0].dot
        return lambda x: forward(layers, x, activation)

    def perturbed(self, params: Floats, factors: Factors, x: Floats, activation: Activation) -> Floats:
        """Each candidate's outputs, as `forward` gives them, from one product with each of the parent's matrices.

        Within the pass, activations have the axes (unit, candidate, example).
        """
        x = x[:, None]
        for depth, (weights, biases) in enumerate(self.layers(params)):
            assert biases is not None
            x = activation(x) if depth else x
            (left, right), (bias_left, bias_right) = factors.of(2 * depth), factors.of(2 * depth + 1)
            # What a candidate adds to a layer's outputs has rank two: its weights' outer product, and its biases.
            across = np.stack([left, bias_left * bias_right + biases.T], axis=2)
            along = np.ones((len(factors), 2, x.shape[2]), x.dtype)
            along[:, 0] = (right[:, None] @ x.transpose(1, 0, 2))[:, 0] if depth else right @ x[:, 0]
            y = np.empty((len(weights), len(factors), x.shape[2]), x.dtype)
            np.matmul(across, along, out=y.transpose(1, 0, 2))
            y += (weights @ x.reshape(len(x), -1)).reshape(len(weights), -1, x.shape[2])
            x = y
        return x.transpose(1, 0, 2)

    def described(
        self, params: Floats, activation: str, centre: Floats, scale: Floats, units: Units | None = None
    ) -> dict[str, object]:
        """What another program needs to run the network on (inputs − centre) × scale, for JSON.

        Its last layer gives the outputs in their own `units`.
        """
        arrays = [(w, np.zeros(len(w)) if b is None else b[:, 0]) for w, b in self.layers(params)]
        if units:
            weights, biases = arrays[-1]
            arrays[-1] = weights * units.size[:, None], biases * units.size + units.offset
        layers = [{"weights": weights.tolist(), "biases": biases.tolist()} for weights, biases in arrays]
        return {
            "centre": centre.tolist(),
            "scale": scale.tolist(),
            "activation": activation,
            "layers": layers,
        }

    def read(
        self,
        path: Path,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        units: Units | None = None,
        ignores_case: bool = True,
    ) -> tuple[Floats, Floats, Floats]:
        """The parameters, centre and scale in a JSON file of what `described` gave. Raises ValueError.

        Where the file names its inputs and outputs, they are matched with these, and new ones get zeros.
        """
        params, data = np.zeros(self.size), json.loads(path.read_bytes())
        try:
            found = [
                [np.array(layer[key], float) for key in ("weights", "biases")] for layer in data["layers"]
            ]
            centre, scale = (np.array(data[key], float).reshape(-1) for key in ("centre", "scale"))
            found[0][0], centre, scale = (
                _by_name(each.T, data.get("inputs", ()), inputs, ignores_case).T
                for each in (found[0][0], centre, scale)
            )
            found[-1] = [_by_name(each, data.get("outputs", ()), outputs, ignores_case) for each in found[-1]]
        except (LookupError, TypeError):
            raise ValueError("it is not a network that `seedswarm export` wrote") from None
        layers = self.layers(params)
        shapes, wanted = ([weights.shape for weights, _ in each] for each in (found, layers))
        if shapes != wanted or not len(centre) == len(scale) == self.widths[0]:
            raise ValueError(f"its layers have the shapes {shapes}, and this network's {wanted}")
        if units:
            weights, biases = found[-1]
            found[-1] = [weights / units.size[:, None], (biases - units.offset) / units.size]
        for (weights, biases), (own_weights, own_biases) in zip(found, layers, strict=True):
            own_weights[:] = weights
            if own_biases is not None:
                own_biases[:, 0] = biases
            elif biases.any():
                raise ValueError("it has biases, and this network has none")
        return params, centre, scale


def _by_name(rows: Floats, names: Sequence[str], wanted: Sequence[str], ignores_case: bool) -> Floats:
    """The rows that have the `wanted` names, or zeros. With no name in common, they stay as they are."""
    named = dict(zip(names, rows, strict=False))
    if ignores_case:
        # A spreadsheet saves `true` as `TRUE`.
        folded = {str(name).casefold(): row for name, row in named.items() if name not in wanted}
        named = {name: folded[name.casefold()] for name in wanted if name.casefold() in folded} | named
    if named.keys().isdisjoint(wanted):
        return rows
    return np.array([named.get(name, np.zeros_like(rows[0])) for name in wanted])


def relu(x: Floats) -> Floats:
    return np.maximum(x, 0, out=x)


def affine(layer: Layer, x: Floats) -> Floats:
    weights, biases = layer
    y = weights @ x
    if biases is not None:
        y += biases
    return y


def forward(layers: Sequence[Layer], x: Floats, activation: Activation) -> Floats:
    """Map inputs, one a column, to outputs, one a column: a matrix for each vector behind `layers`."""
    for layer in layers[:-1]:
        x = activation(affine(layer, x))
    return affine(layers[-1], x)
