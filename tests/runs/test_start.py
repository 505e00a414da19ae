"""The run file's `start`."""

import io
import json

import numpy as np
import pytest
import safetensors.numpy

from seedswarm.core.arithmetic.space import Space, digest
from seedswarm.core.errors import UserError
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.runs.building import build
from seedswarm_cli import export
from seedswarm_cli.selection import select
from support.staging import PROGRAM, Run, program

OBJECTIVES = {
    "own": ("box = [-1, 1]", ()),
    "sphere": ('use = "sphere"\ndimensions = 3', ()),
    "command": (program("min = 1, max = 9, log = true"), (".json",)),
    "gym": ('use = "gym"\nenv = "CartPole-v1"\nnormalize = false', (".json",)),
    "regress": ('use = "regress"\ndata = "table.npz"\nhidden = [3]', (".json",)),
    "classify": ('use = "classify"\ndata = "table.npz"\nhidden = [3]', (".json",)),
}


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.write("program.py", PROGRAM)
    write_table(run, 40)
    return run


def write_table(run, rows):
    x = np.random.default_rng(0).normal(3, 2, (rows, 2))
    np.savez(run.home / "table.npz", x=x, y=(x[:, 0] > 3) + 2 * (x[:, 1] > 3))


def save(run, name):
    export.export(select(run.path, None, False, None, {}), run.home / name)
    return run.home / name


def begin(run, name, objective=""):
    file = run.read(objective=objective, top=f'start = "{name}"')
    return build(file.proposal, file.local)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_run_starts_from_anything_that_another_exports(run, name):
    objective, own = OBJECTIVES[name]
    result = run.found("population = 4", objective).train(2)
    for suffix in (".npy", ".safetensors", ".seeds"):
        assert digest(begin(run, save(run, "x" + suffix).name, objective).space.start) == digest(result)
    for suffix in own:
        problem = begin(run, save(run, "x" + suffix).name, objective)
        assert problem.objective.loss(problem.space.start, 1) == pytest.approx(
            problem.objective.loss(result, 1), rel=1e-5
        )


def test_an_exported_network_predicts_the_same_on_more_data(run):
    def predicted(path, x):
        network = json.loads(path.read_text())
        x = (x - np.array(network["centre"])) * network["scale"]
        for depth, layer in enumerate(network["layers"]):
            x = (np.maximum(x, 0) if depth else x) @ np.array(layer["weights"]).T + layer["biases"]
        return x

    objective, x = OBJECTIVES["regress"][0], np.arange(10.0).reshape(5, 2)
    run.found(objective=objective).train(2)
    before = save(run, "before.json")
    write_table(run, 90)
    later = Run(run.home, "later").found(objective=objective, top='start = "before.json"')
    assert predicted(save(later, "after.json"), x) == pytest.approx(predicted(before, x), rel=1e-4)


def test_a_table_with_a_new_category_and_class_starts_as_the_refusal_says(run):
    def write(towns, kinds):
        rows = (f"{size},{towns[size % len(towns)]},{kinds[size // 20]}\n" for size in range(20 * len(kinds)))
        run.write("trees.csv", "size,town,kind\n" + "".join(rows))

    def predicted(path):
        network = json.loads(path.read_text())
        x = np.array([{"size": 7, "town=Leeds": 1}.get(name, 0) for name in network["inputs"]])
        x, (first, last) = (x - network["centre"]) * network["scale"], network["layers"]
        y = last["weights"] @ np.maximum(first["weights"] @ x + first["biases"], 0) + last["biases"]
        return dict(zip(network["outputs"], y, strict=True))

    objective = 'use = "classify"\ndata = "trees.csv"\ntarget = "kind"\nhidden = [5]'
    write(["Hull", "Leeds"], ["birch", "oak"])
    run.found(objective=objective).train(3)
    before = save(run, "before.json")
    write(["Hull", "Leeds", "Bath"], ["birch", "oak", "ash"])
    with pytest.raises(UserError, match=r"with the earlier files, export the result as .json"):
        run.amend(objective=objective)
    later = Run(run.home, "later").found(objective=objective, top='start = "before.json"')
    assert predicted(save(later, "after.json")) == pytest.approx(predicted(before) | {"ash": 0}, abs=1e-5)
    write(["Hull", "Leeds"], ["rowan", "oak"])
    with pytest.raises(UserError, match=r"classes are not the same.* export the result as .json"):
        run.amend(objective=objective)


