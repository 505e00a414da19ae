"""The answer that the page is sent: values, points, failures and residuals, for each kind of objective."""

import math
import shutil

import numpy as np
import pytest

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_SHOWN_RESIDUALS
from seedswarm.objectives.details import thinned
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm_cli import points
from seedswarm_coordinator.dashboard import failures, sample
from seedswarm_coordinator.dashboard.answer import Answers
from seedswarm_coordinator.dashboard.view import Viewer
from seedswarm_coordinator.hub.store import HubStore
from support import run_text
from support.calibrations import simulate

pytestmark = pytest.mark.xdist_group("page")

CLASS = """
import numpy as np

class Named:
    def initial(self, seed):
        return [0.0, 1.0, 2.0, 1.0, 7.0]

    def bounds(self):
        return [-3, 0, 0, 0, 7], [1, 2, 9, 4, 7]

    def by_name(self, p):
        return {"rate": 10 ** p[0], "depth": 5 - 2 * p[1], "layers": round(p[2]), "mixed": p[3] * p[1], "g": p[4]}

    def loss(self, p, sample):
        if p[0] > 0.2:
            raise ValueError(f"unstable at {p[0]}")
        return (p[0] + 2) ** 2 + (p[1] - 3) ** 2 + (p[2] - 4) ** 2 + (p[3] - 2) ** 2
"""


def answer_of(path, seconds=60):
    with HubStore.existing(path) as store:
        return Answers(store).answer(Viewer(store).view(False, 0).run, seconds).fields


def rows_of(answer):
    return {row["name"]: row for row in answer["rows"]}


def test_the_points_and_failures_are_those_that_history_lists(kettle):
    answer = answer_of(kettle)
    with HubStore.existing(kettle) as store:
        heading, *listed = points.rows(store, Rebuilder.of(store, None, {}))
    assert [column["name"] for column in answer["points"]["columns"]] == list(heading[3:-1])
    assert answer["points"]["is_complete"]
    assert answer["points"]["tried"] == [[row[1], list(row[3:-1])] for row in listed if not row[-1]]
    assert answer["points"]["failed"] == [list(row[3:-1]) for row in listed if row[-1]] != []
    (cause,) = answer["causes"]
    assert cause["count"] == len(answer["points"]["failed"]) and "too hot" in cause["text"]


def test_a_long_run_is_read_in_spells_into_a_bounded_sample(kettle, monkeypatch):
    monkeypatch.setattr(sample, "MOST_POINTS", 20)
    at_once, ticks = answer_of(kettle), iter(range(10**6))
    monkeypatch.setattr(sample, "monotonic", lambda: next(ticks))
    with HubStore.existing(kettle) as store:
        answers, run = Answers(store), Viewer(store).view(False, 0).run
        spells = [answers.answer(run, seconds=2).fields for _ in range(run["generation"] + 2)]
    assert not spells[0]["is_read"] and spells[-1] == at_once
    assert len(at_once["points"]["tried"]) == 20 and not at_once["points"]["is_complete"]


def test_a_class_is_named_without_running_it_and_a_bound_needs_no_residuals(tmp_path):
    path = simulate(tmp_path / "run", 'objective.use = "own.py:Named"', {"own.py": CLASS})
    (tmp_path / "own.py").unlink()
    answer = answer_of(path)
    rows, columns = rows_of(answer), answer["points"]["columns"]
    assert [column["name"] for column in columns] == ["rate", "depth", "layers", "params[3]", "g"]
    assert [rows["rate"][key] for key in ("low", "value", "high")] == pytest.approx(
        [1e-3, 1e-2, 10], rel=1e-3
    )
    assert [rows[name]["log"] for name in ("rate", "depth")] == [True, False]
    assert {name: row["bound"] for name, row in rows.items() if row["bound"]} == {"depth": "lower"}
    assert rows["g"]["is_fixed"] and rows["mixed"]["value"] == pytest.approx(4, rel=1e-3)
    assert answer["points"]["best"][1] == pytest.approx([0.01, 1, 4, 2, 7], rel=1e-3)

    # While a run goes on, no anchor has named its best values.
    with HubStore.existing(path) as store:
        store.set_notes(values={}, outcome={})
    assert rows_of(answer_of(path))["rate"]["value"] == pytest.approx(rows["rate"]["value"])


def test_a_run_that_fails_at_once_shows_the_values_that_failed(tmp_path):
    text = '[objective]\nuse = "command"\nprogram = "false"\nparameters = { x = { min = 1, max = 2 } }'
    if not shutil.which("false"):
        pytest.skip("needs the program `false`")
    with pytest.raises(UserError, match="every evaluation failed"):
        simulate(tmp_path / "run", text, {})
    (cause,) = answer_of(tmp_path / "run")["causes"]
    assert len(cause["points"]) == failures.EXAMPLES
    assert all(1 <= point["values"][0] <= 2 for point in cause["points"])


@pytest.mark.parametrize(
    "objective", ["dimensions = 100", "dimensions = 5000", 'use = "gym", env = "CartPole-v1"']
)
def test_many_parameters_or_a_policy_have_no_values(tmp_path, objective):
    keys = f"{objective}, report_episodes = 1" if "gym" in objective else objective
    answer = answer_of(simulate(tmp_path / "run", run_text(1, "population = 4", keys), {}, nodes=0))
    assert (answer["rows"], answer["points"], answer["residuals"]) == ([], None, None)


def test_thinning_keeps_the_outliers_and_the_loss():
    residuals = np.sin(np.arange(1_000_003.0))
    residuals[[17, 999_999]] = 50, -60
    kept = thinned(residuals)
    assert len(kept.values) <= MAX_SHOWN_RESIDUALS and {17, 999_999} <= set(kept.indices)
    assert kept.values == residuals[kept.indices].tolist()
    assert kept.loss == pytest.approx(math.fsum(residuals**2))


def test_errors_that_differ_in_their_numbers_have_one_cause():
    texts = ["no licence", *(f"/home/owner/model/a.py: diverged at x=-{n}.5e-3" for n in range(9))]
    errors = {(generation, 0, 0, 0): text for generation, text in enumerate(texts)}
    first, second = failures.grouped(errors, {(9, 0, 0, 0): [1.5]})
    assert (first["count"], first["points"]) == (9, [{"generation": 9, "values": [1.5]}])
    assert first["text"].endswith("a.py: diverged at x=-8.5e-3") and "owner" not in first["text"]
    assert (second["count"], second["text"]) == (1, "no licence")
