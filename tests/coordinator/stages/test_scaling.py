"""The scaling of an objective's inputs stays with its parameters: in swarms, stages, forks and exports."""

import json
import random
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from seedswarm.core.arithmetic.space import digest
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.errors import UserError
from seedswarm.core.limits import SAMPLE_RANGE
from seedswarm.objectives.builtin.gym.objective import Gym
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_cli import export
from seedswarm_cli.selection import select
from seedswarm_coordinator.folder import RunFolder
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import alone, play, run_text, run_with_restarts
from support.staging import Run

POLICY = 'use = "gym"\nenv = "Pendulum-v1"\nmax_steps = 10\nreport_episodes = 1'
WEIGHTS = 4


def policy_run(generations=25, strategy="population = 4"):
    return run_text(generations, strategy, POLICY.replace("\n", ", "))


def save(run, name, at=None):
    export.export(select(run.path, at, False, None, {}), run.home / name)
    return run.home / name


def outputs(path, inputs):
    """What an exported network gives, by the manual. `inputs` maps names to values, or is a vector."""
    network = json.loads(path.read_text())
    if isinstance(inputs, dict):
        inputs = [(network.get("fill", {}) | inputs).get(name, 0) for name in network["inputs"]]
    x = (np.array(inputs) - network["centre"]) * network["scale"]
    for depth, layer in enumerate(network["layers"]):
        x = layer["weights"] @ (np.maximum(x, 0) if depth else x) + layer["biases"]
    return x


def renewals(genesis, steps):
    """The generations whose steps bring a new scaling."""
    scaling = StageDecoder(genesis).scaling
    return [place for place, step in enumerate(steps, 1) if scaling.split(step)[0] is not None]


def swarm_renewals(swarm):
    chain = StoredChain(swarm.coordinator.folder.store)
    return renewals(chain.genesis, chain.steps(0, chain.generation))


@pytest.mark.parametrize(
    "strategy", ["population = 4", 'use = "cma"', 'use = "subspace", dimensions = 2, population = 4']
)
def test_a_swarm_makes_the_chain_of_one_process_though_a_node_joins_late(strategy):
    text = policy_run(25, strategy)
    result = play(text, Scenario((Group(nodes=2), Group(name="late", join_after_s=0.4))))
    assert (result["head"], result["digest"]) == alone(text)
    assert {node["digest"] for node in result["nodes"]} == {result["digest"]}


def test_restarts_of_the_coordinator_lose_no_renewal():
    text = policy_run(42)
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((), evaluation_ms=200))
    assert run_with_restarts(swarm, random.Random(0)) > 3
    assert swarm.result()["head"] == alone(text)[0]
    assert swarm_renewals(swarm) == [10, 20, 30, 40]


def test_an_automatic_population_renews_too():
    swarm = VirtualSwarm(
        RunFile.parse(policy_run(35, 'use = "cma", population = "auto"')), Scenario((Group(nodes=3),))
    )
    assert swarm.run()
    assert len(swarm_renewals(swarm)) == 3


def test_a_renewal_that_fails_keeps_the_scaling_and_the_run_goes_on(monkeypatch):
    monkeypatch.setattr(Gym, "renewed_scaling", lambda self, params, sample: self.scaling() * np.nan)
    swarm = VirtualSwarm(RunFile.parse(policy_run(12)), Scenario(()))
    assert swarm.run()
    chain = StoredChain(swarm.coordinator.folder.store)
    first = chain.genesis.contents.description.scaling.values
    assert chain.model(12).parameters(swarm.world.problem.space)[WEIGHTS:] == pytest.approx(first)


@pytest.mark.parametrize(
    "prefix", [b"", b"\2", b"\1" + bytes(31), b"\1" + np.full(8, np.nan, "<f4").tobytes()]
)
def test_a_step_with_a_malformed_scaling_changes_nothing(prefix):
    solo = InProcessRun.of(RunFile.parse(policy_run()))
    record = solo.find()
    with pytest.raises(ValueError, match=r"malformed|wrong length"):
        solo.commit(replace(record, step=prefix + record.step[1:]))
    assert (solo.search.generation, solo.search.stages.scaling.age) == (0, 0)


def test_real_nodes_follow_the_renewals(shell):
    text = policy_run()
    shell.write("run.toml", text)
    server = shell.serve("--wait-for", 1)
    shell.join(shell.invites(server)[0], "node").succeed()
    server.succeed()
    for folder in ("run", "node"):
        export.export(select(shell.folder / folder, None, False, None, {}), shell.folder / "x.npy")
        assert digest(np.load(shell.folder / "x.npy")) == alone(text)[1]


def test_stages_and_forks_begin_with_the_scaling_of_their_generation(tmp_path):
    run = Run(tmp_path).found("population = 4", POLICY)
    first, renewed, latest = run.train(9), run.train(1), run.train(11)
    assert first[WEIGHTS] < renewed[WEIGHTS] <= latest[WEIGHTS]
    fork, _ = run.fork(10, 'use = "cma"', POLICY)
    assert (fork.train(0) == renewed).all()
    run.amend('use = "snake"', POLICY)
    assert (run.train(0) == latest).all()
    assert digest(run.train(11)) == run.by_the_page()
    assert digest(run.exported(10)) == run.by_the_page(10) == digest(renewed)