def test_a_start_suits_a_table_whose_words_a_spreadsheet_has_capitalised(run):
    def write(yes, no):
        run.write(
            "plots.csv", "rain,wet,crop\n" + "".join(f"{n},{[no, yes][n % 2]},{n * n}\n" for n in range(30))
        )

    objective = 'use = "regress"\ndata = "plots.csv"\ntarget = "crop"\nhidden = [3]'
    write("True", "False")
    result = run.found(objective=objective).train(2)
    save(run, "x.json")
    write("TRUE", "FALSE")
    problem = begin(run, "x.json", objective)
    assert problem.space.start == pytest.approx(result, abs=1e-6)
    # Release 0.3.0 gave that column no weights, and a run of its keeps that start.
    stored = Space(problem.objective.imported(run.home / "x.json", ignores_case=False).astype(np.float32))
    file = run.read(objective=objective, top='start = "x.json"')
    digests = problem.description.digests | stored.digests()
    stage = file.genesis(problem.description.model_copy(update={"digests": digests})).contents
    assert (build(stage, file.local).space.start == stored.start).all() and (stored.start != result).any()


def test_a_network_is_not_exported_with_the_scales_of_other_data(run):
    result = run.found(objective=OBJECTIVES["regress"][0]).train(1)
    write_table(run, 90)
    # A folder from before 0.4.0 has no copy of the scaling.
    run.stored(lambda store: store.set_notes(profile=""))
    with pytest.raises(UserError, match="no copy of how the old data was standardised"):
        run.amend(objective=OBJECTIVES["regress"][0])
    with pytest.raises(UserError, match=r"`data` \(table.npz\).* or export .npy"):
        save(run, "x.json")
    assert (np.load(save(run, "x.npy")) == result).all()


NETWORK = """
import torch
from seedswarm.pytorch import TorchObjective

class Bowl(TorchObjective):
    local = ("data",)

    def __init__(self, data):
        self.data = data
        super().__init__(lambda: torch.nn.Linear(2, 1), lambda model, sample: model(torch.ones(2)).square().sum())
"""


@pytest.mark.slow
def test_a_module_is_exported_whatever_the_data_and_starts_another_run(run):
    run.write("bowl.py", NETWORK)
    result = run.found(objective='data = "table.npz"').train(2)
    write_table(run, 90)
    assert sorted(safetensors.numpy.load_file(save(run, "x.safetensors"))) == ["bias", "weight"]
    assert (begin(run, "x.safetensors", 'data = "table.npz"').space.start == result).all()


def test_a_programs_values_start_it_in_other_ranges(run):
    run.found("population = 4", program("min = 1, max = 5")).train(2)
    values = json.loads(save(run, "x.json").read_text())
    for name in ("x.json", save(run, "x.seeds").name):
        problem = begin(run, name, program("min = 0.1, max = 50, log = true"))
        assert problem.objective.by_name(problem.space.start) == pytest.approx(values)


def test_a_program_with_one_more_parameter_starts_as_the_refusal_says(run):
    objective = program("min = 1, max = 5")
    run.found("population = 4", objective).train(1)
    more = objective + "\nparameters.b = { min = 0, max = 9, start = 4 }"
    with pytest.raises(UserError, match=r'export the result as .json, .* start = "FILE.json"$'):
        run.amend("population = 4", more)
    values, problem = json.loads(save(run, "x.json").read_text()), begin(run, "x.json", more)
    assert problem.objective.by_name(problem.space.start) == pytest.approx(values | {"b": 4})
    for content, cause in {
        '{"c": 1}': "'c' is none of",
        '{"a": "2"}': "'2' is not a number from 1 to 5",
    }.items():
        with pytest.raises(UserError, match=cause):
            begin(run, run.write("x.json", content).name, more)


