import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from seedswarm.core.arithmetic.moves import Walk
from seedswarm.core.arithmetic.noise import philox
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space, digest
from seedswarm.core.errors import UserError
from seedswarm.kernels import pytorch_device
from seedswarm.objectives.loading import inspect_objective
from seedswarm.pytorch import TorchObjective
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.stopping import Stop
from support import ROOT, alone, exported, reference
from support.arithmetic import (
    INDICES,
    LENGTHS,
    NOISES,
    REALS,
    SEED,
    assert_same_bits,
    by_reference,
    candidates_by_reference,
    fingerprints,
    laid_out,
    moves,
    rules,
    start,
)

EXAMPLES = ROOT / "examples/pytorch"
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
TOKENS = torch.arange(12) % 7

torch.set_num_threads(1)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.frozen = nn.Embedding(7, 4), nn.Linear(4, 4).requires_grad_(False)
        self.norm, self.dropout, self.head = nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 7, bias=False)
        self.unused = nn.Parameter(torch.randn(()))
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.dropout(self.norm(self.frozen(self.embedding(tokens)))))


def next_token(model, sample):
    return nn.functional.cross_entropy(model(TOKENS).double(), (TOKENS + 1) % 7)


def built(build=Tied, loss=next_token, seed=1):
    problem = inspect_objective(TorchObjective(build, loss), seed, [], {})
    return problem.objective, problem.space.start, problem.description


def every_initialisation():
    model = nn.ModuleList(
        [nn.Linear(300, 1000), nn.Conv2d(3, 8, 3), nn.LSTM(9, 9), nn.Embedding(500, 40), Tied()]
    )
    schemes = [nn.init.trunc_normal_, nn.init.orthogonal_, nn.init.xavier_normal_]
    model.more = nn.ParameterList([scheme(torch.empty(20, 30)) for scheme in schemes])
    model.more.extend([torch.rand(40), torch.normal(5.0, 0.5, (4000,)), torch.randn(9).half()])
    return model


def test_a_random_start_does_not_depend_on_the_processor_or_on_pytorchs_generator():
    program = (
        "from test_pytorch import *\ntorch.manual_seed(5)\n"
        "print(json.dumps(built(every_initialisation)[2].digests))"
    )
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_CBWR": "COMPATIBLE",
    }
    theirs = json.loads(
        subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent, env=env)
    )
    state = torch.get_rng_state()
    assert built(every_initialisation)[2].digests == theirs
    assert torch.equal(state, torch.get_rng_state())
    assert built(every_initialisation, seed=2)[2].digests["start"] != theirs["start"]


def test_each_layer_keeps_its_own_initialisation():
    objective, start, _ = built(every_initialisation)
    state = safetensors.torch.load(exported(objective, start, ".safetensors").read())
    assert state["0.weight"].abs().max() == pytest.approx(300**-0.5, rel=1e-3)
    assert state["0.weight"].std() == pytest.approx(900**-0.5, rel=1e-2)
    assert state["3.weight"].std() == pytest.approx(1, rel=2e-2)
    assert torch.allclose(state["more.1"] @ state["more.1"].T, torch.eye(20), atol=1e-5)
    assert (state["more.4"].mean(), state["more.4"].std()) == pytest.approx((5, 0.5), abs=0.03)


def test_tied_weights_count_once_and_frozen_ones_are_digested():
    def other():
        model = Tied()
        model.frozen.bias += 1
        return model

    ours, theirs = built()[2], built(other)[2]
    assert ours.count == 7 * 4 + 2 * 4 + 1
    assert ours.digests["start"] == theirs.digests["start"]
    assert ours.digests["frozen weights"] != theirs.digests["frozen weights"]