def test_every_export_of_a_policy_acts_as_the_run_does(tmp_path, capsys):
    run = Run(tmp_path).found("population = 4\nlearning_rate = 0.2", POLICY)
    run.train(12)
    path, env, total = save(run, "x.json"), gymnasium.make("Pendulum-v1"), 0.0
    observation, _ = env.reset(seed=SAMPLE_RANGE)
    for _ in range(10):
        observation, reward, *_ = env.step(outputs(path, observation).clip(-2, 2).astype(np.float32))
        total += reward
    capsys.readouterr()
    export.evaluate(select(run.path, None, False, None, {}), 1, as_json=True)
    assert json.loads(capsys.readouterr().out)["report"]["return"] == pytest.approx(total)
    for suffix in (".json", ".npy", ".safetensors", ".seeds"):
        later = run.read(objective=POLICY, top=f'start = "{save(run, "x" + suffix).name}"')
        assert InProcessRun.of(later).report()["return"] == pytest.approx(total)


def test_weights_without_their_scaling_are_no_start(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(WEIGHTS))
    later = Run(tmp_path).read(objective=POLICY, top='start = "x.npy"')
    with pytest.raises(UserError, match="4 parameters, followed by 8 that scale its inputs"):
        build(later.proposal, later.local)


def write_trees(run, rows):
    """Later rows are larger, so that every mean, range and median moves. Some lack a girth."""
    lines = (
        f"{size},{'' if size % 7 == 3 else size**1.5},{['Hull', 'Leeds'][size % 2]},{3 * size},{'ab'[size % 20 > 9]}\n"
        for size in range(rows)
    )
    run.write("trees.csv", "size,girth,town,mass,kind\n" + "".join(lines))


@pytest.mark.parametrize("start", [False, True])
@pytest.mark.parametrize(("use", "target"), [("classify", "kind"), ("regress", "mass")])
def test_new_rows_change_no_prediction_and_every_stage_still_exports(tmp_path, use, target, start):
    run, top = Run(tmp_path), ""
    objective = f'use = "{use}"\ndata = "trees.csv"\ntarget = "{target}"\nmissing = "fill"\nhidden = [3]'
    write_trees(run, 30)
    if start:
        run.found(objective=objective).train(2)
        run, top = Run(tmp_path, "later"), f'start = "{save(run, "start.json").name}"'
    run.found(objective=objective, top=top)
    seen, tree = {}, {"size": 7, "town=Leeds": 1, "mass": 21}
    for rows, strategy in [(80, ""), (80, 'use = "vote"'), (200, 'use = "vote"')]:
        run.train(2)
        seen[run.generation] = before = outputs(save(run, "x.json"), tree)
        write_trees(run, rows)
        assert run.amend(strategy, objective, top).amendment
        assert (outputs(save(run, "x.json"), tree) == before).all()
    for generation, before in seen.items():
        assert (outputs(save(run, "x.json", generation), tree) == before).all()


def test_a_column_that_begins_to_vary_is_not_silently_ignored(tmp_path):
    def write(floors):
        run.write(
            "homes.csv", "area,floors,price\n" + "".join(f"{n},{1 + n % floors},{n * n}\n" for n in range(30))
        )

    run, objective = Run(tmp_path), 'use = "regress"\ndata = "homes.csv"\ntarget = "price"'
    write(1)
    run.found(objective=objective).train(2)
    before = outputs(save(run, "x.json"), [7, 3])
    write(4)
    with pytest.raises(UserError, match=r"'floors' was constant.* export the result as \.json"):
        run.amend(objective=objective)
    save(run, "x.json")
    later = Run(tmp_path, "later").found(objective=objective, top='start = "x.json"')
    assert outputs(save(later, "y.json"), [7, 3]) == pytest.approx(before, rel=1e-4)


def test_a_virtual_run_takes_new_rows_too(tmp_path):
    run, objective = Run(tmp_path), 'use = "regress"\ndata = "trees.csv"\ntarget = "mass"\nmissing = "drop"'
    write_trees(run, 30)
    with RunFolder.claim(run.path) as folder:
        assert VirtualSwarm(run.read("", objective, "stop.generations = 2"), Scenario(()), folder).run()
    before = save(run, "x.json").read_text()
    write_trees(run, 80)
    assert run.amend("", objective).amendment
    assert save(run, "x.json").read_text() == before


def test_nodes_of_a_later_stage_fill_and_scale_as_its_export_says(tmp_path):
    run, objective = Run(tmp_path), 'use = "regress"\ndata = "trees.csv"\ntarget = "mass"\nmissing = "fill"'
    write_trees(run, 30)
    run.found(objective=objective).train(2)
    write_trees(run, 80)
    stage = run.amend(objective=objective).genesis
    path, node = save(run, "x.json"), build(stage.contents, run.read(objective=objective).local).objective
    errors = []
    for size in node._data.test.y[:, 0].astype(int) // 3:
        tree = {"size": size, "town=Leeds": size % 2, "kind=b": size % 20 > 9}
        errors.append(outputs(path, tree | ({} if size % 7 == 3 else {"girth": size**1.5}))[0] - 3 * size)
    assert any(node._data.test.gaps["girth"])
    assert node.report(run.train(0))["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)
