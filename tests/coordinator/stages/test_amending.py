"""What an amendment does to a run's folder. test_stages.py has the commands and real nodes."""

import random
import struct
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest

import seedswarm
from seedswarm.core.arithmetic.space import digest
from seedswarm.core.chain.amendments import Amendment, Outlines
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders import create_decoder
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.pages import Paging
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.objectives.builtin import ranges_of
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_cli import export, history, plot
from seedswarm_cli.selection import select
from seedswarm_coordinator.known_points import KnownPoints
from seedswarm_coordinator.stages import edits
from support.staging import BOWL, PROGRAM, Run, program, text

SEARCHES = [
    ["", "learning_rate = 0.1", "momentum = 0.5", "population = 4", 'population = "auto"', "bits = 1"],
    [f'noise = "coordinate"\n{more}' for more in ("", "population = 2", 'probes = "one-sided"')],
    [f'use = "vote"\npopulation = 9\n{more}' for more in ("", "ballots = 2", 'noise = "coordinate"')],
    [f'use = "snake"\n{more}' for more in ("", "refit = 2", "segments = 1", "sigma = 0.1")],
    [f'use = "subspace"\n{more}' for more in ("", "population = 4", "dimensions = 3", "momentum = 0.1")],
    [f'use = "cma"\n{more}' for more in ("", "quasi_newton = false", "population = 20", "dimensions = 2")],
]
BOXES = [None, [-1, 1], [-0.1, 0.2], [[-1, -2, 0, 0], [1, 0.1, 0, 3]], [0.3, 0.9], [0.6, 1e30]]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def boxed(box):
    return f"box = {box}" if box else ""


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 100))]
)
def test_any_amendments_and_forks_keep_the_parameters_and_replay(run, seed):
    rng = random.Random(seed)
    family, box = rng.choice(SEARCHES), rng.choice(BOXES[:4])
    run.found(rng.choice(family), boxed(box))
    seen = {}
    for _ in range(5):
        before = run.train(rng.choice([0, 3, 12]))
        seen[run.generation] = before
        family, box = rng.choice([family, rng.choice(SEARCHES)]), rng.choice([box, rng.choice(BOXES)])
        edit = rng.choice(family), boxed(box), f"seed = {rng.choice([0, 0, 0, 5])}"
        if rng.random() < 0.2:
            at = rng.randint(0, run.generation)
            before, seen = run.exported(at), {place: seen[place] for place in seen if place <= at}
            run, _ = run.fork(at, *edit)
        else:
            run.amend(*edit)
        assert run.train(0) == pytest.approx(np.clip(before, *box) if box else before, abs=1e-6)
    for generation, parameters in seen.items():
        assert digest(run.exported(generation)) == run.by_the_page(generation) == digest(parameters)


@pytest.mark.parametrize(
    ("strategy", "top", "change"),
    [
        ("learning_rate = 0.5", "", "strategy.learning_rate was 0.02 and is now 0.5"),
        ("population = 4", "", "strategy.population was 32 and is now 4"),
        ("elite = 0.5", "", "strategy.elite was 1.0 and is now 0.5"),
        ("", "timeout = 5", "timeout was not set and is now 5"),
        ("", "trust.audit = 0.5", "trust.audit was 0.1 and is now 0.5"),
    ],
)
def test_an_edit_that_nodes_do_not_read_leaves_the_chain_as_it_is(run, strategy, top, change):
    run.found().train(3)
    before, plan = run.model().to_bytes(), run.amend(strategy, top=top)
    assert (plan.amendment, plan.changes, run.model().to_bytes()) == (None, [change], before)
    assert run.stored(lambda store: store.stages()) == [(3, change)]
    assert not run.amend(strategy, top=top).changes


def test_a_new_rate_holds_until_the_next_edit(run):
    def rate():
        run.train(1)
        return struct.unpack_from("<f", run.stored(lambda store: store.last().record.step))[0]

    run.found("adapt = false\nlearning_rate = 0.5")
    assert rate() == 0.5
    run.amend("adapt = false\nlearning_rate = 0.25")
    assert (rate(), rate()) == (0.25, 0.25)
    assert run.amend("adapt = false\nlearning_rate = 0.125\nmomentum = 0.5").amendment
    assert rate() == 0.125
    run.amend("adapt = false\nlearning_rate = 0.5\nmomentum = 0.5")
    assert rate() == 0.5


