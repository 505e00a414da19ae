"""Supervised learning: a ReLU network that classifies vectors or images."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import ConfigDict, Field, validate_call

from seedswarm.arrays import Floats, Integers
from seedswarm.errors import UserError
from seedswarm.objectives import datasets, mlp

# With mlp.MAX_WIDTH, this bounds the activations.
MAX_BATCH = 1 << 14
# Work on many vectors or examples goes in blocks, so that its temporaries stay in cache.
BLOCK_BYTES = 1 << 18
BLOCK_EXAMPLES = 256


class Classify:
    """Mean cross-entropy on a batch that the sample draws from the training set, with replacement.

    A batch as large as the training set is the whole set, so the loss no longer depends on the sample.
    """

    local: ClassVar[tuple[str, ...]] = ("data",)

    @validate_call(config=ConfigDict(strict=True, allow_inf_nan=False))
    def __init__(
        self,
        *,
        dataset: Literal["digits"] | None = None,
        data: str | None = None,
        hidden: mlp.Hidden | None = None,
        batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 64,
        holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2,
    ) -> None:
        if (dataset is None) == (data is None):
            raise UserError(
                f"classify got {'both dataset and' if dataset else 'neither dataset nor'} data; "
                'give either dataset = "digits" or data = "an .npz file or a folder of IDX files"'
            )
        self._data = datasets.digits(holdout) if data is None else datasets.read(Path(data), holdout)
        features = self._data.train.x.shape[1]
        self._network = mlp.Network(features, [32] if hidden is None else hidden, self._data.classes)
        self._centre, self._scale = _standardisation(self._data.train.x)
        self._batch_size = batch
        self._latest: tuple[int, Floats, Integers] | None = None

    def initial(self, seed: int) -> Floats:
        # A gain of 2 makes up for the half that ReLU removes (He, Zhang, Ren and Sun, 2015).
        return self._network.initial(seed, np.float32, hidden_gain=2, output_gain=1)

    def loss(self, params: Floats, sample: int) -> float:
        x, y = self._batch(sample)
        return float(_cross_entropy(self._logits(params, x), y))

    def losses(self, batch: Floats, sample: int) -> Floats:
        x, y = self._batch(sample)
        rows = max(1, BLOCK_BYTES // (x.itemsize * len(y) * max(self._network.widths[1:])))
        values = np.empty(len(batch))
        for first in range(0, len(batch), rows):
            values[first : first + rows] = _cross_entropy(self._logits(batch[first : first + rows], x), y)
        return values

    def gradient(self, params: Floats, sample: int) -> Floats:
        x, y = self._batch(sample)
        layers = self._network.layers(params)
        inputs = [x]
        for layer in layers[:-1]:
            inputs.append(mlp.relu(mlp.affine(layer, inputs[-1])))
        delta = _cross_entropy_gradient(mlp.affine(layers[-1], inputs[-1]), y)
        gradient = np.empty(len(params), params.dtype)
        for depth, (weights, biases) in reversed(list(enumerate(self._network.layers(gradient)))):
            np.matmul(delta, inputs[depth].T, out=weights)
            np.sum(delta, axis=1, keepdims=True, out=biases)
            if depth:
                delta = (layers[depth][0].T @ delta) * (inputs[depth] > 0)
        return gradient

    def report(self, params: Floats) -> dict[str, float]:
        test = self._data.test
        correct, loss = 0, 0.0
        for first in range(0, len(test.y), BLOCK_EXAMPLES):
            block = slice(first, first + BLOCK_EXAMPLES)
            logits, y = self._logits(params, self._columns(test.x[block])), test.y[block]
            correct += int(np.count_nonzero(logits.argmax(axis=0) == y))
            loss += float(_cross_entropy(logits, y)) * len(y)
        return {"accuracy": correct / len(test.y), "loss": loss / len(test.y)}

    def digests(self) -> dict[str, str]:
        return {"data": self._data.digest()}

    def _logits(self, params: Floats, x: Floats) -> Floats:
        return mlp.forward(self._network.layers(params), x, mlp.relu)

    def _columns(self, rows: datasets.Array) -> Floats:
        x: Floats = rows - self._centre
        x *= self._scale
        return np.ascontiguousarray(x.T)

    def _batch(self, sample: int) -> tuple[Floats, Integers]:
        """The sample's inputs and labels. The latest are kept, since a whole unit shares them."""
        latest = self._latest
        if latest is None or latest[0] != sample:
            train = self._data.train
            rows = _draw(sample, self._batch_size, len(train.y))
            latest = self._latest = (sample, self._columns(train.x[rows]), train.y[rows])
        return latest[1:]


def _draw(sample: int, size: int, count: int) -> Integers:
    if size >= count:
        return np.arange(count)
    return (datasets.words(b"batch %d" % sample, size) % count).astype(np.int64)


def _standardisation(x: datasets.Array) -> tuple[Floats, Floats]:
    """A centre and a scale that give all features the same range, and a mean variance of one.

    Dividing each feature by its own deviation would turn a pixel that is rarely lit into a huge input.
    """
    centre = x.mean(axis=0, dtype=np.float64)
    spans = x.max(axis=0).astype(np.float64) - x.min(axis=0)
    varies = spans > 0
    scale = np.divide(1, spans, out=np.zeros_like(spans), where=varies)
    squares = np.zeros_like(spans)
    for first in range(0, len(x), BLOCK_EXAMPLES):
        offsets = x[first : first + BLOCK_EXAMPLES] - centre
        squares += np.einsum("ij,ij->j", offsets, offsets)
    if varies.any():
        scale /= np.sqrt(np.mean((squares * scale * scale)[varies]) / len(x))
    return centre.astype(np.float32), scale.astype(np.float32)


def _cross_entropy(logits: Floats, y: Integers) -> Floats:
    """The mean over examples, for logits whose last two axes are class and example. Overwrites them."""
    logits -= logits.max(axis=-2, keepdims=True)
    right = logits[..., y, np.arange(len(y))]
    each = np.log(np.exp(logits, out=logits).sum(axis=-2)) - right
    # Summing in float64 keeps the small difference within a mirrored pair.
    mean: Floats = each.sum(axis=-1, dtype=np.float64) / len(y)
    return mean


def _cross_entropy_gradient(logits: Floats, y: Integers) -> Floats:
    delta: Floats = np.exp(logits - logits.max(axis=0))
    delta /= delta.sum(axis=0)
    delta[y, np.arange(len(y))] -= 1
    return delta / len(y)
