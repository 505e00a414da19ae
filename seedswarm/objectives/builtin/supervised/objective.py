"""What `classify` and `regress` share: a ReLU network, fitted to batches of standardised examples."""

from __future__ import annotations

import json
import math
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar, Literal

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.noise.rank_one import Factors
from seedswarm.core.arrays import Floats, blocks
from seedswarm.core.errors import UserError
from seedswarm.objectives import mlp
from seedswarm.objectives.compare import DATA
from seedswarm.objectives.data import batches, datasets
from seedswarm.objectives.data.examples import Array, Columns, Dataset
from seedswarm.objectives.scaling import ScalesInputs

# With mlp.MAX_WIDTH, this bounds the activations.
MAX_BATCH = 1 << 14
# Work on many vectors or examples goes in blocks, so that its temporaries stay in cache.
BLOCK_BYTES = 1 << 18
BLOCK_EXAMPLES = 256
# A layer's outputs for the `rank-one` candidates of one pass.
PASS_BYTES = 1 << 20

Batch = Annotated[int, Field(ge=1, le=MAX_BATCH)]
Holdout = Annotated[float, Field(gt=0, lt=1)]
Mark = Literal[".", ","]
Missing = Literal["drop", "fill"]


def table(target: str | None, **keys: Any) -> Columns | None:
    """The keys that say how to read a table, or None if the data is no table."""
    given = {key: value for key, value in keys.items() if value}
    if target is not None:
        return Columns(target, **given)
    if given:
        raise UserError(f"{min(given)} is for a table; name the column to predict in `target`")
    return None