def test_a_run_goes_on_downhill_through_every_strategy_and_back_to_the_first(run):
    run.found(objective="count = 20")
    losses = [np.sum((run.train(4) - 0.5) ** 2)]
    for use in ("vote", "subspace", "snake", "gradient", "cma"):
        changes = run.amend(f'use = "{use}"', "count = 20").changes
        assert changes[0].endswith(f'is now "{use}"') and all("population" in other for other in changes[1:])
        losses.append(np.sum((run.train(4) - 0.5) ** 2))
    assert all(np.diff(losses) < 0)


def test_comparisons_go_on_with_the_gain_that_they_had_reached(run):
    run.write("bowl.py", BOWL.replace("def loss", "def cost") + COMPARE)
    run.found("use = 'auto'\npopulation = 200").train(5)
    run.amend("use = 'spsa'\npopulation = 200\nnoise = 'gaussian'")
    parameters = run.train(1)
    steps = run.stored(lambda store: [entry.record.step for entry in store.entries()])
    first, *_, last = (struct.unpack_from("<f", steps[place])[0] for place in (0, -1))
    assert last == pytest.approx(first * 2**-0.75)
    assert run.by_the_page() == digest(parameters)


COMPARE = """
    def compare(self, a, b, sample):
        return self.cost(a, sample) - self.cost(b, sample)
"""


def test_rank_one_noise_may_come_and_go(run):
    run.write("bowl.py", BOWL + "\n    def shapes(self):\n        return [(3, 4), (8,)]\n")
    seen = [run.found(objective="count = 20").train(3)]
    for strategy, is_signed in [
        ('noise = "rank-one"', True),
        ('noise = "rank-one"\nlearning_rate = 0.01', False),
        ('noise = "rank-one"\nuse = "subspace"', True),
        ("", True),
    ]:
        plan = run.amend(strategy, "count = 20")
        assert bool(plan.amendment) == is_signed
        assert bool(plan.genesis.contents.description.layout) == bool(strategy)
        assert (run.train(0) == seen[-1]).all()
        seen.append(run.train(3))
    assert all(np.diff([np.sum((each - 0.5) ** 2) for each in seen]) < 0)
    assert digest(run.exported()) == run.by_the_page() == digest(seen[-1])


@pytest.mark.parametrize(
    ("strategy", "objective", "cause"),
    [
        ("", "count = 5", r"4 float32 parameters, and the objective now 5 float32, .* start = "),
        ("", "first = 0.1", r"starting vector has changed, so the earlier stages could not be .* start = "),
        ('probes = "backprop"', "", "needs an objective with a `gradient` method"),
        ('use = "spsa"', "", "needs an objective's `compare`"),
        ("", "colour = 1", "do not suit Bowl"),
    ],
)
def test_a_refused_amendment_or_fork_changes_nothing(run, strategy, objective, cause):
    run.found().train(2)
    before = run.dump()
    with pytest.raises(UserError, match=cause):
        run.amend(strategy, objective)
    with pytest.raises(UserError, match=cause):
        run.fork(1, strategy, objective)
    assert (run.dump(), list(run.home.glob("run-*"))) == (before, [])


def test_bounds_that_are_too_many_to_keep_cannot_change(run):
    code = BOWL.replace("return self.box", "return -np.arange(self.count) - 1, self.box")
    run.write("bowl.py", code)
    run.found(objective="count = 4000\nbox = 1").train(1)
    assert run.amend("momentum = 0.5", "count = 4000\nbox = 1").amendment
    with pytest.raises(UserError, match=r"too many. Then amend it, or export .* start = "):
        run.amend("momentum = 0.5", "count = 4000\nbox = 2")