def test_a_kit_carries_the_start_and_the_genesis_only_its_digest(run):
    run.write("secret.json", "[0.25, 0, 1e-1, -1]")
    genesis = run.found(top='start = "secret.json"').model().stage
    assert b"secret" not in genesis.data
    Packer(run.read(top='start = "secret.json"'), run.home, []).write(run.home / "run.kit")
    (run.home / "secret.json").unlink()
    kit = Kit.unpack(run.home / "run.kit", run.home)
    assert build(genesis.contents, kit.local).space.start.tolist() == [0.25, 0, np.float32(0.1), -1]
    run.write("other.json", "[0, 0, 0, 0]")
    with pytest.raises(UserError, match=r"the starting vector \(other.json\)"):
        build(genesis.contents, kit.local.updated(None, {"start": "other.json"}, run.home))


def test_a_run_with_a_start_is_amended_and_its_start_is_not_overwritten(run):
    np.save(run.home / "x.npy", [0.1, 0.2, 0.3, 0.4])
    before = run.found(top='start = "x.npy"').train(2)
    run.amend('use = "cma"', "box = [0.2, 1]", 'start = "x.npy"')
    assert run.exported() == pytest.approx(np.clip(before, 0.2, 1))
    with pytest.raises(UserError, match=r"x.npy is the run's `start`"):
        save(run, "x.npy")
    assert np.load(run.home / "x.npy").tolist() == [0.1, 0.2, 0.3, 0.4]
    with pytest.raises(UserError, match="starting vector has changed"):
        run.amend('use = "cma"', "box = [0.2, 1]")


def test_an_objective_may_have_a_key_named_start(run):
    run.write("bowl.py", (run.home / "bowl.py").read_text().replace("first", "start"))
    run.write("x.json", '{"x1": 2, "x0": 1}')
    assert begin(run, "x.json", "count = 2\nstart = 7").space.start.tolist() == [1, 2]


def npy(values, **options):
    np.save(file := io.BytesIO(), values, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.NPY", npy(np.array([1, 2, 3, 4], ">f8"))),
        ("x.npy", npy(np.asfortranarray([[1, 2], [3, 4]], np.int8))),
        ("x.safetensors", safetensors.numpy.save({"parameters": np.arange(1, 5, dtype=np.float16)})),
        ("x.json", "[1, 2.0,\r\n 3e0, 4]".encode("utf-8-sig")),
        ("x.json", "[[1, 2], [3, 4]]".encode("utf-16")),
    ],
    ids=["big-endian", "columns first", "half", "Notepad", "PowerShell"],
)
def test_a_start_as_others_save_it(run, name, content):
    (run.home / name).write_bytes(content)
    start = begin(run, name).space.start
    assert (start.tolist(), start.dtype) == ([1, 2, 3, 4], np.float32)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.txt", b"1 2 3 4", "should end in .npy"),
        ("x.npy", None, "does not exist"),
        ("x.npy", b"", "cannot use"),
        ("x.npy", npy(np.zeros(4))[:-1], "cannot use"),
        ("x.npy", npy(np.array([{}] * 4), allow_pickle=True), "cannot use"),
        ("x.npy", npy(np.zeros(5)), "5 values, and the objective has 4"),
        ("x.npy", npy([0, 0, 1e39, 0]), "value 2 is no finite float32"),
        ("x.json", b"[0, NaN, 0, 0]", "value 1 is no finite float32"),
        ("x.json", b'[0, "1", 0, 0]', "other than real numbers"),
        ("x.json", b"[0, true, 0, 0]", "should be a list of numbers"),
        ("x.json", b'{"x0": 1, "x1": 1, "x2": 1, "y": 1}', "should be a list of numbers"),
        ("x.json", b"[0, 0, 0, 0", "is not JSON"),
        ("x.json", b"[" * 100_000, "cannot use"),
        ("x.json", b"[0, 0, 0, 9]", "parameter 3 starts outside its bounds"),
        ("x.safetensors", safetensors.numpy.save({"w": np.zeros(4)}), "one tensor, named `parameters`"),
        ("x.safetensors", b"no", "cannot use"),
        ("x.seeds", b"no", "not a .seeds model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_start_gets_one_line(run, name, content, cause):
    if content is not None:
        (run.home / name).write_bytes(content)
    with pytest.raises(UserError, match=cause) as caught:
        begin(run, name, "box = [-1, 1]")
    assert str(caught.value).isprintable()


def test_steps_from_another_start_say_what_to_export(run):
    run.found(objective="first = 0.25").train(1)
    with pytest.raises(UserError, match=r"export it as \.npy"):
        begin(run, save(run, "x.seeds").name)