class Supervised(ScalesInputs):
    """Fits a ReLU network to a data set. The sample draws a batch from the training set, with replacement.

    A batch as large as the training set is the whole set, so the loss no longer depends on the sample.
    """

    local: ClassVar[tuple[str, ...]] = ("data",)
    noisy: ClassVar[bool] = True
    exports: ClassVar[tuple[str, ...]] = (".json",)
    read_table = staticmethod(datasets.read_table)

    def __init__(self, data: Dataset, hidden: list[int] | None, batch: int) -> None:
        self._data = self._as_read = data
        self._network = mlp.Network(len(data.inputs), [32] if hidden is None else hidden, len(data.outputs))
        self._centre, self._scale = _standardisation(data.train.x)
        self._units: mlp.Units | None = None
        """What the outputs stand for, if they are quantities."""
        self._batch_size = batch
        self._latest: tuple[int, Floats, Array] | None = None

    @abstractmethod
    def _error(self, outputs: Floats, y: Array) -> Floats:
        """The mean error over examples, for outputs whose last axis is the example. May overwrite them."""

    @abstractmethod
    def _error_gradient(self, outputs: Floats, y: Array) -> Floats:
        """The gradient of `_error` with respect to the outputs of one network."""

    def initial(self, seed: int) -> Floats:
        # A gain of 2 makes up for the half that ReLU removes (He, Zhang, Ren and Sun, 2015).
        return self._network.initial(seed, np.float32, hidden_gain=2, output_gain=1)

    def loss(self, params: Floats, sample: int) -> float:
        x, y = self._batch(sample)
        return float(self._error(self._outputs(params, x), y))

    def losses(self, batch: Floats, sample: int) -> Floats:
        x, y = self._batch(sample)
        rows = max(1, BLOCK_BYTES // (x.itemsize * len(y) * max(self._network.widths[1:])))
        values = np.empty(len(batch))
        for first in range(0, len(batch), rows):
            values[first : first + rows] = self._error(self._outputs(batch[first : first + rows], x), y)
        return values

    def shapes(self) -> list[tuple[int, ...]]:
        return self._network.shapes()

    def rank_one_losses(self, params: Floats, factors: Factors, sample: int) -> Floats:
        x, y = self._batch(sample)
        rows = max(1, PASS_BYTES // (x.itemsize * len(y) * max(self._network.widths[1:])))
        parts = (factors[block] for block in blocks(len(factors), rows))
        outputs = (self._network.perturbed(params, part, x, mlp.relu) for part in parts)
        return np.concatenate([self._error(each, y) for each in outputs])

    def gradient(self, params: Floats, sample: int) -> Floats:
        x, y = self._batch(sample)
        layers = self._network.layers(params)
        inputs = [x]
        for layer in layers[:-1]:
            inputs.append(mlp.relu(mlp.affine(layer, inputs[-1])))
        delta = self._error_gradient(mlp.affine(layers[-1], inputs[-1]), y)
        gradient = np.empty(len(params), params.dtype)
        for depth, (weights, biases) in reversed(list(enumerate(self._network.layers(gradient)))):
            np.matmul(delta, inputs[depth].T, out=weights)
            np.sum(delta, axis=1, keepdims=True, out=biases)
            if depth:
                delta = (layers[depth][0].T @ delta) * (inputs[depth] > 0)
        return gradient

    def _tested(self, params: Floats) -> Iterator[tuple[Floats, Array]]:
        """Outputs and labels of the test set, a block at a time."""
        test = self._data.test
        for block in blocks(len(test.y), BLOCK_EXAMPLES):
            yield self._outputs(params, self._columns(test.x[block])), test.y[block]

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        names: dict[str, object] = {"inputs": self._data.inputs, "outputs": self._data.outputs}
        names |= {"fill": self._data.fill} if self._data.fill else {}
        network = self._network.described(params, "relu", self._centre, self._scale, self._units)
        file.write(json.dumps(names | network).encode())

    def imported(self, path: Path, ignores_case: bool = True) -> Floats:
        """Read an exported network, and adjust its first layer if the data is standardised otherwise now."""
        params, centre, scale = self._network.read(
            path, self._data.inputs, self._data.outputs, ignores_case=ignores_case
        )
        weights, biases = self._network.layers(params)[0]
        assert biases is not None
        # An exact sum, since every machine must find the same start.
        biases[:, 0] += [math.fsum(row) for row in weights * (scale * (self._centre - centre))]
        weights *= np.divide(scale, self._scale, out=np.ones_like(scale), where=self._scale > 0)
        if self._units:
            weights, biases = self._network.layers(params)[-1]
            assert biases is not None
            weights /= self._units.size[:, None]
            biases[:, 0] = (biases[:, 0] - self._units.offset) / self._units.size
        return params

    def digests(self) -> dict[str, str]:
        return {DATA: self._as_read.digest()}

    def scaled_inputs(self) -> object:
        return [name.casefold() for name in self._data.inputs + self._data.outputs], self._units is None

    def scaling(self) -> Floats:
        """The inputs' centres and scales, any outputs' units, and the place and fill of each input with gaps."""
        fill = sorted((self._data.inputs.index(name), value) for name, value in self._data.fill.items())
        return np.concatenate(
            [self._centre, self._scale, *(self._units or ()), np.ravel(fill)], dtype=np.float64
        )

    def rescale(self, values: Floats) -> None:
        inputs, outputs = len(self._data.inputs), len(self._data.outputs) if self._units else 0
        standardisation, units, fill = np.split(values, [2 * inputs, 2 * (inputs + outputs)])
        (centre, scale), (offset, size) = standardisation.reshape(2, inputs), units.reshape(2, outputs)
        filled = {
            self._data.inputs[int(place) % inputs]: value for place, value in fill.reshape(-1, 2).tolist()
        }
        self._centre, self._scale = centre.astype(np.float32), scale.astype(np.float32)
        self._units = self._units and mlp.Units(offset, size)
        self._data, self._latest = self._as_read.refilled(filled), None

    def check_inherited(self) -> None:
        x = self._data.train.x
        varying = np.flatnonzero((self._scale == 0) & (x.min(axis=0) < x.max(axis=0)))
        if len(varying):
            raise UserError(
                f"the input {self._data.inputs[varying[0]]!r:.60} was constant, so the network ignores it, and now it "
                'varies; export the result as .json, and begin a new run in another --dir, with start = "FILE.json"'
            )

    def _outputs(self, params: Floats, x: Floats) -> Floats:
        return mlp.forward(self._network.layers(params), x, mlp.relu)

    def _columns(self, rows: Array) -> Floats:
        x: Floats = rows - self._centre
        x *= self._scale
        return np.ascontiguousarray(x.T)

    def _batch(self, sample: int) -> tuple[Floats, Array]:
        """The sample's inputs and labels. The latest are kept, since a whole unit shares them."""
        latest = self._latest
        if latest is None or latest[0] != sample:
            train = self._data.train
            rows = batches.batch(sample, self._batch_size, len(train.y))
            latest = self._latest = (sample, self._columns(train.x[rows]), train.y[rows])
        return latest[1:]


def _standardisation(x: Array) -> tuple[Floats, Floats]:
    """A centre and a scale that give all features the same range, and a mean variance of one.

    Dividing each feature by its own deviation would turn a pixel that is rarely lit into a huge input.
    """
    centre = x.mean(axis=0, dtype=np.float64)
    spans = x.max(axis=0).astype(np.float64) - x.min(axis=0)
    varies = spans > 0
    scale = np.divide(1, spans, out=np.zeros_like(spans), where=varies)
    squares = np.zeros_like(spans)
    for block in blocks(len(x), BLOCK_EXAMPLES):
        offsets = x[block] - centre
        squares += np.einsum("ij,ij->j", offsets, offsets)
    if varies.any():
        scale /= np.sqrt(np.mean((squares * scale * scale)[varies]) / len(x))
    return centre.astype(np.float32), scale.astype(np.float32)