def test_the_gradient_is_the_slope_of_the_loss():
    objective, start, _ = built(lambda: Tied().double())
    steps = 1e-6 * np.eye(len(start))
    slopes = [(objective.loss(start + step, 0) - objective.loss(start - step, 0)) / 2e-6 for step in steps]
    np.testing.assert_allclose(objective.gradient(start, 0), slopes, atol=1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_the_original_model_loads_the_export(dtype):
    objective, start, description = built(lambda: Tied().to(dtype))
    assert description.dtype == ("float64" if dtype == torch.float64 else "float32")
    trained = start - 0.5 * objective.gradient(start, 0)
    model = Tied().to(dtype).eval()
    model.load_state_dict(safetensors.torch.load(exported(objective, trained, ".safetensors").read()))
    assert next_token(model, 0).item() == objective.loss(trained, 0) < objective.loss(start, 0)


def normed():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.ReLU(), nn.Linear(8, 2))


def far_points(count):
    """Points that are far from the origin, so that BatchNorm's first statistics are of no use."""
    x = torch.randn(count, 2)
    return 0.1 * x + 5, (x[:, 0] > 0).long()


def training_loss(model, sample):
    x, y = far_points(64)
    return nn.functional.cross_entropy(model.train()(x), y)


def accuracy(model):
    torch.manual_seed(0)
    x, y = far_points(500)
    return {"accuracy": (model(x).argmax(1) == y).float().mean().item()}


def test_a_loss_that_trains_batch_norm_reports_what_its_export_scores(tmp_path):
    objective = TorchObjective(normed, training_loss, accuracy)
    params = objective.initial(1)
    for sample in range(60):
        params = params - 0.05 * objective.gradient(params, sample)
    (tmp_path / "m.safetensors").write_bytes(exported(objective, params, ".safetensors").read())
    model = normed().eval()
    model.load_state_dict(safetensors.torch.load_file(tmp_path / "m.safetensors"))
    fresh = TorchObjective(normed, training_loss, accuracy)
    fresh.initial(1)
    assert fresh.report(params) == objective.report(params) == accuracy(model)
    assert accuracy(model)["accuracy"] > 0.85
    assert fresh.digests() == objective.digests() == built(normed)[0].digests()
    assert fresh.loss(params, 3) == objective.loss(params, 3)
    np.testing.assert_array_equal(fresh.imported(tmp_path / "m.safetensors"), params)


def test_a_report_in_training_mode_is_refused():
    objective = TorchObjective(normed, training_loss, lambda model: accuracy(model.train()))
    with pytest.raises(UserError, match="runs BatchNorm1d in training mode"):
        objective.report(objective.initial(1))


def test_tf32_is_off_on_a_device(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    objective, start, _ = built()
    objective.move_to("cpu", Space(start), Walk("walsh"), 1)
    assert not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)


def test_a_sample_seeds_pytorchs_generator():
    objective, start, _ = built(loss=lambda model, sample: torch.rand(()))
    assert objective.loss(start, 1) == objective.loss(start, 1) != objective.loss(start, 2)


def test_a_local_file_is_digested(tmp_path):
    class Reader(TorchObjective):
        local = ("data",)

    objective, path = Reader(Tied, next_token), tmp_path / "data"
    with pytest.raises(UserError, match=r"must keep its local key `data` as self\.data"):
        inspect_objective(objective, 1, [], {})
    objective.data, found = str(path), set()
    for text in "ab":
        path.write_text(text)
        found.add(objective.digests()["data"])
    assert len(found) == 2


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: built(Tied()), "a function that builds the model, not a Tied"),
        (lambda: built(lambda: None), "returned NoneType, not an nn.Module"),
        (lambda: built(lambda: Tied().requires_grad_(False)), "nothing to train"),
        (lambda: built(lambda: nn.LazyLinear(3)), "is lazy"),
        (lambda: built(lambda: nn.ParameterList([torch.ones(2, dtype=torch.cfloat)])), "only real ones"),
        (lambda: built(loss=lambda model, sample: 1.0)[0].gradient(np.zeros(37), 0), "has no gradient"),
        (lambda: built()[0].loss(np.zeros(1), 0), "has 37 parameters"),
        (
            lambda: built()[0].move_to("cuda:99", Space(np.zeros(37)), Walk("walsh"), 1),
            "cannot use the device cuda:99",
        ),
    ],
)
def test_mistakes_are_named(attempt, cause):
    with pytest.raises(UserError, match=cause):
        attempt()


