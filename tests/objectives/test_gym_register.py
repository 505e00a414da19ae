"""A `register` file, whose entry point names a module beside it."""

import asyncio
import zipfile

import numpy as np
import pytest

from seedswarm.core.errors import UserError
from seedswarm.core.wire.profile import Profile
from seedswarm.kits.pack import Packer
from seedswarm.objectives.builtin.gym import environments
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from support.registered import REGISTER, RUN, paying, put
from support.staging import surveyed


def loss(run):
    problem = build(run.proposal, run.local)
    return problem.objective.loss(np.zeros_like(problem.space.start), 0)


# pytest itself needs the installed `pluggy`.
@pytest.mark.parametrize("module", ["paying", "pluggy"])
def test_an_entry_point_names_the_module_beside_its_own_file(tmp_path, module):
    specs = []
    for pay in (1, 2):
        put(
            tmp_path / str(pay),
            {"register.py": REGISTER.replace("paying", module), f"{module}.py": paying(pay)},
        )
        assert loss(RunFile.parse(RUN, tmp_path / str(pay))) == -3 * pay
        specs.append(environments.find("Paying-v0"))
    assert [environments.make(spec, {}).unwrapped.pay for spec in specs] == [1, 2]


@pytest.mark.parametrize("register", [REGISTER, f"import paying\n{REGISTER}"])
def test_an_edit_of_that_module_is_noticed_unless_it_is_a_comment(tmp_path, register):
    put(tmp_path, {"register.py": register, "paying.py": paying(1)})
    run = RunFile.parse(RUN, tmp_path)
    found = asyncio.run(surveyed(run.local, run.proposal))
    stage, told = run.genesis(found.description).contents, Profile.unpack(found.profile.pack())
    put(tmp_path, {"paying.py": f"# A comment.\n{paying(1)}"})
    assert build(stage, run.local, told).description.count == stage.description.count
    put(tmp_path, {"paying.py": paying(2)})
    with pytest.raises(UserError, match=r"`register` \(paying\.py\)"):
        build(stage, run.local, told)


def test_an_edit_during_the_build_changes_neither_digests_nor_fingerprints(tmp_path):
    edit = "import os, pathlib\nif 'EDIT' in os.listdir(folder := pathlib.Path(__file__).parent):\n"
    edit += "    (folder / 'paying.py').write_text('edited = 1')\n"
    put(tmp_path, {"register.py": REGISTER + edit, "paying.py": paying(1)})
    run = RunFile.parse(RUN, tmp_path)
    before = asyncio.run(surveyed(run.local, run.proposal))
    (tmp_path / "EDIT").touch()
    assert asyncio.run(surveyed(run.local, run.proposal)) == before
    assert (tmp_path / "paying.py").read_text() == "edited = 1"


def test_a_kit_holds_that_module_and_no_other(tmp_path):
    put(tmp_path, {"register.py": REGISTER, "paying.py": paying(1), "private.py": ""})
    Packer(RunFile.parse(RUN, tmp_path), tmp_path, []).write(tmp_path / "run.kit")
    with zipfile.ZipFile(tmp_path / "run.kit") as kit:
        assert [name for name in kit.namelist() if ".py" in name] == ["files/paying.py", "files/register.py"]