def test_the_best_is_sought_since_the_objective_last_changed(run):
    run.write("data.txt", "0.01")
    run.found(objective='data = "data.txt"').train(5)
    run.amend("momentum = 0.5", 'data = "data.txt"')
    run.train(2)
    assert run.stored(lambda store: StoredChain(store).best()) < 8
    run.write("data.txt", "5")
    plan = run.amend("momentum = 0.5", 'data = "data.txt"')
    assert (plan.changes, plan.needs_files) == (["the content of `data` (data.txt) changed"], True)
    run.train(3)
    assert run.stored(lambda store: StoredChain(store).best()) == 11


def test_an_amendment_tells_nodes_of_no_path(run):
    run.write("private.txt", "1")
    run.found(objective=f"data = '{run.home / 'private.txt'}'")
    plan = run.amend()
    assert plan.changes[0] == "objective.data was a path and is now not set"
    assert b"private" not in plan.amendment.data


def test_every_change_is_listed_whole(run):
    old, new = ([*range(100), last, *range(100)] for last in (123456789, 987654321))
    word = "x" * 300
    before, now = (
        RunFile.parse(text(strategy, f'use = "sphere"\nlong = {numbers}\nword = "{word}{numbers[100]}"'))
        for strategy, numbers in (("", old), ("momentum = 0.5", new))
    )
    assert edits.between(before, now, run.found().model().stage.contents.description) == [
        "objective.long was ... 98, 99, 123456789, 0, 1, 2, 3, 4, 5, 6, 7, 8, ... "
        "and is now ... 98, 99, 987654321, 0, 1, 2, 3, 4, 5, 6, 7, 8, ...",
        f'objective.word was "{word}123456789" and is now "{word}987654321"',
        "strategy.momentum was 0.9 and is now 0.5",
    ]


@pytest.mark.parametrize("strategy", ["population = 4", 'use = "cma"'])
def test_a_programs_values_outlast_its_ranges(run, strategy):
    def values(generation=None):
        return ranges_of(run.model(generation).stage.contents).values(run.exported(generation))

    run.write("program.py", PROGRAM)
    run.found(strategy, program("min = 1, max = 5, start = 2")).train(3)
    before = values()
    assert before["a"] > 2
    plan = run.amend(strategy, program("min = 1, max = 100, start = 2, log = true", "min = -10, max = 10"))
    assert all(change.startswith("objective.parameters.") for change in plan.changes)
    assert values() == values(3) == pytest.approx(before)
    run.amend(strategy, narrow := program("min = 6, max = 8", "min = -10, max = 10"))
    assert values() == before | {"a": 6}
    assert run.by_the_page() == digest(run.train(0))
    with pytest.raises(UserError, match="its parameters are a, n, and not a, z"):
        run.amend(strategy, narrow.replace("parameters.n", "parameters.z"))
    with pytest.raises(UserError, match="starting vector has changed"):
        run.amend(strategy, narrow.replace("max = 8", "max = 8, start = 6.5"))


def test_a_later_stage_still_knows_whole_numbers_for_the_same_point(run):
    run.write("program.py", PROGRAM)
    run.found('use = "cma"', program("min = 0, max = 5, integer = true")).train(3)
    stage = run.amend('use = "cma"', program("min = 0, max = 9, integer = true")).genesis
    decoder, ranges, origin = create_decoder(stage), ranges_of(stage.contents), run.train(0)
    round = Round(0, 4, 0, Kind.SIDES, 0, 0.125, 0, 40, 1, 1, 0, shared=True, reference=0.0)
    points = [tuple(ranges.values(origin + decoder.locate(round, unit)[0]).values()) for unit in range(40)]
    asked = KnownPoints(stage, decoder, {}, {}, repeats=True).plan(round, worthwhile=True)
    assert asked == sorted(map(points.index, set(points))) != list(range(40))