@pytest.mark.parametrize(("name", "generations"), [("spirals", 60), ("adapters", 200)])
def test_the_examples_learn(name, generations):
    solo = InProcessRun.of(RunFile.read(EXAMPLES / f"{name}.toml"))
    before = solo.problem.objective.report(solo.parameters.current())["accuracy"]
    solo.run(Stop(generations=generations))
    assert solo.problem.objective.report(solo.parameters.current())["accuracy"] > max(0.75, before + 0.3)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(pytorch_device, "BLOCK", 1024)


@pytest.mark.parametrize("place", DEVICES)
def test_a_device_gives_the_bits_of_the_reference(place, small_blocks):
    def step(rule, x, moves):
        parameters = pytorch_device.DeviceParameters(Space(x), laid_out(rule, x), SEED, place)
        for move in moves:
            parameters.apply(move)
        return parameters.arrays()["state"].cpu().numpy()

    def write(noise, x):
        parameters = pytorch_device.DeviceParameters(Space(x), laid_out(Walk(noise), x), SEED, place)
        out = parameters.position.new_empty((len(INDICES), len(x)))
        for basis in (6, 7):
            parameters.write(out, basis, INDICES, LENGTHS)
        return out.cpu().numpy()

    expected = fingerprints(by_reference, candidates_by_reference)
    assert fingerprints(step, write) == expected
    last = pytorch_device.codes(2**64 - 1, 1, philox.WORD, 32767, 0, 999, place).cpu().numpy()
    assert (last == reference.codes(2**64 - 1, 1, philox.WORD, 32767, 999)).all()


@pytest.mark.parametrize("place", DEVICES)
def test_a_device_keeps_to_bounds_as_the_cpu_does(place, small_blocks):
    for noise, real in product(NOISES, REALS):
        x = start(1100, real)
        space = Space(x, (x - 0.01, np.inf), 0.7)
        for rule in (laid_out(each, x) for each in rules(noise)):
            ours, theirs = (
                Parameters(space, rule, SEED),
                pytorch_device.DeviceParameters(space, rule, SEED, place),
            )
            expected, found = np.empty((7, len(x)), real), theirs.position.new_empty((7, len(x)))
            for parameters, out in ((ours, expected), (theirs, found)):
                parameters.apply(*moves((1, 3)))
                parameters.write(out[:6], 2, INDICES, LENGTHS)
                parameters.read(out[6])
            assert_same_bits(found.cpu().numpy(), expected)
            assert theirs.digest() == digest(expected[6])


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.slow
def test_a_node_keeps_the_model_on_the_device_that_its_volunteer_names(place, shell):
    # The workers are held to the node's digest at generation 64.
    text = (EXAMPLES / "adapters.toml").read_text().replace("400", "70")
    shell.write("run.toml", text)
    shell.write("spirals.py", (EXAMPLES / "spirals.py").read_text())
    command = shell.start(
        "simulate", "run.toml", "--nodes", 0, "--dir", "run", "--json", SEEDSWARM_DEVICE=place
    )
    result = json.loads(command.succeed())
    assert "lost" not in command.err
    assert result["report"]["accuracy"] > 0.5
    # A GPU's losses are its own, and so is the chain that they lead to.
    assert place != "cpu" or result["head"] == alone(text, shell.folder)[0]


@pytest.mark.parametrize(
    ("absent", "feature", "extra"),
    [
        ("torch", "import seedswarm.pytorch", "torch"),
        ("transformers", "import seedswarm.objectives.builtin.causal_lm.objective", "lm"),
        ("ray", "from seedswarm_node.engine import Engine; Engine(None, b'', None, 1, 'auto')", "ray"),
    ],
)
def test_a_missing_extra_gives_the_install_command(absent, feature, extra):
    program = f"import sys; sys.modules[{absent!r}] = None; {feature}"
    last = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    ).stderr.splitlines()[-1]
    assert "UserError" in last
    assert f'pip install ".[{extra}]"' in last
