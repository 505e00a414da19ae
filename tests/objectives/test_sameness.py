"""Which edits make an objective another one, and what a machine that differs is told."""

import asyncio
import sys

import pytest

from seedswarm.core.errors import UserError
from seedswarm.core.wire.profile import Profile
from seedswarm.runs.building import build
from support.staging import BOWL, Run, surveyed

CODE = BOWL.replace("import numpy as np", 'import numpy as np\n\nimport centres\n\nNOTE = """a # b \n\nc"""')


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    run = Run(tmp_path)
    for name, content in {"bowl.py": CODE, "centres.py": "__version__ = '1'\n", "data.txt": "1\n2\n"}.items():
        run.write(name, content)
    yield run
    sys.modules.pop("centres", None)


def joiner(home):
    """Found a run. Returns what builds its objective as a node would, from the files as they then are."""
    run = home.read(objective='data = "data.txt"')
    found = asyncio.run(surveyed(run.local, run.proposal))
    told = Profile.unpack(found.profile.for_nodes(found.description))
    return lambda: build(run.genesis(found.description).contents, run.local, told)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Bowl:", "# Für a 'bowl\n\n\nclass Bowl:  # round"),
        ("\n", "\r\n"),
        ('local = ("data",)', 'local = ("data",) \t\n        # indented\n  '),
        ("\n\n    def", "\n    def"),
        ('"""A bowl', '\ufeff#!/usr/bin/env python\n"""A bowl'),
    ],
)
def test_comments_and_spacing_make_no_other_objective(home, old, new):
    join = joiner(home)
    home.found(objective='data = "data.txt"')
    assert old in CODE
    home.write("bowl.py", CODE.replace(old, new))
    home.write("centres.py", "# Centres\n\n__version__ = '1'  \n")
    assert join().description.count == 4
    assert not home.amend(objective='data = "data.txt"').changes
    plan, founded = home.amend("momentum = 0.5", 'data = "data.txt"'), home.model(0).stage
    assert plan.genesis.same_objective(founded) and not plan.needs_files


@pytest.mark.parametrize(
    ("name", "old", "new", "told"),
    [
        ("bowl.py", "** 2", "** 4", r"the objective's code \(bowl.py\)"),
        ("bowl.py", "a # b", "a # c", r"the objective's code \(bowl.py\)"),
        ("bowl.py", "b \n", "b\n", r"the objective's code \(bowl.py\)"),
        ("bowl.py", "\n\nc", "\nc", r"the objective's code \(bowl.py\)"),
        ("bowl.py", "data=None", "table=None", r"the objective's code \(bowl.py\)"),
        ("centres.py", "1", "2", r"the objective's code \(centres.py\)"),
        ("data.txt", "2", "3", r"the content of `data` \(data.txt\);"),
        ("data.txt", "\n", "\r\n", r"the content of `data` \(data.txt, only in its line ends"),
    ],
)
def test_a_node_is_told_which_file_differs(home, name, old, new, told):
    join = joiner(home)
    home.write(name, (home.home / name).read_text().replace(old, new))
    with pytest.raises(UserError, match=told):
        join()


def test_a_start_that_follows_a_library_names_its_version(home, monkeypatch):
    home.write("bowl.py", BOWL.replace("self.first, np.float32", "len(np.__version__), np.float32"))
    join = joiner(home)
    version = sys.modules["numpy"].__version__
    monkeypatch.setattr("numpy.__version__", "9")
    with pytest.raises(
        UserError, match=f"starting vector .perhaps because numpy is 9 here and {version} in the run"
    ):
        join()