def test_an_export_needs_only_the_start_and_the_bounds(run):
    def exported(name, at):
        export.export(select(run.path, at, False, None, {}), run.home / name)
        return run.home / name

    run.write("data.txt", "0.5")
    first = run.found(objective='data = "data.txt"\nbox = [-1, 1]').train(3)
    # Today's code no longer takes the first stage's keys.
    run.write("bowl.py", BOWL.replace("box", "limits"))
    run.amend(objective='data = "data.txt"\nlimits = [-2, 2]')
    last = run.train(3)
    run.write("data.txt", "0.5 0.7")
    run.write(
        "bowl.py", BOWL.replace("box", "limits").replace("** 2", "** 4").replace("self.limits\n", "-3, 3\n")
    )
    for at, parameters in ((3, first), (7, last)):
        assert (np.load(exported("x.npy", at)) == parameters).all()
        assert exported("x.safetensors", at).read_bytes().endswith(parameters.tobytes())
    with pytest.raises(UserError, match=r"the content of `data` \(data.txt\)"):
        export.evaluate(select(run.path, None, False, None, {}), 1, False)


def test_an_export_from_another_start_is_refused(run):
    run.found().train(1)
    run.write("bowl.py", BOWL.replace("first=0.0", "first=0.1"))
    with pytest.raises(UserError, match="the starting vector"):
        run.exported()


@pytest.fixture
def staged(run):
    """A run with a quiet edit at generation 3, and amendments at 6 and 7."""
    run.found(objective='use = "sphere"\ndimensions = 3').train(3)
    run.amend("learning_rate = 0.1", 'use = "sphere"\ndimensions = 3')
    run.train(2)
    run.amend('use = "snake"', 'use = "sphere"\ndimensions = 3')
    run.amend('use = "vote"\npopulation = 9', 'use = "ackley"\ndimensions = 3')
    run.train(2)
    return run


def test_history_and_plots_mark_each_stage(staged):
    history.write(staged.path, staged.home / "h.csv", False, False, False, None, {})
    heading, *rows = (staged.home / "h.csv").read_text("utf-8-sig").splitlines()
    marks = {int(row.split(",")[0]): row.split(",")[-1] for row in rows if not row.endswith(",")}
    assert (heading.split(",")[-1], list(marks)) == ("new stage", [3, 6, 7])
    assert marks[3] == "strategy.learning_rate was 0.02 and is now 0.1"
    axes = staged.stored(lambda store: plot._draw(store, staged.path)).axes[0]
    assert [(label.get_position()[0], label.get_text()) for label in axes.texts] == [
        (3, " stage 2"),
        (6, " stage 3"),
        (7, " stage 4"),
    ]


def test_a_damaged_file_with_stages_is_refused_or_gives_the_same_parameters(staged):
    content, path, rng = staged.model().to_bytes()[:-32], staged.home / "m.seeds", random.Random(0)
    first, sound = 82 + len(staged.model().genesis.data), staged.train(0)
    for at in [*range(first, first + 60), *rng.sample(range(first, len(content)), 100)]:
        for data in (content[:at], content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]):
            path.write_bytes(data + sha256(data).digest())
            with suppress(UserError):
                assert (seedswarm.load(path) == sound).all()


def test_a_malformed_amendment_is_refused(staged):
    model = staged.model()
    amendment = model.earlier[0][1]

    def altered(**fields):
        return Amendment.create(amendment.contents.model_copy(update=fields))

    paging = Paging(model.genesis)
    paging.check(amendment.record, 6)
    for record in (
        altered(generation=7).record,
        replace(amendment.record, loss=0.0),
        Record.amending(b"{}"),
        Record.amending(amendment.data + b" " * 2**18),
        altered(genesis=amendment.contents.genesis.replace('"snake"', '"anneal"')).record,
    ):
        with pytest.raises(ProtocolError):
            paging.check(record, 6)
    other_count = amendment.contents.genesis.replace('"count":3', '"count":4')
    for fields in ({"genesis": other_count}, {"parameters": [0.0]}):
        with pytest.raises(ValueError, match="other parameters"):
            StageDecoder(model.genesis).advance(altered(generation=1, **fields))
    false = Outlines(starts={model.genesis.contents.description.digests["start"]: [1.0] * 3})
    replace(model, outlines=false).save(staged.home / "m.seeds")
    # Outlines that do not match their digest are passed over.
    assert (seedswarm.load(staged.home / "m.seeds") == staged.train(0)).all()
