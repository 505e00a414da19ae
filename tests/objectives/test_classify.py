import gzip
import hashlib
import struct

import numpy as np
import pytest
from pydantic import ValidationError

from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin.supervised.classify import Classify
from seedswarm.objectives.data import datasets

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (30, 2, 3), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3
SPLIT = {"x_train": IMAGES[:20], "y_train": LABELS[:20], "x_test": IMAGES[20:], "y_test": LABELS[20:]}


@pytest.fixture(scope="module")
def digits():
    return Classify(dataset="digits")


def npz(folder, save=np.savez, **arrays):
    save(folder / "data.npz", **arrays)
    return str(folder / "data.npz")


def idx(folder, suffix=""):
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
    for name, array in zip(names, SPLIT.values(), strict=True):
        content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
        (folder / f"{name}-ubyte{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    return str(folder)


def refusal(data):
    with pytest.raises(UserError) as caught:
        Classify(data=data)
    message = str(caught.value)
    assert "\n" not in message and message.startswith(f"data = {data!r}: ")
    return message.removeprefix(f"data = {data!r}: ")


def test_start_split_and_batches_are_pinned(digits):
    start = digits.initial(1)
    assert (start.dtype, len(start)) == (np.float32, 32 * 65 + 10 * 33)
    assert hashlib.sha256(start.astype("<f4").tobytes()).hexdigest()[:16] == "4631d52dc886ba50"
    assert digits.digests()["data"][:16] == "35825907804b52be"
    assert [digits.loss(start, sample) for sample in (0, 2**31 - 1, 0)] == pytest.approx(
        [2.98854, 2.69526, 2.98854], abs=1e-4
    )


def test_loss_and_report_equal_a_calculation_by_hand(tmp_path):
    # The training inputs standardise to −1 and 1, so the test inputs become −1, 1 and 2.
    data = npz(tmp_path, x_train=[[10.0], [20.0]], y_train=[0, 1], x_test=[10, 20, 25], y_test=[0, 1, 0])
    objective = Classify(data=data, hidden=[])
    params = np.array([0, 1, 0, 0], np.float32)
    assert objective.loss(params, 0) == pytest.approx(np.log1p(np.exp(-1)))
    assert objective.report(params) == pytest.approx(
        {"accuracy": 2 / 3, "loss": np.log1p(np.exp([-1, -1, 2])).mean()}
    )
    assert objective.loss(-1e4 * params, 0) == pytest.approx(1e4)


def test_losses_equal_a_loop_across_blocks(digits):
    batch = (digits.initial(0) + 0.1 * RNG.normal(size=(70, 2410))).astype(np.float32)
    batch.flags.writeable = False
    assert digits.losses(batch, 3) == pytest.approx([digits.loss(row, 3) for row in batch], rel=1e-6)


@pytest.mark.parametrize("hidden", [[], [5, 4]])
def test_gradient_equals_finite_differences(tmp_path, hidden):
    objective = Classify(data=npz(tmp_path, **SPLIT), hidden=hidden, batch=8)
    params = np.random.default_rng(1).normal(size=len(objective.initial(0)))
    params.flags.writeable = False
    steps = 1e-6 * np.eye(len(params))
    slopes = (objective.losses(params + steps, 4) - objective.losses(params - steps, 4)) / 2e-6
    assert objective.gradient(params, 4) == pytest.approx(slopes, abs=1e-6)


def test_gradient_descent_learns_digits(digits):
    params = digits.initial(0)
    for sample in range(400):
        params -= 0.2 * digits.gradient(params, sample)
    assert digits.report(params)["accuracy"] > 0.95


def test_units_and_constant_features_do_not_matter(tmp_path):
    x = np.column_stack([np.random.default_rng(2).normal(size=(30, 2)), np.full(30, 7)])
    plain = Classify(data=npz(tmp_path, x=x, y=LABELS))
    scaled = Classify(data=npz(tmp_path, x=x * [1e6, 1e-6, 1] + [1e6, 0, 5], y=LABELS))
    assert scaled.loss(plain.initial(0), 0) == pytest.approx(plain.loss(plain.initial(0), 0), rel=1e-5)


def test_holdout_divides_the_examples(tmp_path):
    npz(tmp_path, x=np.arange(30), y=LABELS)
    data = datasets.read(tmp_path / "data.npz", 0.2)
    assert len(data.test.y) == 6
    assert sorted([*data.train.x[:, 0], *data.test.x[:, 0]]) == list(range(30))
    assert np.array_equal(data.train.x[:, 0] % 3, data.train.y)


def test_the_same_data_saved_any_way_has_one_digest(tmp_path):
    def digest(data):
        return Classify(data=data).digests()["data"]

    other_form = {
        "train_images": np.asfortranarray(IMAGES[:20], float),
        "train_labels": LABELS[:20, None].astype(float),
        "testX": IMAGES[20:].reshape(10, 6).astype(">i4"),
        "testY": LABELS[20:].astype(int),
    }
    expected = digest(npz(tmp_path, **SPLIT))
    assert digest(npz(tmp_path, np.savez_compressed, **other_form)) == expected
    assert digest(idx(tmp_path, ".gz")) == expected
    assert digest(idx(tmp_path)) == expected
    assert digest(npz(tmp_path, **SPLIT | {"x_train": IMAGES[:20] ^ 1})) != expected
    assert digest(npz(tmp_path, **SPLIT | {"y_test": LABELS[:10]})) != expected


@pytest.mark.parametrize("names", [[-7, 3, 10**12], [1.0, 2.0, 5.0], ["ant", "bee", "é"], [b"a", b"b", b"c"]])
def test_labels_become_classes_in_sorted_order(tmp_path, names):
    expected = Classify(data=npz(tmp_path, x=IMAGES, y=LABELS)).digests()
    assert Classify(data=npz(tmp_path, X=IMAGES, y=np.array(names)[LABELS])).digests() == expected


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": IMAGES, "b": LABELS}, "['a', 'b'] do not pair"),
        ({"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES}, "do not pair"),
        ({"x": IMAGES[:0], "y": LABELS[:0]}, "inputs are empty"),
        ({"x": IMAGES, "y": LABELS[1:]}, "30 training examples but their labels have shape (29,)"),
        ({"x": IMAGES, "y": np.eye(3)[LABELS]}, "not one-hot"),
        ({"x": [1, np.nan], "y": [0, 1]}, "example 1 holds NaN"),
        ({"x": [1e300, 1], "y": [0, 1]}, "beyond float32"),
        ({"x": ["a", "b"], "y": [0, 1]}, "not real numbers"),
        ({"x": [1, 2], "y": [0, np.nan]}, "label 1 is NaN"),
        ({"x": [1, 2], "y": [0.5, 1]}, "label 0 is 0.5"),
        ({"x": [1, 2], "y": [4, 4]}, "every training label is 4"),
        ({"x": [1, 2], "y": np.array(["a", "b"], object)}, "y holds pickled objects"),
        (SPLIT | {"x_test": IMAGES[20:, 0]}, "6 values and test examples 3"),
        (SPLIT | {"y_test": LABELS[20:].astype(str)}, "text labels"),
    ],
)
def test_bad_arrays_get_one_line_with_the_cause(tmp_path, arrays, cause):
    assert cause in refusal(npz(tmp_path, **arrays))


def test_bad_npz_files_get_one_line_with_the_cause(tmp_path):
    path = tmp_path / "data.npz"
    assert "No such file" in refusal(str(path))
    npz(tmp_path, **SPLIT)
    for content, cause in [(path.read_bytes()[:300], "truncated"), (b"", "empty"), (b"1,2\n", "not an .npz")]:
        path.write_bytes(content)
        assert cause in refusal(str(path))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_bad_idx_folders_get_one_line_with_the_cause(tmp_path, suffix):
    assert "no train-images-idx3-ubyte" in refusal(str(tmp_path))
    data = idx(tmp_path, suffix)
    path = tmp_path / f"t10k-labels-idx1-ubyte{suffix}"
    path.write_bytes(path.read_bytes()[:-3])
    assert f"{path.name} is truncated" in refusal(data)
    path.write_bytes(b"")
    assert "empty" in refusal(data)
    path.unlink()
    assert "no t10k-labels-idx1-ubyte" in refusal(data)


def test_missing_scikit_learn_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(datasets.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install "\.\[digits\]"'):
        Classify(dataset="digits")


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"dataset": None}, UserError, "neither"),
        ({"data": "a.npz"}, UserError, "both"),
        ({"dataset": "mnist"}, ValidationError, "dataset"),
        ({"hidden": [1 << 14] * 16}, UserError, "above the limit"),
        ({"batch": 1 << 30}, ValidationError, "batch"),
        ({"holdout": 1}, ValidationError, "holdout"),
    ],
)
def test_bad_keys_are_refused(keys, error, message):
    with pytest.raises(error, match=message):
        Classify(**{"dataset": "digits"} | keys)
