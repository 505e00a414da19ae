"""Runs of release 0.3.0 on tiny language models, which a new run would refuse, tokenise or train otherwise.

For each, the archive has the run file, that release's `.seeds` and `.npy` exports, and what its `evaluate` printed.
"""

import json
import shutil

import numpy as np
import pytest

import seedswarm
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.seeds_file import SeedsFile
from support import ROOT


@pytest.mark.parametrize(
    "name", ["encoder", "chat", "renamed-start", "experts", "expert-adapters", "idle-adapters"]
)
def test_a_stage_keeps_its_parameters_its_digests_and_its_figures(tmp_path, name):
    shutil.unpack_archive(ROOT / "tests/released/0.3.0-language-models.zip", tmp_path)
    run = RunFile.parse((tmp_path / f"{name}.toml").read_text(), tmp_path)
    stage = SeedsFile.read(tmp_path / f"{name}.seeds").stage.contents
    local = {key: str(run.local.named(key).path()) for key in stage.description.local}
    params = seedswarm.load(tmp_path / f"{name}.seeds", local=local)
    assert params.tobytes() == np.load(tmp_path / f"{name}.npy").tobytes()

    problem = build(stage, run.local)
    assert problem.description.digests == stage.description.digests
    printed = json.loads((tmp_path / f"{name}.json").read_text())
    # Early releases of transformers 5 do call the layers of those adapters.
    if name != "idle-adapters":
        assert problem.objective.report(params) == pytest.approx(printed["report"], rel=1e-5)

    # The next stage goes on from the same parameters.
    later = run.proposal.model_copy(update={"amended": True, "digests_before": stage.description.digests})
    assert build(later, run.local).description.digests == stage.description.digests

    problem.objective.export_folder(params, tmp_path / "tuned")
    assert (tmp_path / "tuned/adapter_model.safetensors").exists() == ("adapters" in name)
